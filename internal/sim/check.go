package sim

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	"tarry/internal/message"
	"tarry/internal/trial"
	"tarry/internal/wire"
)

const fieldPartitionKey = 6

// The checker's words.
type (
	// Message is one that was sent. A test that cancels, reschedules or routes it
	// changes what is expected, before Check.
	Message = trial.Expected
	// Want is how often a message should arrive on each subscription.
	Want = trial.Want
	// Allowance is what the faults of a test may cost. A World always allows SameEntry.
	Allowance = trial.Allowance
	// Report is what became of the messages, with one line for each problem.
	Report = trial.Report
)

// The wants.
const (
	Once       = trial.Once
	Never      = trial.Never
	AtMostOnce = trial.AtMostOnce
)

// Arrival is a message as a consumer got it.
type Arrival struct {
	Partition, Subscription string
	At                      time.Time
	wire.Message
	// Item is 0 for a whole entry, or 1 + the index in a batch of copies.
	Item int
}

// arrivalsIn returns an entry, or the messages of a batch of copies.
func arrivalsIn(entry wire.Message) (all []Arrival) {
	copies, err := message.Split(entry.Metadata, entry.Payload)
	if err != nil || !message.IsJoined(entry.Head, entry.Metadata) {
		return []Arrival{{Message: entry}}
	}
	for _, c := range copies {
		head, _ := wire.Inspect(c.Metadata)
		all = append(all, Arrival{Message: wire.Message{ID: entry.ID, Head: head, Metadata: c.Metadata, Payload: c.Payload}, Item: c.Index + 1})
	}
	return all
}

// IsCopy reports whether tarry wrote the message.
func (a Arrival) IsCopy() bool { return message.IsCopy(a.Producer) || message.IsRouted(a.Producer) }

// Draft is a message to send.
type Draft struct {
	Partition string
	// After is the delay. With 0 the message has no due time.
	After      time.Duration
	Key        string
	Properties map[string]string
	// Padding is how many bytes to add to the payload.
	Padding int
}

// Send sends a message to one of Topic's partitions, by its index.
func (w *World) Send(partition int, after time.Duration) *Message {
	return w.SendDraft(Draft{Partition: w.Partitions[partition], After: after})
}

// SendDraft sends any message. It takes no time, and works while the broker is down.
func (w *World) SendDraft(d Draft) *Message {
	m, metadata := w.draft(d)
	m.ID = w.Cluster.Publish(d.Partition, metadata, m.Payload)
	return w.expect(m)
}

// SendBy expects a message that send brings in by some other way. That must set its ID.
func (w *World) SendBy(d Draft, send func(*Message)) *Message {
	m, _ := w.draft(d)
	send(m)
	return w.expect(m)
}

// Unchecked begins the payload of a message that a test judges by itself, as it must
// the firings of a schedule, which are all alike.
const Unchecked = "unchecked "

// draft returns a message that is unlike any other, and its metadata.
func (w *World) draft(d Draft) (*Message, []byte) {
	now, n := w.Now(), w.drafted.Add(1)-1
	m := &Message{
		Partition: d.Partition, Payload: fmt.Appendf(nil, "m%d%s", n, strings.Repeat(" ", d.Padding)),
		SentAt: now, DueAt: time.UnixMilli(now.Add(d.After).UnixMilli()),
	}
	metadata := wire.PlainMetadata("app", uint64(n), now)
	if d.After != 0 {
		metadata = wire.AppendInt(metadata, wire.FieldDeliverAt, uint64(m.DueAt.UnixMilli()))
	}
	if d.Key != "" {
		metadata = wire.AppendText(metadata, fieldPartitionKey, d.Key)
	}
	for key, value := range d.Properties {
		metadata = wire.AppendProperty(metadata, key, []byte(value))
	}
	return m, metadata
}

func (w *World) expect(m *Message) *Message {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sent = append(w.sent, m)
	w.checker.Expect(m)
	return m
}

// Arrivals returns what consumers have got, in order. An entry that the broker
// sent again, having lost the consumer's acknowledgement, is listed once.
func (w *World) Arrivals() []Arrival {
	type entry struct {
		partition, subscription string
		id                      wire.ID
		item                    int
	}
	seen := map[entry]bool{}
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.arrivals), func(a Arrival) bool {
		e := entry{a.Partition, a.Subscription, a.ID, a.Item}
		again := seen[e] && a.ID != wire.ID{} // which is every ID of a non-persistent topic
		seen[e] = true
		return again
	})
}

// Report judges the arrivals so far. A message that is not due yet counts as lost.
func (w *World) Report() Report {
	allow := w.Allow
	allow.SameEntry = true
	return w.checker.Report(allow)
}

// ArrivalsOf returns the arrivals of one message, on all subscriptions.
func (w *World) ArrivalsOf(m *Message) []Arrival {
	return slices.DeleteFunc(w.Arrivals(), func(a Arrival) bool { return !bytes.Equal(a.Payload, m.Payload) })
}

// Check fails the test for each problem in the Report, and for a sidecar that has exited.
func (w *World) Check() Report {
	w.T.Helper()
	r := w.Report()
	if err := r.Err(); err != nil {
		w.T.Error(err)
	}
	for _, in := range w.Instances() {
		assert.NoError(w.T, in.Err(), "a sidecar has exited")
	}
	return r
}

// Finish waits until every message is due and the index is empty, stops the
// sidecars, and then is Check. It also fails the test if a bucket, or a backlog
// on a consumer's subscription, is left.
func (w *World) Finish() Report {
	w.T.Helper()
	var last time.Time
	w.mu.Lock()
	for _, m := range w.sent {
		last = slices.MaxFunc(append([]time.Time{last, m.DueAt}, m.OrDueAt...), time.Time.Compare)
	}
	w.mu.Unlock()
	w.SleepUntil(last.Add(trial.LateAfter))
	if !poll(2*time.Minute+w.Allow.Late, func() bool { return w.leftBehind() == nil }) {
		w.T.Errorf("left behind: %v", w.leftBehind())
	}
	w.Intercept(nil)
	for _, in := range w.Instances() {
		if in.Running() {
			in.Stop()
		}
	}
	return w.Check()
}

func (w *World) leftBehind() (left []string) {
	left, err := w.buckets()
	if err != nil {
		return []string{err.Error()}
	}
	for _, partition := range w.Partitions {
		stats, err := w.App.Stats(w.life, partition)
		if err != nil {
			return []string{err.Error()}
		}
		for name, s := range stats.Subscriptions {
			if s.Backlog > 0 && s.Durable {
				left = append(left, fmt.Sprintf("a backlog of %d on %s of %s", s.Backlog, name, partition))
			}
		}
	}
	return left
}
