package cdc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	indexSuffix = "_cdc.idx"
	// The names that Cassandra gives its directories by default.
	usualRawDir       = "cdc_raw"
	usualCommitLogDir = "commitlog"
)

// rawEntry is a segment's presence in cdc_raw.
type rawEntry struct {
	id         int64
	stem       string
	log, index bool
}

// listRaw returns the segments in cdc_raw, ordered by id.
func listRaw(dir string) ([]rawEntry, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read cdc_raw: %w: %s", err, rawDirFix(err))
	}
	if filepath.Base(dir) == usualCommitLogDir {
		return nil, fmt.Errorf("%s is Cassandra's own commit log directory: %s", dir, wrongDirFix)
	}
	var entries []rawEntry
	for _, file := range files {
		m := rawName.FindStringSubmatch(file.Name())
		if m == nil {
			continue
		}
		// Cassandra's ids are clock times, so the two files of a segment are neighbours by name.
		if len(entries) == 0 || entries[len(entries)-1].stem != m[1] {
			entries = append(entries, rawEntry{id: number(m[2]), stem: m[1]})
		}
		entry := &entries[len(entries)-1]
		if m[3] == indexSuffix {
			entry.index = true
		} else {
			entry.log = true
		}
	}
	slices.SortFunc(entries, func(a, b rawEntry) int { return cmp.Compare(a.id, b.id) })
	return entries, nil
}

const wrongDirFix = "set cdc_raw to the cdc_raw_directory of cassandra.yaml"

func rawDirFix(err error) string {
	if errors.Is(err, fs.ErrPermission) {
		return "run geotail as Cassandra's user, or give its user the right to read the directory and its files"
	}
	return wrongDirFix + ", and set cdc_enabled: true there"
}

func emptyDirProblem(dir string) error {
	if inner := filepath.Join(dir, usualRawDir); unix.Access(inner, unix.F_OK) == nil {
		return fmt.Errorf("cdc_raw %s holds no commit log segment: set cdc_raw to %s", dir, inner)
	}
	return fmt.Errorf("cdc_raw %s holds no commit log segment: start Cassandra with cdc_enabled: true, or %s", dir, wrongDirFix)
}

// mayDeleteFrom lets the problem show before there is anything to delete.
func mayDeleteFrom(dir string) error {
	return unix.Faccessat(unix.AT_FDCWD, dir, unix.W_OK|unix.X_OK, unix.AT_EACCESS)
}

func deleteProblem(dir string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot delete from cdc_raw %s (%w), so it will fill and Cassandra will refuse writes: "+
		"run geotail as Cassandra's user, or give its user write access to the directory, on a mount that is not read-only", dir, err)
}

// rawBytes adds up the files in cdc_raw, as Cassandra does for cdc_total_space.
func rawBytes(dir string) (total int64) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil && !info.IsDir() {
			total += info.Size()
		}
	}
	return total
}

// index is the content of a segment's _cdc.idx file. Cassandra rewrites it in place, so it may be empty
// or cut short. That only ever understates it, and it never decides what is read.
type index struct {
	exists    bool
	completed bool
	offset    int64
}

func readIndex(dir, stem string) index {
	file, err := os.Open(filepath.Join(dir, stem+indexSuffix))
	if err != nil {
		return index{exists: !errors.Is(err, fs.ErrNotExist)}
	}
	defer file.Close()
	// One read only: a second could join the start of one version to the end of the next.
	var content [64]byte
	n, _ := file.Read(content[:])
	digits, rest, _ := bytes.Cut(content[:n], []byte("\n"))
	offset, err := strconv.ParseInt(string(bytes.TrimSpace(digits)), 10, 32)
	if err != nil {
		offset = 0
	}
	return index{exists: true, completed: string(bytes.TrimSpace(rest)) == "COMPLETED", offset: offset}
}

// flushed returns the offset up to which Cassandra says that it wrote a file of this size.
// After a replay the index holds the file's size instead, which says nothing.
func (i index) flushed(size int64) int64 {
	if i.offset == size {
		return 0
	}
	return i.offset
}
