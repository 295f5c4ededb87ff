package main

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// natsWindow is the receiver queue of Pulsar's consumers.
	natsWindow = 1000
	// natsTimeout outlasts a machine that is overloaded, so that nothing is sent again for that.
	natsTimeout = 2 * time.Minute
	// natsBuffer holds the answers to a whole batch.
	natsBuffer = 1 << 14
)

// A natsQueue is a stream. Each delayed message is a schedule, which needs a
// subject of its own, and the server copies it to the subject due at its time.
type natsQueue struct {
	conn     *nats.Conn
	js       jetstream.JetStream
	stream   jetstream.Stream
	consumer jetstream.Consumer
	due      string
	// A schedule's subject is prefix and a number.
	prefix    string
	schedules int64
}

func openNATS(ctx context.Context, server, name string) (queue, error) {
	conn, err := nats.Connect(server, nats.NoReconnect(), nats.Timeout(natsTimeout))
	if err != nil {
		return nil, err
	}
	q := &natsQueue{conn: conn, due: name + ".due", prefix: name + "." + rand.Text()[:6] + "."}
	if err := q.attach(ctx, name); err != nil {
		conn.Close()
		return nil, err
	}
	return q, nil
}

// attach finds the stream and its consumer, or makes them.
func (q *natsQueue) attach(ctx context.Context, name string) (err error) {
	q.js, err = jetstream.New(q.conn,
		jetstream.WithDefaultTimeout(natsTimeout), jetstream.WithPublishAsyncTimeout(natsTimeout), jetstream.WithPublishAsyncMaxPending(natsBuffer))
	if err != nil {
		return err
	}
	q.stream, err = q.js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		q.stream, err = q.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: name, Subjects: []string{name + ".>"}, Storage: jetstream.FileStorage, AllowMsgSchedules: true,
		})
	}
	if err != nil {
		return err
	}
	q.consumer, err = q.stream.Consumer(ctx, "bench")
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		q.consumer, err = q.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: "bench", FilterSubject: q.due, AckPolicy: jetstream.AckExplicitPolicy, AckWait: natsTimeout, MaxAckPending: -1,
		})
	}
	return err
}

func (q *natsQueue) close() { q.conn.Close() }

func (q *natsQueue) send(_ context.Context, batch []message) (err error) {
	answers := make([]jetstream.PubAckFuture, len(batch))
	for i, m := range batch {
		answers[i], err = q.js.PublishMsgAsync(q.outgoing(m))
		if err != nil {
			return err
		}
	}
	for _, a := range answers {
		select {
		case <-a.Ok():
		case err := <-a.Err():
			return err
		}
	}
	return nil
}

func (q *natsQueue) outgoing(m message) *nats.Msg {
	if m.At == 0 {
		return &nats.Msg{Subject: q.due, Data: m.Payload}
	}
	q.schedules++
	return &nats.Msg{Subject: q.prefix + strconv.FormatInt(q.schedules, 36), Data: m.Payload, Header: nats.Header{
		"Nats-Schedule":        {"@at " + time.UnixMilli(m.At).UTC().Format(time.RFC3339Nano)},
		"Nats-Schedule-Target": {q.due},
	}}
}

func (q *natsQueue) receive(ctx context.Context, arrived func([]byte)) error {
	consuming, err := q.consumer.Consume(func(m jetstream.Msg) {
		arrived(m.Data())
		_ = m.Ack() // what a failure costs shows as a repeat
	}, jetstream.PullMaxMessages(natsWindow))
	if err != nil {
		return err
	}
	closed := consuming.Closed()
	<-ctx.Done()
	consuming.Drain()
	<-closed
	return q.conn.Flush()
}

// count takes the schedules first, because messages move from them to the consumer.
func (q *natsQueue) count(ctx context.Context) (int, error) {
	stream, err := q.stream.Info(ctx, jetstream.WithSubjectFilter(q.due))
	if err != nil {
		return 0, err
	}
	consumer, err := q.consumer.Info(ctx)
	if err != nil {
		return 0, err
	}
	schedules := int(stream.State.NumSubjects) - len(stream.State.Subjects)
	return schedules + int(consumer.NumPending) + consumer.NumAckPending, nil
}
