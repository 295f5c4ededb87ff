// Package control sends, cancels, reschedules, looks up, adopts and drains the waiting
// messages of the shards that this instance owns, and keeps their schedules.
//
// It guarantees that an answer is never wrong: a change is durable before it is
// reported, and excludes a burst of the same partition while it is made. All
// methods are safe for concurrent use, once Run has been called.
package control
