package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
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
	if errors.Is(err, os.ErrNotExist) {
		return s.openEmpty(lookupsDatabase)
	}
	for _, file := range files {
		if file.Name() == damagedFile {
			err = errors.Join(err, errDamagedRow)
		} else if filepath.Ext(file.Name()) == ".mem" {
			err = errors.Join(err, os.Remove(filepath.Join(dir, file.Name())))
		}
	}
	if err == nil {
		err = checkTables(ctx, dir)
	}
	if err != nil {
		return nil, err
	}
	return s.openDatabase(lookupsDatabase)
}

// checkTables checks those that the manifest names. A crash can leave others half made.
func checkTables(ctx context.Context, dir string) error {
	file, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if err != nil {
		return err
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, format, badger.Options{})
	if err != nil {
		return err
	}
	var buffer bytes.Buffer
	for number := range manifest.Tables {
		if err := cmp.Or(ctx.Err(), checkTable(table.NewFilename(number, dir), &buffer)); err != nil {
			return fmt.Errorf("table %d: %w", number, err)
		}
	}
	return nil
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
