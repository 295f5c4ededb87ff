package store

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"tarry/internal/message"
	"tarry/topics"
)

const (
	kindRecords   = 0
	kindTombstone = 1

	prefixSize = 5

	// A row of the queue has records of one slot of due times, and up to so many and so much.
	queueSlot  = 256 // milliseconds
	rowRecords = 64
	rowBytes   = 32 << 10

	// Rows with nothing left are deleted once they come to so much.
	spentRows  = 256
	spentBytes = 1 << 20
)

var never = topics.LastKey(math.MaxInt64)

// Item is a loaded record.
type Item struct {
	topics.Record
	Bucket string
	Block  uint32
	// CancelledIn names the bucket of the record's tombstone, if it has one.
	// Superseded then is the tombstone's.
	CancelledIn string
	Change      message.Change // the tombstone's note

	row   *row
	place uint8
}

// Queue is one shard's loaded records, in due order for each partition. Its rows
// are never rewritten: memory says which of their records have been deleted.
//
//	partition u32 | 0 | first key | serial u64 | records u8    bucket, then each: block | key | metadata | payload | note
//	partition u32 | 1 | key                                    a tombstone: bucket | 1 if superseded | note
type Queue struct {
	store *Store

	// putting is held shared by Put, so that Release sees all that it puts.
	putting sync.RWMutex

	mu         sync.Mutex
	partitions map[string]*line
	numbers    map[string]int64
	buckets    map[int64]string
	numbered   int64
}

// line is one partition's part of a Queue.
type line struct {
	number uint32

	mu         sync.Mutex
	tombstones int
	// live has a bit for the serial of each row that has anything left. Badger is no
	// judge of that: it is told late, and its GC can bring a row back.
	live map[uint64]uint64
	// deleted has a bit for each such record of a live row.
	deleted   map[uint64]uint64 // by serial
	spent     []*row
	spentSize int64
	// floors maps where a search starts to a key before which no row has anything
	// left. Without it each search would step over every deleted row.
	floors map[topics.Key]topics.Key
}

// NewQueue returns an empty queue.
func (s *Store) NewQueue() *Queue {
	return &Queue{store: s, partitions: map[string]*line{}, numbers: map[string]int64{}, buckets: map[int64]string{}}
}

func (q *Queue) line(partition string) *line {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.partitions[partition] == nil {
		q.partitions[partition] = &line{
			number: q.store.prefixes.Add(1), live: map[uint64]uint64{}, deleted: map[uint64]uint64{}, floors: map[topics.Key]topics.Key{},
		}
	}
	return q.partitions[partition]
}

// Used reports whether anything of a partition has been put.
func (q *Queue) Used(partition string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.partitions[partition] != nil
}

func (q *Queue) number(bucket string) int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.numbers[bucket] == 0 {
		q.numbered++
		q.numbers[bucket], q.buckets[q.numbered] = q.numbered, bucket
	}
	return q.numbers[bucket]
}

func (q *Queue) bucket(number int64) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.buckets[number]
}

// Forget drops the name of a bucket that has nothing left in the queue.
func (q *Queue) Forget(bucket string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.buckets, q.numbers[bucket])
	delete(q.numbers, bucket)
}

func (l *line) key(kind byte, k topics.Key) []byte {
	b := binary.BigEndian.AppendUint32(make([]byte, 0, prefixSize+keySize+9), l.number)
	return appendKey(append(b, kind), k)
}

// arrival is a record on its way into the queue.
type arrival struct {
	*topics.Record
	block uint32
}

// Put adds the records of a bucket's blocks, and returns the partitions that
// they belong to. No block may be put twice.
func (q *Queue) Put(bucket string, blocks []topics.Block) (partitions []string, _ error) {
	arrivals := map[string][]arrival{}
	for _, block := range blocks {
		for i := range block.Records {
			r := &block.Records[i]
			arrivals[r.Topic] = append(arrivals[r.Topic], arrival{r, block.Number})
		}
	}
	q.putting.RLock()
	defer q.putting.RUnlock()
	number := q.number(bucket)
	err := q.store.loaded.write(func(b *batch) {
		for partition, all := range arrivals {
			slices.SortFunc(all, func(a, b arrival) int { return a.Compare(b.Key) })
			q.line(partition).put(b, number, all)
		}
	})
	for partition, all := range arrivals {
		partitions = append(partitions, partition)
		q.line(partition).lowerFloors(all[0].Key)
	}
	return partitions, err
}

