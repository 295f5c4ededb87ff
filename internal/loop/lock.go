package loop

import (
	"cmp"
	"context"
	"sync"
)

// Lock is given in the order asked for. Unlike a mutex's, its wait can be given
// up. The zero value is ready.
type Lock struct {
	once sync.Once
	held chan struct{}
}

// Lock waits for the lock. The caller must call unlock, once.
func (l *Lock) Lock(ctx context.Context) (unlock func(), _ error) {
	l.once.Do(func() { l.held = make(chan struct{}, 1) })
	select {
	case l.held <- struct{}{}:
		return func() { <-l.held }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Locks has a Lock for each name that is in use. The zero value is ready.
type Locks struct {
	mu  sync.Mutex
	all map[string]*named
}

type named struct {
	Lock
	users int
}

// Lock waits for a name's lock. The caller must call unlock, once.
func (l *Locks) Lock(ctx context.Context, name string) (unlock func(), _ error) {
	release, err := l.use(name, 1).Lock.Lock(ctx)
	if err != nil {
		l.use(name, -1)
		return nil, err
	}
	return func() {
		release()
		l.use(name, -1)
	}, nil
}

func (l *Locks) use(name string, more int) *named {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.all == nil {
		l.all = map[string]*named{}
	}
	n := cmp.Or(l.all[name], new(named))
	n.users += more
	l.all[name] = n
	if n.users == 0 {
		delete(l.all, name)
	}
	return n
}
