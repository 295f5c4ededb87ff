package fakecluster_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/cluster"
	"tarry/internal/fakecluster"
	"tarry/internal/wire"
	"tarry/internal/wire/pb"
)

// onFake runs what only the fake can do, or a real broker only in minutes.
func onFake(t *testing.T, test func(*rig, *fakecluster.Cluster, *fakecluster.Client)) {
	synctest.Test(t, func(t *testing.T) {
		fake := fakecluster.New(0)
		client := fake.Connect()
		test(&rig{Assertions: require.New(t), Cluster: client, other: fake.Connect(), t: t, ctx: t.Context(), namespace: "public/default"}, fake, client)
	})
}

func TestAFailedSendStoresAsMuchAsItsEffectSays(t *testing.T) {
	for effect, want := range map[fakecluster.Effect][2]int{
		fakecluster.None: {0, 0}, fakecluster.Half: {2, 2}, fakecluster.Whole: {3, 3}, fakecluster.Late: {0, 3},
	} {
		onFake(t, func(r *rig, fake *fakecluster.Cluster, client *fakecluster.Client) {
			topic, injected := r.topic(), errors.New("injected")
			p := r.producer(topic, "p", pb.Producer_Shared)
			client.Intercept(func(fakecluster.Call) fakecluster.Fault { return fakecluster.Fault{Effect: effect, Err: injected} })
			_, err := p.Send(r.ctx, make([]wire.Outgoing, 3))
			r.ErrorIs(err, injected)
			r.Error(p.Life().Err())
			p.Close()
			r.Len(fake.Entries(topic), want[0])
			time.Sleep(2 * fakecluster.LateBy)
			r.Len(fake.Entries(topic), want[1])
			r.Zero(client.Handles())
		})
	}
}

func TestABrokerCrashLosesRecentAcknowledgements(t *testing.T) {
	for after, backlog := range map[time.Duration]int64{5 * time.Second: 2, 70 * time.Second: 0} {
		onFake(t, func(r *rig, fake *fakecluster.Cluster, _ *fakecluster.Client) {
			topic := r.topic()
			claim := r.consumer(shared(topic, "keep", 0))
			for _, id := range r.send(r.producer(topic, "p", pb.Producer_Shared), time.Hour, "a", "b", "c") {
				r.NoError(claim.Ack(r.ctx, []wire.ID{id}))
			}
			time.Sleep(after)
			fake.Crash(time.Second)
			_, err := r.Stats(r.ctx, topic)
			r.Error(err)
			r.Equal(backlog, r.stats(topic, "keep").Backlog)
		})
	}
}

func TestWhatEverySubscriptionHasAcknowledgedIsTrimmed(t *testing.T) {
	onFake(t, func(r *rig, fake *fakecluster.Cluster, _ *fakecluster.Client) {
		topic := r.topic()
		one, two := r.consumer(exclusive(topic, "keep")), r.consumer(exclusive(topic, "two"))
		ids := r.send(r.producer(topic, "p", pb.Producer_Shared), 0, "a", "b", "c", "d", "e", "f")
		r.NoError(one.AckThrough(ids[5]))
		r.Len(fake.Entries(topic), 6)
		r.NoError(two.AckThrough(ids[4]))
		r.receive(r.consumer(cluster.Reader(topic, wire.Earliest, 10)), "e", "f")
	})
}

func TestASilentProcessKeepsItsLockForAMinute(t *testing.T) {
	for _, silence := range []func(*fakecluster.Client){(*fakecluster.Client).Freeze, (*fakecluster.Client).Cut} {
		onFake(t, func(r *rig, fake *fakecluster.Cluster, client *fakecluster.Client) {
			topic := r.topic()
			p, sent := r.producer(topic, "p", pb.Producer_Exclusive), make(chan error)
			silence(client)
			go func() { _, err := p.Send(r.ctx, make([]wire.Outgoing, 1)); sent <- err }()
			lock := wire.Publication{Topic: topic, Producer: "other", Access: pb.Producer_Exclusive}
			time.Sleep(59 * time.Second)
			_, err := r.other.Produce(r.ctx, lock)
			r.ErrorIs(err, wire.ErrBusy)
			time.Sleep(2 * time.Second)
			must(r.other.Produce(r.ctx, lock))(r)
			client.Resume()
			r.Error(<-sent)
			r.Empty(fake.Entries(topic))
		})
	}
}

func TestSkewIsCorrectedOnceTheBrokerHasAnswered(t *testing.T) {
	onFake(t, func(r *rig, fake *fakecluster.Cluster, client *fakecluster.Client) {
		client.SetSkew(time.Minute)
		r.Equal(time.Minute, client.Now().Sub(fake.Now()))
		r.topic()
		r.Equal([]time.Duration{0, time.Minute}, []time.Duration{client.Now().Sub(fake.Now()), client.Skew()})
		client.SetSkew(-time.Second)
		r.Equal([]time.Duration{-time.Second, 0}, []time.Duration{client.Now().Sub(fake.Now()), client.Skew()})
	})
}
