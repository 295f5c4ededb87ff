package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"go.uber.org/zap"

	"tarry/internal/control"
	"tarry/internal/message"
	"tarry/internal/wire"
)

// Content is a message to make. It has its payload as text or as bytes.
type Content struct {
	Key        string            `json:"key,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	Text       string            `json:"payload,omitempty"`
	Bytes      []byte            `json:"payload_base64,omitempty"`
}

// SendRequest has either a time or a duration from now.
type SendRequest struct {
	Topic string `json:"topic"`
	At    string `json:"at,omitempty"`
	After string `json:"after,omitempty"`
	Content
	IdempotencyKey string `json:"idempotency_key,omitempty"`
}

// Sent is a message that has been filed, now or if Repeated earlier.
type Sent struct {
	Topic    string    `json:"topic"` // the partition
	ID       string    `json:"id"`
	DueAt    time.Time `json:"due"`
	Repeated bool      `json:"repeated,omitempty"`
}

// Send files a message.
func (c Client) Send(ctx context.Context, r SendRequest) (Sent, error) {
	return post[Sent](ctx, c, "/v1/send", r)
}

func (c Content) draft() (message.Draft, error) {
	d := message.Draft{Key: c.Key, Properties: c.Properties, Payload: c.Bytes}
	switch {
	case c.Text != "" && len(c.Bytes) > 0:
		return d, refuse(codeInvalid, "give either payload or payload_base64")
	case len(c.Key) > message.MostKey:
		return d, refuse(codeInvalid, "key: it has over %d bytes", message.MostKey)
	case c.Text != "":
		d.Payload = []byte(c.Text)
	}
	for name := range c.Properties {
		if name == "" || message.IsReserved(name) {
			return d, refuse(codeInvalid, "properties: the name %q is empty, or is one that tarry sets", name)
		}
	}
	return d, nil
}

// pick returns the partition to which Pulsar's Java and Go clients send a key.
func (t target) pick(key string) string {
	if len(t.partitions) == 1 {
		return t.partitions[0]
	}
	return wire.PartitionName(t.name, message.PartitionOfKey(key, len(t.partitions)))
}

func (c *call) send(ctx context.Context) (sent Sent, _ error) {
	var r SendRequest
	if err := c.body(&r); err != nil {
		return sent, err
	}
	draft, err := r.draft()
	if err != nil {
		return sent, err
	} else if len(r.IdempotencyKey) > message.MostKey {
		return sent, refuse(codeInvalid, "idempotency_key: it has over %d bytes", message.MostKey)
	}
	dueAt, err := due(r.At, r.After, c.Now())
	if err != nil {
		return sent, err
	}
	t, err := c.target(ctx, r.Topic)
	if err = cmp.Or(err, t.absent); err != nil {
		return sent, err
	}
	partition := t.pick(cmp.Or(r.Key, r.IdempotencyKey, rand.Text()))
	sent, err = atOwner(ctx, c, partition, func(owned control.Partitions) (Sent, error) {
		filed, err := owned.Send(ctx, partition, control.Sending{Draft: draft, DueAt: dueAt, Idempotency: r.IdempotencyKey})
		return Sent{partition, idOn(partition, control.Ref{ID: filed.ID, Batch: -1}), filed.DueAt, filed.Repeated}, err
	}, func(ctx context.Context, owner Client) (Sent, error) {
		return owner.Send(ctx, SendRequest{Topic: partition, At: Stamp(dueAt), Content: r.Content, IdempotencyKey: r.IdempotencyKey})
	})
	c.audit("send", t.name, err, zap.String("id", sent.ID), zap.String("key", r.Key), zap.Time("due", dueAt), zap.Bool("repeated", sent.Repeated))
	return sent, err
}
