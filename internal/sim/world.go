// Package sim runs whole sidecars against the fake cluster in virtual time, and
// checks what consumers get.
//
// It guarantees that a test fails if any message sent is lost, early, repeated,
// late or changed, beyond what the test allows, or if anything is left behind,
// a goroutine included.
//
// Call Run or Sweep. Inside, time.Sleep costs only what the sidecars do
// meanwhile; use Skip to cross days. Goroutines are not scheduled in a fixed
// order, so a seed fixes the workload and the faults but not every race.
// TARRY_SIM_TRACE=1 adds every I/O call to the log that a failed test prints.
package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"tarry/internal/cluster"
	"tarry/internal/fakecluster"
	"tarry/internal/loop"
	"tarry/internal/trial"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

const (
	// Topic is the business topic that every World has, and serves.
	Topic = "persistent://public/default/orders"
	// Index is the index namespace.
	Index = "tarry/index"
	// Near is how far off a message must be due to be filed, with the default lead.
	Near = 7 * time.Second
)

// Options shape a World. The zero Options are a good small one.
type Options struct {
	Seed uint64
	// Args are those of `tarry run`. They follow --topic Topic --lead 2s, and
	// --levels 2s,8s,32s unless they name levels.
	Args []string
	// Partitions is how many Topic has; with 0 it is not partitioned.
	Partitions int
	// Subscriptions are Topic's Shared subscriptions: "a" if nil, none if empty.
	Subscriptions []string
}

// World is a cluster, an application and any number of sidecars.
type World struct {
	T       *testing.T
	Cluster *fakecluster.Cluster
	// App is the application's connection, which meets only the broker's faults.
	App *fakecluster.Client
	// Partitions are Topic's.
	Partitions []string
	// Rand is for the test's own goroutine.
	Rand *rand.Rand
	// Logs has what the sidecars have logged.
	Logs *observer.ObservedLogs
	// Allow is what Check lets pass.
	Allow Allowance

	options   Options
	log       *zap.Logger
	life      context.Context
	consumers sync.WaitGroup
	checker   *trial.Checker
	drafted   atomic.Int64

	mu        sync.Mutex
	instances []*Instance
	intercept func(*Instance, fakecluster.Call) fakecluster.Fault
	sent      []*Message
	arrivals  []Arrival
}

// Run calls test in a new World, which has Topic and its consumers but no sidecar.
func Run(t *testing.T, o Options, test func(*World)) {
	t.Helper()
	inBubble(t, func(t *testing.T) {
		core, logs := observer.New(zap.DebugLevel)
		life, end := context.WithCancel(context.Background())
		w := &World{
			T: t, Cluster: fakecluster.New(o.Seed), Rand: rand.New(rand.NewPCG(o.Seed, 1)), Logs: logs,
			options: o, log: zap.New(core), life: life, checker: &trial.Checker{Tolerance: fakecluster.Tick},
		}
		defer func() {
			for _, in := range w.Instances() {
				in.Kill()
			}
			end()
			w.consumers.Wait()
			time.Sleep(fakecluster.LateBy)
			if t.Failed() {
				t.Logf("seed %d; the log:\n%s", o.Seed, w.printLog())
			}
		}()
		w.App = w.Cluster.Connect()
		w.Partitions = w.Cluster.Create(Topic, o.Partitions)
		if o.Subscriptions == nil {
			o.Subscriptions = []string{"a"}
		}
		for _, name := range o.Subscriptions {
			w.Consume(Topic, name, pb.Subscribe_Shared)
		}
		test(w)
	})
}

// Logf adds a line to the log that is printed if the test fails.
func (w *World) Logf(format string, args ...any) {
	w.log.Named("test").Info(fmt.Sprintf(format, args...))
}

func (w *World) printLog() string {
	var b strings.Builder
	for _, e := range w.Logs.All() {
		fmt.Fprintf(&b, "%s %-5s %s: %s", e.Time.UTC().Format("15:04:05.000"), e.Level, e.LoggerName, e.Message)
		if len(e.Context) > 0 {
			fmt.Fprint(&b, " ", e.ContextMap())
		}
		b.WriteByte('\n')
	}
	return b.String()
}

