package loop

import (
	"context"
	"slices"
	"sync"
)

// Gather lets whoever gets a lock do the work of all who wait for it, so that many
// callers cost one write. The zero value is ready.
type Gather[T any] struct {
	mu      sync.Mutex
	waiting map[*Lock][]*share[T]
}

type share[T any] struct {
	work T
	// Set by whoever has the lock.
	done bool
	err  error
}

// Do returns once some caller has given work to its do, with the lock held. It returns
// what that did. If ctx ends first, another may still be doing the work.
func (g *Gather[T]) Do(ctx context.Context, lock *Lock, work T, do func([]T) error) error {
	own := &share[T]{work: work}
	g.add(lock, own)
	unlock, err := lock.Lock(ctx)
	if err != nil {
		g.take(lock, func(s *share[T]) bool { return s == own })
		return err
	}
	defer unlock()
	if own.done {
		return own.err
	}
	shares := g.take(lock, func(*share[T]) bool { return true })
	all := make([]T, len(shares))
	for i, s := range shares {
		all[i] = s.work
	}
	err = do(all)
	for _, s := range shares {
		s.done, s.err = true, err
	}
	return err
}

func (g *Gather[T]) add(lock *Lock, s *share[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting == nil {
		g.waiting = map[*Lock][]*share[T]{}
	}
	g.waiting[lock] = append(g.waiting[lock], s)
}

func (g *Gather[T]) take(lock *Lock, wanted func(*share[T]) bool) (taken []*share[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	left := slices.DeleteFunc(g.waiting[lock], func(s *share[T]) bool {
		if wanted(s) {
			taken = append(taken, s)
		}
		return wanted(s)
	})
	g.waiting[lock] = left
	if len(left) == 0 {
		delete(g.waiting, lock)
	}
	return taken
}
