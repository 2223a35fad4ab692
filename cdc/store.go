// Package cdc follows Cassandra's cdc_raw directory, keeps its segments in a state directory
// and serves them to named cursors, each at its own pace. It uses no network.
//
// A Store runs two loops. The poller only reads: it finds segments, follows their sync markers and
// decides when they are finished. The keeper does all that can be slow: it links or copies segments,
// frees cdc_raw, removes what every cursor has passed and holds the budget.
// docs/commit-log.md describes the rules and the files.
package cdc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"github.com/geotail/geotail/cdc/commitlog"
)

// Options configure a Store.
type Options struct {
	// RawDir is Cassandra's cdc_raw_directory. It need not exist yet.
	RawDir string
	// StateDir is created if it is missing.
	StateDir string
	// Budget bounds the bytes of the kept segments. Zero derives it from the volume's size and free space.
	Budget int64
	// Cursors names all the cursors. Saved ones that it leaves out are dropped.
	Cursors []string
	// Logger may be nil.
	Logger *zap.Logger
}

// Store holds the segments that some cursor has yet to pass. Its methods are safe for concurrent use.
type Store struct {
	rawDir  string
	dir     stateDir
	budget  int64
	log     *zap.Logger
	lock    *flock.Flock
	cursors []*progress
	// chores wakes the keeper.
	chores chan struct{}
	// floor is the id up to which all segments have been let go. It is written under mu.
	floor atomic.Int64

	mu sync.Mutex
	// segments is ordered by id. The finished ones come first.
	segments []*segment
	// finished is the id of the newest segment that was ever finished.
	finished int64
	// entered is the id of the newest segment that any cursor has begun to read.
	entered int64
	// changed is closed and replaced whenever there may be more to read.
	changed  chan struct{}
	raw      rawState
	aside    []asideFile
	problems [problemKinds]string
	// nearBudget is set from the first warning until the store has shrunk well below it.
	nearBudget bool

	// Only Open and the keeper use the rest. mark is what the state directory says,
	// and unsynced that segments/ has changed since it was last synced.
	mark     mark
	unsynced bool
}

// Open takes the state directory's lock, loads the cursors and looks at cdc_raw once.
// Trouble with cdc_raw is no error here, since Cassandra may start later: see Stats.Problem.
func Open(options Options) (*Store, error) {
	s := newStore(options)
	if err := checkApart(options.RawDir, options.StateDir); err != nil {
		return nil, err
	}
	if err := s.dir.create(); err != nil {
		return nil, err
	}
	s.lock = flock.New(s.dir.lockFile(), flock.SetPermissions(0o600))
	switch locked, err := s.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock state_dir %s: %w: it must belong to the user that runs geotail", s.dir, err)
	case !locked:
		return nil, fmt.Errorf("another geotail is using state_dir %s: stop it, or give this one its own state_dir", s.dir)
	}
	if err := s.start(options.Cursors); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func newStore(options Options) *Store {
	s := &Store{
		rawDir: options.RawDir, dir: stateDir(options.StateDir), budget: options.Budget, log: options.Logger,
		chores: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	s.raw.presumed = map[int64]int64{}
	if s.log == nil {
		s.log = zap.NewNop()
	}
	return s
}

func (s *Store) start(names []string) error {
	if err := s.load(names); err != nil {
		return err
	}
	s.End()
	if s.raw.foreign {
		if err := s.startOver(); err != nil {
			return err
		}
	}
	if s.budget <= 0 {
		s.budget = s.defaultBudget()
	}
	// A full disk must not keep the daemon from freeing cdc_raw. The keeper tries again, and reports.
	_ = s.flushCursors()
	return s.removeStrays()
}

// Close releases the lock and the files. Call it after Run has returned.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeSegments()
	return s.lock.Close()
}

func (s *Store) closeSegments() {
	for _, seg := range s.segments {
		seg.letGo()
	}
	s.segments = nil
}

// Run follows cdc_raw until ctx ends, and then returns nil. Faults do not stop it: it shows
// them in Stats.Problem and keeps trying.
func (s *Store) Run(ctx context.Context) error {
	var keeper sync.WaitGroup
	keeper.Go(func() { s.runKeeper(ctx) })
	s.runPoller(ctx)
	keeper.Wait()
	// A last round, so that a short run also leaves cdc_raw free and the store trimmed.
	s.keepHouse()
	return nil
}

// End looks at cdc_raw now and returns the end of what is readable. While Run is running,
// a cursor that keeps reading comes to a Position that is not before it.
func (s *Store) End() commitlog.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scan()
	return s.end()
}

func (s *Store) end() commitlog.Position {
	for i := len(s.segments) - 1; i >= 0; i-- {
		if seg := s.segments[i]; seg.end > 0 {
			return commitlog.Position{Segment: seg.id, Offset: seg.end}
		}
	}
	return commitlog.Position{}
}

// knownEnd is End without the look at cdc_raw.
func (s *Store) knownEnd() commitlog.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end()
}

func (s *Store) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Store) wakeKeeper() {
	select {
	case s.chores <- struct{}{}:
	default:
	}
}

// checkApart refuses a state directory inside cdc_raw, where Cassandra would count it against cdc_total_space.
func checkApart(rawDir, stateDir string) error {
	raw, err := os.Stat(rawDir)
	if err != nil {
		return nil //nolint:nilerr // the scan reports this, and nothing lies inside a missing directory
	}
	dir, err := filepath.Abs(stateDir)
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(raw, info) {
			return fmt.Errorf("state_dir %s lies within cdc_raw %s: choose a directory outside it", stateDir, rawDir)
		}
	}
	return err
}
