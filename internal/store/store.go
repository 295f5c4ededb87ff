// Package store keeps on local disk, in Badger, what would not fit in memory.
//
// It holds only what can be rebuilt from Pulsar, so deleting the data directory
// loses nothing, and its memory does not grow with what it holds. The queue starts
// empty. The look-ups outlast the process, and are trusted only as far as their
// checksums and the journal bear them out.
//
// Badger's cost is by the key, so most rows hold many messages. All methods are
// safe for concurrent use.
package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"tarry/internal/loop"
)

// leastFree is the disk space below which the store refuses to write. Badger
// maps its files, so on a full disk it would crash in place of failing.
const leastFree = 128 << 20

const (
	// openTimeout is how long Open waits for the look-ups' files to be checked.
	openTimeout  = 100 * time.Millisecond
	closeTimeout = 3 * time.Second
	tidyEvery    = 15 * time.Second
)

// Store is a data directory.
type Store struct {
	dir      string
	lock     *flock.Flock
	openedAt time.Time
	remember time.Duration
	loaded   *database
	prefixes atomic.Uint32

	// These are set once checked is closed.
	checked  chan struct{}
	lookups  *database
	unopened error
	// discarded is why the look-ups that were found could not be kept, if so.
	discarded    error
	stopChecking context.CancelFunc

	mu     sync.Mutex
	shards map[uint64]*Lookups // by lineage
}

// Open locks dir. An empty dir keeps everything in memory. Large look-ups are
// still being checked when it returns, so that delivery need not wait for them.
func Open(dir string) (_ *Store, err error) {
	s := &Store{dir: dir, openedAt: time.Now(), remember: Remember, shards: map[uint64]*Lookups{}}
	if err := s.open(); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", dir, err), s.Close())
	}
	return s, nil
}

// RememberFor has messages remembered for longer than Remember. Call it before any other method.
func (s *Store) RememberFor(history time.Duration) { s.remember = max(Remember, history) }

func (s *Store) open() (err error) {
	if s.dir != "" {
		if err := os.MkdirAll(s.dir, 0o700); err != nil {
			return err
		}
		s.lock = flock.New(filepath.Join(s.dir, "tarry.lock"))
		if locked, err := s.lock.TryLock(); err != nil {
			return err
		} else if !locked {
			return errors.New("another tarry is using it: give each its own --data-dir")
		}
	}
	s.loaded, err = s.openEmpty(loadedDatabase)
	if err != nil {
		return err
	}
	var checking context.Context
	checking, s.stopChecking = context.WithCancel(context.Background())
	s.checked = make(chan struct{})
	go func() {
		defer close(s.checked)
		s.lookups, s.unopened = s.openKept(checking)
	}()
	return loop.Wait(checking, s.checked, openTimeout)
}

// lookupsOpen reports whether the look-ups' database can be used now.
func (s *Store) lookupsOpen() bool { return loop.Closed(s.checked) && s.unopened == nil }

// awaitChecked returns once the look-ups' database is open.
func (s *Store) awaitChecked(ctx context.Context) error {
	if err := loop.Await(ctx, s.checked); err != nil {
		return err
	}
	return s.fatal(s.unopened)
}

// Discarded waits for the check of the look-ups' files, and returns why they were
// thrown away, or nil.
func (s *Store) Discarded(ctx context.Context) error {
	if s.awaitChecked(ctx) != nil {
		return nil
	}
	return s.discarded
}

// checkSpace fails fatally: tarry must exit so that a standby takes over.
func (s *Store) checkSpace() error {
	if s.dir == "" {
		return nil
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(s.dir, &disk); err != nil {
		return s.fatal(err)
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < leastFree {
		return loop.Fatal(fmt.Errorf("the disk that holds %s is full: %d MiB are free, and tarry needs %d", s.dir, free>>20, leastFree>>20))
	}
	return nil
}

// fatal marks an error of the disk or of Badger. Only a restart mends one.
func (s *Store) fatal(err error) error {
	if err == nil {
		return nil
	}
	return loop.Fatal(fmt.Errorf("data directory %s: %w", s.dir, err))
}

// Run calls Tidy now and then, until ctx ends.
func (s *Store) Run(ctx context.Context) error {
	for loop.Sleep(ctx, tidyEvery) == nil {
		if err := s.Tidy(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Tidy frees the space of large deleted rows, and of look-ups that have long been unused.
func (s *Store) Tidy(ctx context.Context) error {
	if err := s.loaded.tidy(ctx); err != nil {
		return err
	}
	if err := s.awaitChecked(ctx); err != nil {
		return err
	}
	return errors.Join(s.dropUnused(ctx), s.lookups.tidy(ctx))
}

// Close unlocks the directory.
func (s *Store) Close() (err error) {
	closed := make(chan error, 1)
	go func() { closed <- s.closeDatabases() }()
	select {
	case err = <-closed:
	case <-time.After(closeTimeout):
		// Badger retries a flush for ever, and the next start does without it.
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}

func (s *Store) closeDatabases() (err error) {
	if s.checked != nil {
		s.stopChecking()
		<-s.checked
	}
	for _, d := range []*database{s.lookups, s.loaded} {
		if d != nil {
			err = errors.Join(err, d.Close())
		}
	}
	return err
}
