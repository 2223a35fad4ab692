package cdc

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/geotail/geotail/cdc/commitlog"
)

// RawSurvey is a look at cdc_raw that changes nothing. Each error holds its fix.
type RawSurvey struct {
	// Bytes is what Cassandra compares with cdc_total_space.
	Bytes int64
	// Newest is the path of the newest segment, and Empty the problem if there is none.
	Newest string
	Empty  error
	// Backlog says that some segment is complete, and waits to be removed.
	Backlog bool
	// Unreadable leaves all other fields unset.
	Unreadable  error
	Undeletable error
}

// SurveyRaw looks at a cdc_raw directory as this process's user.
func SurveyRaw(dir string) RawSurvey {
	entries, err := listRaw(dir)
	if err != nil {
		return RawSurvey{Unreadable: err}
	}
	survey := RawSurvey{Bytes: rawBytes(dir), Undeletable: deleteProblem(dir, mayDeleteFrom(dir))}
	for _, entry := range entries {
		survey.Backlog = survey.Backlog || entry.index && readIndex(dir, entry.stem).completed
		if entry.log {
			survey.Newest = filepath.Join(dir, entry.stem+".log")
		}
	}
	if survey.Newest == "" {
		survey.Empty = emptyDirProblem(dir)
	} else if file, err := os.Open(survey.Newest); err == nil {
		_ = file.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return RawSurvey{Unreadable: fmt.Errorf("cannot read a segment: %w: %s", err, rawDirFix(err))}
	}
	return survey
}

// Watch looks for given bytes among the entries that reach cdc_raw. It holds the segments open, so
// it misses nothing when a daemon removes them meanwhile.
type Watch struct {
	dir     string
	newest  int64
	files   []*os.File
	readers []*commitlog.Reader
}

// NewWatch starts at the segments that may still grow.
func NewWatch(dir string) (*Watch, error) {
	// The live segment, the spare after it, and one that is just being closed.
	const growing = 3
	entries, err := listRaw(dir)
	if err != nil {
		return nil, err
	}
	w := &Watch{dir: dir}
	w.open(entries[max(0, len(entries)-growing):])
	return w, nil
}

func (w *Watch) open(entries []rawEntry) {
	for _, entry := range entries {
		if entry.id <= w.newest {
			continue
		}
		if file, err := os.Open(filepath.Join(w.dir, entry.stem+".log")); err == nil {
			w.newest, w.files, w.readers = entry.id, append(w.files, file), append(w.readers, commitlog.NewReader(file, entry.id))
		}
	}
}

// Find reads what is new, and returns the index of the first needle that an entry holds, or -1.
func (w *Watch) Find(needles [][]byte) (int, error) {
	entries, err := listRaw(w.dir)
	if err != nil {
		return -1, err
	}
	w.open(entries)
	for _, reader := range w.readers {
		for {
			entry, err := reader.Next()
			if errors.Is(err, commitlog.ErrCaughtUp) {
				break
			}
			if _, damaged := errors.AsType[*commitlog.CorruptError](err); err != nil && !damaged {
				return -1, err
			}
			for i, needle := range needles {
				if bytes.Contains(entry.Mutation, needle) {
					return i, nil
				}
			}
		}
	}
	return -1, nil
}

// Close closes the segments.
func (w *Watch) Close() {
	for _, file := range w.files {
		_ = file.Close()
	}
}
