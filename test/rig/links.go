package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/geotail/geotail/cdc/commitlog"
)

// linkInterval is well within the time that a daemon gives a finished segment's index to appear.
const linkInterval = 40 * time.Millisecond

// links keeps a directory looking like a node's cdc_raw. Cassandra writes segments
// and indexes in place, so hard links stay live. Each file is linked once, and the
// daemon frees the links.
type links struct {
	from, to string
	// first is the name of the oldest file to link.
	first string
	stop  context.CancelFunc

	mu     sync.Mutex
	linked map[string]bool
	isCut  bool
}

func startLinks(from, to string) (*links, error) {
	segments, err := segmentsIn(from)
	if err != nil {
		return nil, err
	}
	l := &links{from: from, to: to, linked: map[string]bool{}}
	if len(segments) >= 2 {
		l.first = filepath.Base(segments[len(segments)-2]) // the newest is made ahead of need
	}
	if err := l.again(); err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	go func() {
		for ; ctx.Err() == nil; time.Sleep(linkInterval) {
			if err := l.update(); err != nil && ctx.Err() == nil {
				fmt.Fprintln(os.Stderr, "rig:", err)
				return
			}
		}
	}()
	return l, nil
}

// again starts over from the first segment.
func (l *links) again() error {
	l.mu.Lock()
	clear(l.linked)
	l.isCut = false
	err := errors.Join(os.RemoveAll(l.to), os.Mkdir(l.to, 0o755))
	l.mu.Unlock()
	return errors.Join(err, l.update())
}

func (l *links) update() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	files, err := os.ReadDir(l.from)
	if err != nil {
		return err
	}
	for _, file := range files {
		if name := file.Name(); !l.isCut && name >= l.first && !l.linked[name] {
			l.linked[name] = true
			// Cassandra removes a segment that turned out to hold no CDC data.
			if err := os.Link(filepath.Join(l.from, name), filepath.Join(l.to, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// cut turns the links into copies, and so the daemon's own links under its state directory.
func (l *links) cut(stateDir string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isCut = true
	detach := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasPrefix(entry.Name(), "CommitLog-") {
			return err
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return errors.Join(os.Remove(path), os.WriteFile(path, content, 0o600))
	}
	return errors.Join(os.MkdirAll(stateDir, 0o700), filepath.WalkDir(l.to, detach), filepath.WalkDir(stateDir, detach))
}

// segmentsIn returns the paths of a directory's segments, oldest first.
func segmentsIn(dir string) ([]string, error) {
	return filepath.Glob(filepath.Join(dir, "CommitLog-*.log"))
}

// logEnd returns the position after the last byte written to a node's log, covered by a sync marker or not.
func logEnd(cdcRaw string) (commitlog.Position, error) {
	segments, err := segmentsIn(cdcRaw)
	for _, path := range slices.Backward(segments) {
		end, err := dataEnd(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return commitlog.Position{}, err
		}
		if end > 0 {
			_, id, _ := commitlog.ParseFileName(filepath.Base(path))
			return commitlog.Position{Segment: id, Offset: end}, nil
		}
	}
	return commitlog.Position{}, err
}

// dataEnd returns where the zeros at the end of a segment begin, or 0 if it has only a header.
func dataEnd(path string) (int64, error) {
	const (
		blockBytes = 256 << 10
		// Version, id and the length of the parameters, which a checksum follows.
		fixedHeader, checksum = 14, 4
	)
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	buffer := make([]byte, blockBytes)
	data := func(block int) []byte {
		n, readErr := file.ReadAt(buffer, int64(block)*blockBytes)
		if !errors.Is(readErr, io.EOF) {
			err = errors.Join(err, readErr)
		}
		return bytes.TrimRight(buffer[:n], "\x00")
	}
	last := max(sort.Search(int(size/blockBytes)+1, func(block int) bool { return len(data(block)) == 0 })-1, 0)
	used := len(data(last))
	if last == 0 && used <= fixedHeader+int(buffer[fixedHeader-2])<<8+int(buffer[fixedHeader-1])+checksum {
		return 0, err
	}
	return int64(last)*blockBytes + int64(used), err
}
