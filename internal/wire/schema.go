package wire

import (
	"context"
	"fmt"

	"tarry/internal/wire/pb"
)

// Schema returns one version of a topic's schema, or nil if there is no such.
func (c *Client) Schema(ctx context.Context, topic string, version []byte) (*pb.Schema, error) {
	cn, err := c.owner(ctx, topic, "")
	if err != nil {
		return nil, err
	}
	answer, err := cn.ask(ctx, cn.life, func(id *uint64) *pb.Command {
		return &pb.Command{Type: pb.Command_GET_SCHEMA.Enum(), GetSchema: &pb.GetSchema{Topic: &topic, Version: version, RequestId: id}}
	})
	if err != nil {
		return nil, err
	}
	r := answer.GetGetSchemaResponse()
	if r != nil && r.Error != nil && r.GetError() != pb.ServerError_TopicNotFound { // which means no schema
		return nil, brokerError(r.GetError(), r.GetMessage())
	}
	return r.GetSchema(), nil
}

// AddSchema returns the version that a schema has on a partition's topic, and
// registers it there if it has none. The partition must exist. A schema that
// the topic's policy does not allow is ErrRefused.
func (c *Client) AddSchema(ctx context.Context, topic string, schema *pb.Schema) (version []byte, _ error) {
	cn, err := c.owner(ctx, topic, "")
	if err != nil {
		return nil, err
	}
	answer, err := cn.ask(ctx, cn.life, func(id *uint64) *pb.Command {
		return &pb.Command{Type: pb.Command_ADD_SCHEMA.Enum(), AddSchema: &pb.AddSchema{Topic: &topic, Schema: schema, RequestId: id}}
	})
	if err != nil {
		return nil, err
	}
	r := answer.GetAddSchemaResponse()
	if r == nil {
		return nil, fmt.Errorf("%w exchange: got %v for a schema", ErrMalformed, answer.GetType())
	}
	if r.Error != nil {
		return nil, brokerError(r.GetError(), r.GetMessage())
	}
	return r.GetVersion(), nil
}
