// Package pb is the generated subset of Pulsar's binary protocol. Decoding and
// encoding a message keeps the fields that the subset leaves out.
package pb

//go:generate protoc --go_out=. --go_opt=paths=source_relative tarry_wire.proto
