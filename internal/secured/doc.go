// Package secured has no code. Its tests run tarry against a real broker with
// authentication, authorization and TLS on.
package secured
