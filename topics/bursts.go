package topics

// BurstResult says which records of a Burst leave their buckets.
type BurstResult struct {
	Burst
	// Records and Tombstones count what was taken, by bucket.
	Records, Tombstones map[string]int64
	// Held are those of the records that still wait. They go to the held bucket.
	Held []Record
	// Next are the firings that follow those among the records. Ended counts the schedules that have none.
	Next  []Record
	Ended int64
}

// Burst returns a partition's burst, if one is open.
func (x *Index) Burst(partition string) (b Burst, open bool) {
	x.view(func(s *State) { b, open = s.Bursts.Get(partition) })
	return b, open
}

// DurableBurst is Burst as the next owner, too, would find it.
func (x *Index) DurableBurst(partition string) (b Burst, open bool, _ error) {
	err := x.viewDurable(func(s *State) { b, open = s.Bursts.Get(partition) })
	return b, open, err
}

// BeginBurst names the records whose copies are about to be written.
func (x *Index) BeginBurst(partition string, b Burst) error {
	return x.commit(func(s *State) { s.Bursts.Set(partition, b) })
}

// FinishBurst counts a burst's records out, files those that are held and the next
// firings, and closes the burst, in one commit.
func (x *Index) FinishBurst(partition string, r BurstResult) (func(Record) Hint, error) {
	return x.file(Filing{Records: r.Held, Hold: true, Next: r.Next, With: func(s *State) { s.finishBurst(partition, r) }})
}

func (s *State) finishBurst(partition string, r BurstResult) {
	s.countOut(partition, r)
	s.Bursts.Delete(partition)
	s.editLife(partition, func(l *Life) { l.Schedules -= r.Ended })
}

// HoldOverdue is FinishBurst for records of which no copy was tried. A burst
// that is open stays so.
func (x *Index) HoldOverdue(partition string, r BurstResult) error {
	_, err := x.file(Filing{Records: r.Held, Hold: true, With: func(s *State) { s.countOut(partition, r) }})
	return err
}

// countOut marks the records as gone, since their blocks stay in the bucket.
func (s *State) countOut(partition string, r BurstResult) {
	s.released = max(s.released, r.Through.DueAt)
	for bucket, n := range r.Records {
		s.Holdings(bucket).Update(partition, func(h *Holding) {
			*h = h.Marked(Mark{Range: r.Range, Blocks: r.Blocks[bucket]})
			h.Records -= n
		})
	}
	for bucket, n := range r.Tombstones {
		s.Holdings(bucket).Update(partition, func(h *Holding) { h.Tombstones -= n })
	}
}

// HeldBucket returns the name of the partition's held bucket, or "".
func (x *Index) HeldBucket(partition string) (name string) {
	x.view(func(s *State) { name = s.HeldBucket(partition) })
	return name
}

// RequeueHeld hands a held bucket to the cascade.
func (x *Index) RequeueHeld(bucket string) error {
	return x.commit(func(s *State) { s.Buckets.Update(bucket, func(b *Bucket) { b.Released = true }) })
}
