package store

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

const (
	// format numbers the layout of the rows. Look-ups of any other are rebuilt.
	format = 3
	// newest is the version at which rows are read.
	newest = math.MaxUint64
	// tidyAbove is how many bytes of large rows are deleted before their space is freed.
	tidyAbove = 32 << 20
)

// purpose is what a database is for. Delivery and look-ups have one each, so that
// the compaction of a large backlog's look-ups never slows a read of the queue.
type purpose struct {
	name string
	// A row of large bytes or more is in the value log, which compactions pass over.
	large int64
}

var (
	loadedDatabase  = purpose{"tarry-loaded", 512}
	lookupsDatabase = purpose{"tarry-lookups", 64 << 10}
)

var errDamagedRow = errors.New("a row is damaged")

// database is one Badger. Each write of a row has a serial, which is its version.
// Since Badger does not choose those, no read waits for a write.
type database struct {
	*badger.DB
	purpose
	store   *Store
	opened  uint64 // the last serial of earlier processes
	serials atomic.Uint64
	deleted atomic.Int64 // bytes of large rows, since the last tidy

	// Dropping a prefix makes Badger refuse writes, so writers hold this shared.
	dropping sync.RWMutex
}

func (s *Store) path(p purpose) string { return filepath.Join(s.dir, p.name) }

func (s *Store) openEmpty(p purpose) (*database, error) {
	if s.dir != "" {
		if err := errors.Join(os.RemoveAll(s.path(p)), s.checkSpace()); err != nil {
			return nil, err
		}
	}
	return s.openDatabase(p)
}

func (s *Store) openDatabase(p purpose) (*database, error) {
	o := badger.DefaultOptions("").WithInMemory(true).WithMemTableSize(1 << 20).WithValueThreshold(64 << 10)
	if s.dir != "" {
		o = badger.DefaultOptions(s.path(p)).WithMemTableSize(3 << 19).WithValueThreshold(p.large)
	}
	// A compaction builds its tables at once, in memory. By default they double in
	// size with each level, and so with the number of messages waiting.
	o.BaseTableSize, o.TableSizeMultiplier = 1<<20, 1
	// A builder has twice a table's size, and trebles if it needs more. A memtable
	// fits in that, if the blocks are so large that rows leave little of them empty.
	o.BlockSize = 32 << 10
	// Each table takes 5 MiB until it is synced, so a compaction is kept to half a dozen.
	o.NumLevelZeroTables, o.BaseLevelSize, o.LevelSizeMultiplier, o.MaxLevels = 3, 2<<20, 5, 9
	// Badger's defaults would take some 600 MB. With no compression it needs no
	// cache: tables are read from the page cache, which the kernel can reclaim.
	db, err := badger.OpenManaged(o.WithLogger(nil).WithMetricsEnabled(false).WithDetectConflicts(false).
		WithNumMemtables(2).WithNumCompactors(2).WithCompression(options.None).WithBlockCacheSize(0).
		WithValueLogFileSize(16 << 20).WithExternalMagic(format).WithVerifyValueChecksum(p == lookupsDatabase))
	if err != nil {
		return nil, err
	}
	db.SetDiscardTs(newest)
	d := &database{DB: db, purpose: p, store: s, opened: db.MaxVersion()}
	d.serials.Store(d.opened)
	return d, nil
}

// serial returns one that is greater than all before it.
func (d *database) serial() uint64 { return d.serials.Add(1) }

// row is enough of one to delete it.
type row struct {
	key     []byte
	serial  uint64
	size    int64
	records int // in a row of the queue
}

func rowOf(item *badger.Item) *row {
	return &row{key: item.KeyCopy(nil), serial: item.Version(), size: item.ValueSize()}
}

// batch is changes to a database. They keep their bytes until it is written.
type batch struct {
	db     *database
	writes *badger.WriteBatch
	err    error // the first
}

func (b *batch) set(key, value []byte, serial uint64) {
	if b.err == nil {
		b.err = b.writes.SetEntryAt(&badger.Entry{Key: key, Value: value}, serial)
	}
}

// delete removes a row, unless it is set under a later serial. A large look-up is
// deleted under its own, since Badger's GC can bring back one that is only hidden.
func (b *batch) delete(r *row, serial uint64) {
	if b.db.frees(r.size) && b.db.purpose == lookupsDatabase {
		serial = r.serial
	}
	if b.err == nil {
		b.err = b.writes.DeleteAt(r.key, serial)
	}
}

// frees notes that a row of a size is no longer needed, and reports whether it is large.
func (d *database) frees(size int64) (large bool) {
	if size >= d.large {
		d.deleted.Add(size)
	}
	return size >= d.large
}

// write applies what fill adds to a batch.
func (d *database) write(fill func(*batch)) error {
	if err := d.store.checkSpace(); err != nil {
		return err
	}
	d.dropping.RLock()
	defer d.dropping.RUnlock()
	b := &batch{db: d, writes: d.NewManagedWriteBatch()}
	defer b.writes.Cancel()
	fill(b)
	if b.err == nil {
		b.err = b.writes.Flush()
	}
	return d.store.fatal(b.err)
}

// scan gives read an iterator over the rows that begin with a prefix, as they were at a serial.
func (d *database) scan(prefix []byte, serial uint64, read func(*badger.Iterator) error) error {
	txn := d.NewTransactionAt(serial, false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer it.Close()
	return d.failed(read(it))
}

// scanBack shows visit the keys that begin with a prefix, last first, until it returns false.
func (d *database) scanBack(prefix []byte, visit func(key []byte) bool) {
	txn := d.NewTransactionAt(newest, false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix, Reverse: true})
	defer it.Close()
	for it.Seek(append(slices.Clip(prefix), 0xff)); it.Valid() && visit(it.Item().Key()); {
		it.Next()
	}
}

// get returns a row's value, or nil if there is no such row.
func (d *database) get(key []byte) (value []byte, _ error) {
	txn := d.NewTransactionAt(newest, false)
	defer txn.Discard()
	row, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	} else if err == nil {
		value, err = row.ValueCopy([]byte{})
	}
	return value, d.failed(err)
}

// failed makes an error of reading fatal, and has the next start rebuild the database.
func (d *database) failed(err error) error {
	if err != nil && d.store.dir != "" {
		err = errors.Join(err, os.WriteFile(filepath.Join(d.store.path(d.purpose), damagedFile), nil, 0o600))
	}
	return d.store.fatal(err)
}

func (d *database) drop(prefixes ...[]byte) error {
	d.dropping.Lock()
	defer d.dropping.Unlock()
	return d.store.fatal(d.DropPrefix(prefixes...))
}

// tidy rewrites the value logs that are mostly dead. Badger learns which are only
// as it compacts their keys, and the keys of large rows are too few to bring that
// about. Dropping a prefix does, if there is a key to drop.
func (d *database) tidy(ctx context.Context) error {
	if d.store.dir == "" || d.deleted.Load() < tidyAbove {
		return nil
	}
	d.deleted.Store(0)
	spare := make([]byte, 8) // no queue or look-ups have the number 0
	if err := d.write(func(b *batch) { b.set(spare, nil, d.serial()) }); err != nil {
		return err
	}
	if err := d.drop(spare); err != nil {
		return err
	}
	for ctx.Err() == nil && d.collect() {
		continue
	}
	return nil
}

// collect rewrites one value log, if any is mostly dead. No row is deleted meanwhile.
func (d *database) collect() bool {
	d.dropping.Lock()
	defer d.dropping.Unlock()
	return d.RunValueLogGC(0.5) == nil
}