// Intercept has decide asked before each I/O call of any sidecar; nil ends that.
func (w *World) Intercept(decide func(*Instance, fakecluster.Call) fakecluster.Fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.intercept = decide
}

func (w *World) interceptor(in *Instance) func(fakecluster.Call) fakecluster.Fault {
	trace := os.Getenv("TARRY_SIM_TRACE") != ""
	return func(call fakecluster.Call) fakecluster.Fault {
		if trace && wire.LocalName(call.Topic) != "members" {
			in.log.Debug(call.Op + " " + wire.LocalName(call.Topic) + " " + call.Name)
		}
		w.mu.Lock()
		decide := w.intercept
		w.mu.Unlock()
		if decide == nil {
			return fakecluster.Fault{}
		}
		return decide(in, call)
	}
}

// Now is the time by the brokers' clock, which is the one that due times are in.
func (w *World) Now() time.Time { return w.Cluster.Now() }

// SleepUntil lets time pass until the brokers' clock says at.
func (w *World) SleepUntil(at time.Time) { time.Sleep(at.Sub(w.Now())) }

// Skip jumps the wall clocks to at, if that is ahead. To a sidecar it is an
// outage in which nothing timed out.
func (w *World) Skip(at time.Time) { w.Cluster.Jump(max(0, at.Sub(w.Now()))) }

// Await fails the test unless done becomes true within a span.
func (w *World) Await(within time.Duration, what string, done func() bool) {
	w.T.Helper()
	require.True(w.T, poll(within, done), "waited %v until %s", within, what)
}

func poll(within time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(within); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Consume keeps a consumer on each partition of a topic, which acknowledges all
// that it gets. Check expects each message for the topic on each such subscription.
func (w *World) Consume(topic, subscription string, kind pb.Subscribe_Type) {
	w.T.Helper()
	partitions, err := w.App.Partitions(w.life, topic)
	require.NoError(w.T, err)
	require.NotEmpty(w.T, partitions, "%s does not exist", topic)
	number := w.checker.Subscription(topic, subscription)
	for _, partition := range partitions {
		options := wire.Subscription{Topic: partition, Name: subscription, Consumer: "app", Type: kind, FromEarliest: true, Window: 1000}
		consumer, err := w.App.Subscribe(w.life, options)
		require.NoError(w.T, err)
		w.consumers.Go(func() {
			for {
				if err == nil {
					w.receive(consumer, options, number)
				}
				if loop.Sleep(w.life, 100*time.Millisecond) != nil {
					return
				}
				consumer, err = w.App.Subscribe(w.life, options)
			}
		})
	}
}

// receive returns when the consumer fails.
func (w *World) receive(consumer cluster.Consumer, options wire.Subscription, number int) {
	defer consumer.Close()
	for {
		messages, err := consumer.Receive(w.life, 0)
		if err != nil {
			return
		}
		now, ids := w.Now(), make([]wire.ID, len(messages))
		w.mu.Lock()
		for i, m := range messages {
			ids[i] = m.ID
			for _, a := range arrivalsIn(m) {
				a.Partition, a.Subscription, a.At = options.Topic, options.Name, now
				w.arrivals = append(w.arrivals, a)
				if !strings.HasPrefix(string(a.Payload), Unchecked) {
					w.checker.Receive(number, trial.WireDelivery(options.Topic, a.Message, now))
				}
			}
		}
		w.mu.Unlock()
		if consumer.Ack(w.life, ids) != nil {
			return
		}
	}
}

// Buckets returns the bucket topics that exist.
func (w *World) Buckets() []string {
	w.T.Helper()
	buckets, err := w.buckets()
	require.NoError(w.T, err)
	return buckets
}

func (w *World) buckets() (buckets []string, _ error) {
	all, err := w.App.Topics(w.life, Index)
	for _, topic := range all {
		if strings.HasPrefix(wire.LocalName(topic), "bucket-") {
			buckets = append(buckets, topic)
		}
	}
	return buckets, err
}
