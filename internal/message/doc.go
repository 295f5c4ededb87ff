// Package message says what a message's bytes mean, and what they become: the
// messages of a batch, a copy, a batch of copies, a routed copy and a dead letter.
//
// It is pure: no clock, I/O or goroutine, and it changes none of its input.
//
//   - A copy differs from its original only in the fields that AppendCopy names.
//   - A batch is taken apart whole or not at all, and every size is checked
//     before it is allocated.
//   - A message never expires through a value that cannot be read, and a dead
//     letter never expires at all.
package message
