package control_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarry/internal/control"
	"tarry/internal/schedule"
	"tarry/internal/sim"
)

// margin is how close to its due time the model lets a message come while it asks about it.
const margin = 30 * s

// model is what every answer should be: a message waits until it is cancelled.
type model struct {
	*sim.World
	owner     *sim.Instance
	sent      []*sim.Message
	keys      map[*sim.Message]string
	dirs      [2]string // the owner has the first
	replaced  map[*sim.Message]bool
	bans      map[string]time.Time // by key, until when
	moves     map[*sim.Message]int
	schedules map[string]bool // whether each is paused
}

func (m *model) waiting(wanted func(*sim.Message) bool) []*sim.Message {
	return slices.DeleteFunc(slices.Clone(m.sent), func(sent *sim.Message) bool { return sent.Want == sim.Never || !wanted(sent) })
}

func (m *model) delay() time.Duration {
	return 5*time.Minute + time.Duration(m.Rand.IntN(60_000))*time.Millisecond
}

func (m *model) key() string { return fmt.Sprint("key-", m.Rand.IntN(5)) }

func (m *model) any() *sim.Message { return m.sent[m.Rand.IntN(len(m.sent))] }

func (m *model) withKey(key string) []*sim.Message {
	return m.waiting(func(sent *sim.Message) bool { return m.keys[sent] == key })
}

func (m *model) send(key string) { m.sendAs(sim.Draft{Key: key}) }

// sendAs sends by a client or by tarry.
func (m *model) sendAs(d sim.Draft) {
	if near := m.Now().Sub(m.bans[d.Key]).Abs(); near < 2*s {
		time.Sleep(4 * s)
	}
	time.Sleep(time.Millisecond) // so that publish times tell the order
	banned, send := m.Now().Before(m.bans[d.Key]), m.SendDraft
	if m.Rand.IntN(3) == 0 && !banned { // whose wait for an owner could outlast a ban
		send = func(d sim.Draft) *sim.Message { return sendOwn(m.World, d) }
	}
	d.Partition, d.After = sim.Topic, m.delay()
	sent := send(d)
	m.sent, m.keys[sent] = append(m.sent, sent), d.Key
	if banned {
		never(sent)
	}
}

func (m *model) replace() {
	key := m.key()
	for _, sent := range m.withKey(key) {
		sent.Want, m.replaced[sent] = sim.Never, true
	}
	m.sendAs(sim.Draft{Key: key, Properties: replacing})
}

func (m *model) cancelAhead() {
	key := m.key()
	until := m.Now().Add(10 * s)
	require.Equal(m.T, control.Cancelled, cancelRef(m.World, sim.Topic, control.Ref{Key: key, Until: until}).Outcome)
	m.bans[key] = until
	never(m.withKey(key)...)
}

func (m *model) rescheduleByKey() {
	key, at := m.key(), m.Now().Add(m.delay()).Truncate(time.Millisecond)
	named := m.withKey(key)
	got := persist(m.World, func() (control.Result, bool, error) {
		r, err := ctl(m.World).Reschedule(context.Background(), sim.Topic, control.Ref{Key: key}, at)
		return r, r.Outcome != control.Rebuilding, err
	})
	require.Equal(m.T, len(named), got.Rescheduled)
	for _, sent := range named {
		sent.DueAt = at
		m.moves[sent]++
	}
}

// fate returns a message's state and history.
func (m *model) fate(sent *sim.Message) (control.State, []string) {
	events := append([]string{"sent"}, slices.Repeat([]string{"moved"}, m.moves[sent])...)
	switch {
	case m.replaced[sent]:
		return control.StateReplaced, append(events, "replaced")
	case sent.Want == sim.Never:
		return control.StateCancelled, append(events, "cancelled")
	}
	return control.StateWaiting, events
}

func (m *model) getByKey() {
	key := m.key()
	var want, got []any
	for _, sent := range slices.Backward(m.sent) {
		if state, events := m.fate(sent); m.keys[sent] == key {
			want = append(want, sent.ID, state, events)
		}
	}
	for _, found := range getKey(m.World, key) {
		got = append(got, found.ID, found.State, happened(found))
	}
	require.Equal(m.T, want, got)
}

// changeSchedule changes one of three that are too far off to fire.
func (m *model) changeSchedule() {
	name := fmt.Sprint("schedule-", m.Rand.IntN(3))
	paused, exists := m.schedules[name]
	switch choice := m.Rand.IntN(3); {
	case choice == 0 || !exists:
		setSchedule(m.World, name, schedule.Input{Every: "1h"})
		m.schedules[name] = paused
	case choice == 1:
		pause(m.World, name, !paused)
		m.schedules[name] = !paused
	default:
		deleteSchedule(m.World, name)
		delete(m.schedules, name)
	}
	got := map[string]bool{}
	for _, found := range schedules(m.World) {
		got[found.Rule.Name] = found.Rule.Paused
	}
	require.Equal(m.T, m.schedules, got)
}

func (m *model) cancelByID() { require.Equal(m.T, control.Cancelled, cancel(m.World, m.any())) }

func (m *model) cancelByKey() {
	key := m.key()
	named := m.withKey(key)
	got := cancelKey(m.World, key)
	if len(named) > 0 {
		require.Equal(m.T, control.Result{Outcome: control.Cancelled, Cancelled: len(named)}, got)
	} else if slices.ContainsFunc(m.sent, func(sent *sim.Message) bool { return m.keys[sent] == key }) {
		require.Equal(m.T, control.Cancelled, got.Outcome)
	} else {
		require.Equal(m.T, control.Unknown, got.Outcome)
	}
	for _, sent := range named {
		sent.Want = sim.Never
	}
}

