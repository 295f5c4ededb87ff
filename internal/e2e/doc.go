// Package e2e holds the tests that run tarry against a real broker, with stock
// clients on either side.
package e2e
