package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4/table"
)

// damagedFile marks a database in which a row could not be read.
const damagedFile = "DAMAGED"

// openKept opens the look-ups that an earlier process left, or else empty ones.
func (s *Store) openKept(ctx context.Context) (*database, error) {
	if s.dir == "" {
		return s.openEmpty(lookupsDatabase)
	}
	d, err := s.openChecked(ctx)
	if err == nil || ctx.Err() != nil {
		return d, err
	}
	s.discarded = err
	return s.openEmpty(lookupsDatabase)
}

// openChecked keeps only Badger's tables, which are synced, summed and made in the
// order written. So whatever ended the last process, they hold all that it wrote up
// to some moment. Its write-ahead logs could have holes that nothing would show.
//
// The tables are checked first, since Badger takes a bad block for a table's end.
func (s *Store) openChecked(ctx context.Context) (_ *database, err error) {
	defer func() {
		if recover() != nil { // as Badger does on bytes that it cannot parse
			err = errors.New("a file is unreadable")
		}
	}()
	dir := s.path(lookupsDatabase)
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	var buffer bytes.Buffer
	for _, file := range files {
		path := filepath.Join(dir, file.Name())
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case file.Name() == damagedFile:
			err = errDamagedRow
		case filepath.Ext(path) == ".mem":
			err = os.Remove(path)
		case filepath.Ext(path) == ".sst":
			err = checkTable(path, &buffer)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
	return s.openDatabase(lookupsDatabase)
}

// checkTable reads a table into a buffer, and verifies every checksum.
func checkTable(path string, buffer *bytes.Buffer) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer.Reset()
	if _, err := buffer.ReadFrom(file); err != nil {
		return err
	}
	t, err := table.OpenInMemoryTable(buffer.Bytes(), 1, &table.Options{})
	if err != nil {
		return err
	}
	return t.VerifyChecksum()
}
