package bench

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"slices"
	"time"

	"tarry/internal/loop"
	"tarry/internal/trial"
)

// A standby gets leastWarming to catch up, and a second more for each slowestWarming messages.
const (
	leastWarming   = 10 * time.Second
	slowestWarming = 20_000
)

// takeOver starts a standby, kills the owner once that is warm, and sets how long
// the standby then took to answer. From then on the standby is the run's tarry.
func (r *rig) takeOver(ctx context.Context, s stage, known *witnesses) error {
	r.enter("warming")
	owner := r.tarry()
	if err := r.addVictim(ctx, known); err != nil {
		return err
	}
	if err := r.rest(ctx, pollEvery); err != nil {
		return err
	}
	standby, err := r.newSidecar(anyNumberWaiting...)
	if err != nil {
		return err
	}
	if err := r.launch(ctx, standby); err != nil {
		return err
	}
	allowed := leastWarming + time.Duration(s.size(r.load)/slowestWarming)*time.Second
	err = trial.Await(ctx, "the standby to be warm", pollEvery, allowed, func() (int, error) { return coldShards(ctx, standby) })
	if errors.Is(err, trial.ErrStuck) {
		r.note("With %s waiting, the standby was not warm after %s.", s.name, allowed)
	} else if err != nil {
		return err
	}

	r.enter("taking over")
	killedAt := r.now()
	owner.Kill()
	r.promoteLast()
	if err := r.timeAnswers(ctx, known, killedAt, s.takeover); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(owner.DataDir), r.awaitReady(ctx, standby))
}

// promoteLast makes the newest instance the first.
func (r *rig) promoteLast() {
	r.mu.Lock()
	defer r.mu.Unlock()
	slices.Reverse(r.sidecars)
	slices.Reverse(r.gateways)
}

// coldShards counts the shards that an instance neither owns nor has caught up with.
func coldShards(ctx context.Context, s *trial.Sidecar) (cold int, _ error) {
	if s.Process().Exited() {
		return 0, loop.Fatal(s.Ended())
	}
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.API.URL+"/v1/status?local=true", nil) // of a URL that is ours
	resp, err := s.API.HTTP.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return 0, errors.New("its status is " + resp.Status)
	}
	var status struct{ Shards []struct{ Owned, Warm bool } }
	err = json.NewDecoder(resp.Body).Decode(&status)
	for _, shard := range status.Shards {
		if !shard.Owned && !shard.Warm {
			cold++
		}
	}
	return cold, err
}