// put adds records and tombstones, which are in order, to a batch.
func (l *line) put(b *batch, bucket int64, all []arrival) {
	var rows []uint64
	var tombstones int
	for len(all) > 0 {
		if all[0].Tombstone {
			value := appendText(appendNumbers(nil, bucket, flag(all[0].Superseded)), all[0].Note)
			b.set(l.key(kindTombstone, all[0].Key), value, b.db.serial())
			all, tombstones = all[1:], tombstones+1
			continue
		}
		n, size := firstRow(all)
		first, serial := all[0].Key, b.db.serial()
		value := appendNumbers(make([]byte, 0, size), bucket)
		for _, r := range all[:n] {
			value = appendNear(appendNumbers(value, int64(r.block)), r.Key, first)
			value = appendText(appendText(appendText(value, r.Metadata), r.Payload), r.Note)
		}
		b.set(append(binary.BigEndian.AppendUint64(l.key(kindRecords, first), serial), byte(n)), value, serial)
		all, rows = all[n:], append(rows, serial)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tombstones += tombstones
	for _, serial := range rows {
		l.live[serial/64] |= 1 << (serial % 64)
	}
}

// firstRow returns how many of the first records share a row, and about its size.
func firstRow(all []arrival) (n, size int) {
	for _, r := range all[:min(len(all), rowRecords)] {
		if n > 0 && (r.Tombstone || r.DueAt/queueSlot != all[0].DueAt/queueSlot || size+r.Size() > rowBytes) {
			break
		}
		n, size = n+1, size+len(r.Metadata)+len(r.Payload)+len(r.Note)+24
	}
	return n, size
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// lowerFloors follows the writing of rows, the first of which begins at a key.
func (l *line) lowerFloors(to topics.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for start, floor := range l.floors {
		if to.Compare(floor) < 0 {
			l.floors[start] = later(start, to)
		}
	}
}

func later(a, b topics.Key) topics.Key {
	if a.Compare(b) > 0 {
		return a
	}
	return b
}

// Delete removes items of one partition, and their tombstones.
func (q *Queue) Delete(items []Item) error {
	if len(items) == 0 {
		return nil
	}
	l := q.line(items[0].Topic)
	var tombstones [][]byte
	l.mu.Lock()
	for i := range items {
		it := &items[i]
		l.deleted[it.row.serial] |= 1 << it.place
		if l.deleted[it.row.serial] == math.MaxUint64>>(64-it.row.records) {
			l.spend(it.row)
		}
		if it.CancelledIn != "" {
			tombstones = append(tombstones, l.key(kindTombstone, it.Key))
		}
	}
	l.tombstones -= len(tombstones)
	little := len(l.spent) < spentRows && l.spentSize < spentBytes
	l.mu.Unlock()
	if little && tombstones == nil {
		return nil
	}
	return q.flush(l, tombstones)
}

func (l *line) isLive(r *row) bool { return l.live[r.serial/64]&(1<<(r.serial%64)) != 0 }

func (l *line) spend(r *row) {
	delete(l.deleted, r.serial)
	l.live[r.serial/64] &^= 1 << (r.serial % 64)
	if l.live[r.serial/64] == 0 {
		delete(l.live, r.serial/64)
	}
	l.spent, l.spentSize = append(l.spent, r), l.spentSize+r.size
}

// flush has Badger delete the spent rows, and some tombstones.
func (q *Queue) flush(l *line, tombstones [][]byte) error {
	l.mu.Lock()
	spent := l.spent
	l.spent, l.spentSize = nil, 0
	l.mu.Unlock()
	return q.store.loaded.write(func(b *batch) {
		serial := b.db.serial()
		for _, r := range spent {
			b.delete(r, serial)
		}
		for _, key := range tombstones {
			b.delete(&row{key: key}, serial)
		}
	})
}

// Release forgets a partition, if nothing of it is left.
func (q *Queue) Release(partition string) {
	if !q.Used(partition) {
		return
	}
	q.putting.Lock()
	defer q.putting.Unlock()
	l := q.line(partition)
	l.mu.Lock()
	empty := len(l.live) == 0 && l.tombstones == 0
	l.mu.Unlock()
	if !empty || q.flush(l, nil) != nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.partitions, partition)
}

// Drop frees the disk space of a queue that is no longer used.
func (q *Queue) Drop() error {
	var prefixes [][]byte
	q.mu.Lock()
	for _, l := range q.partitions {
		prefixes = append(prefixes, binary.BigEndian.AppendUint32(nil, l.number))
	}
	q.mu.Unlock()
	q.store.loaded.deleted.Add(tidyAbove)
	return q.store.loaded.drop(prefixes...)
}
