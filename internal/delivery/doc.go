// Package delivery has no code. Its tests show, on a real broker, what consumers
// get through routes, expiry and idle topics, and each cell of the manual's
// delivery table.
package delivery