// interruptedCancel is cut short by a time-out or a crash, and the key is used again
// at once. The earlier messages may be cancelled or not, but get must say which.
func (m *model) interruptedCancel() {
	key, patience := m.key(), time.Duration(m.Rand.IntN(8000))*time.Microsecond
	named := m.withKey(key)
	soon, giveUp := context.WithTimeout(context.Background(), patience)
	defer giveUp()
	if m.Rand.IntN(4) == 0 {
		time.AfterFunc(patience, func() { m.owner.Crash(s / 2) })
	}
	_, _ = ctl(m.World).Cancel(soon, sim.Topic, []control.Ref{{Key: key}})
	m.send(key)
	time.Sleep(s)
	m.owner.AwaitReady()
	for _, sent := range named {
		if get(m.World, sent).State == control.StateCancelled {
			sent.Want = sim.Never
		}
	}
}

func (m *model) reschedule() {
	sent, want := m.any(), control.Rescheduled
	if sent.Want == sim.Never {
		want = control.Cancelled
	}
	require.Equal(m.T, want, reschedule(m.World, sent, m.delay()))
	if want == control.Rescheduled {
		m.moves[sent]++
	}
}

func (m *model) get() {
	sent := m.any()
	got := get(m.World, sent)
	state, events := m.fate(sent)
	require.Equal(m.T, []any{state, events}, []any{got.State, happened(got)})
	if sent.Want == sim.Never {
		return
	}
	require.Equal(m.T, []any{control.StateWaiting, sent.DueAt.UTC(), m.keys[sent], sent.Payload}, []any{got.State, got.DueAt, got.Key, got.Payload})
}

func (m *model) span() (control.Span, []*sim.Message) {
	from := m.any().DueAt
	span := control.Span{From: from, Before: from.Add(time.Duration(1+m.Rand.IntN(20)) * s)}
	return span, m.waiting(func(sent *sim.Message) bool { return !sent.DueAt.Before(span.From) && sent.DueAt.Before(span.Before) })
}

func (m *model) list() {
	span, inSpan := m.span()
	var want, got []control.Place
	for _, sent := range inSpan {
		want = append(want, control.Place{DueAt: sent.DueAt.UTC(), ID: sent.ID, Batch: -1})
	}
	slices.SortFunc(want, control.Place.Compare)
	page := persist(m.World, func() (control.Page, bool, error) {
		page, err := ctl(m.World).List(context.Background(), sim.Topic, span, control.Place{}, 1000)
		return page, true, err
	})
	for _, listed := range page.Messages {
		got = append(got, listed.Place)
	}
	require.Equal(m.T, want, got)
	require.EqualValues(m.T, len(m.waiting(func(*sim.Message) bool { return true }))+len(m.schedules), waiting(m.World))
}

func (m *model) purge() {
	span, inSpan := m.span()
	purged := persist(m.World, func() (int64, bool, error) {
		purged, err := ctl(m.World).Purge(context.Background(), sim.Topic, span, false)
		return purged, true, err
	})
	require.EqualValues(m.T, len(inSpan), purged)
	for _, sent := range inSpan {
		sent.Want = sim.Never
	}
}

// takeOver hands the shard to an instance with another lead, and with the data
// directory that the owner before last has left, or an empty one. It may have warmed up.
func (m *model) takeOver() {
	last := m.owner
	m.dirs[0], m.dirs[1] = m.dirs[1], m.dirs[0]
	if m.Rand.IntN(3) == 0 {
		m.dirs[0] = m.T.TempDir()
	}
	m.owner = m.Start("--lead", fmt.Sprint(2+m.Rand.IntN(15), "s"), "--data-dir", m.dirs[0])
	time.Sleep(time.Duration(m.Rand.IntN(2000)) * time.Millisecond)
	if m.Rand.IntN(2) == 0 {
		last.Kill()
	} else {
		last.Stop()
	}
	m.Await(time.Minute, "it owns the shard", func() bool { return m.Owner(sim.Topic) == m.owner })
}

func TestEveryAnswerIsTheModels(t *testing.T) {
	for seed := range uint64(6) {
		sim.Run(t, sim.Options{Seed: seed, Args: []string{"--levels", "8s,32s,128s"}}, func(w *sim.World) {
			dirs := [2]string{w.T.TempDir(), w.T.TempDir()}
			m := &model{World: w, owner: w.Start("--data-dir", dirs[0]), keys: map[*sim.Message]string{}, dirs: dirs}
			m.replaced, m.bans, m.moves, m.schedules = map[*sim.Message]bool{}, map[string]time.Time{}, map[*sim.Message]int{}, map[string]bool{}
			send := func() { m.send(m.key()) }
			steps := []func(){send, send, send, send, send, m.cancelByID, m.cancelByKey, m.interruptedCancel, m.reschedule, m.reschedule, m.get, m.list, m.purge}
			steps = append(steps, m.replace, m.replace, m.cancelAhead, m.rescheduleByKey, m.getByKey, m.changeSchedule)
			send()
			for end := w.Now().Add(5*time.Minute - margin); w.Now().Before(end); time.Sleep(time.Duration(w.Rand.IntN(3000)) * time.Millisecond) {
				steps[w.Rand.IntN(len(steps))]()
				if w.Rand.IntN(40) == 0 {
					m.takeOver()
				}
				for _, b := range m.owner.Sidecar().Status().Buckets {
					require.GreaterOrEqual(w.T, b.Waiting, int64(0), b.Name)
				}
			}
			for name := range m.schedules {
				deleteSchedule(w, name)
			}
			time.Sleep(6 * time.Minute)
			w.Skip(w.Now().Add(31 * 24 * time.Hour)) // for the buckets of those
			w.Finish()
		})
	}
}
