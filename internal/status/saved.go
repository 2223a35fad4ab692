package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"github.com/gofrs/flock"
)

const (
	reportFile = "status.json"
	// The daemon holds this lock while it lives, which tells a reader the truth even after kill -9.
	liveFile = "status.lock"
)

// ErrNoReport means that no daemon has run with this state directory.
var ErrNoReport = errors.New("no daemon has run here yet")

// KeepSaved saves the board's report in stateDir now, at each interval in which it has changed, and once more when ctx ends;
// then it returns. It passes failures to onError and goes on: a full disk must not stop delivery.
func (b *Board) KeepSaved(ctx context.Context, stateDir string, interval time.Duration, onError func(error)) {
	live := flock.New(filepath.Join(stateDir, liveFile))
	defer live.Close()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var saved Report
	for {
		last, report := ctx.Err() != nil, b.Report()
		if !report.repeats(saved) {
			if err := save(report, filepath.Join(stateDir, reportFile), live); err != nil {
				onError(fmt.Errorf("save the status report: %w", err))
			} else {
				saved = report
			}
		}
		if last {
			return
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// repeats reports whether a recent report said the same.
func (r Report) repeats(earlier Report) bool {
	const recent = 5 * time.Second
	age := r.Time.Sub(earlier.Time)
	r.Time = earlier.Time
	return age < recent && reflect.DeepEqual(r, earlier)
}

func save(report Report, path string, live *flock.Flock) error {
	if !live.Locked() {
		if err := prepareFile(path); err != nil {
			return err
		}
		// Readers hold the lock for an instant, so a short wait is enough.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if _, err := live.TryLockContext(ctx, 5*time.Millisecond); err != nil {
			return fmt.Errorf("lock %s: %w", live.Path(), err)
		}
	}
	data, err := json.Marshal(report)
	if err != nil {
		return err
	}
	// No fsync: it would hit the node's disk at every save, for a file that the next start replaces.
	pending := filepath.Join(filepath.Dir(path), "."+reportFile)
	if err := os.WriteFile(pending, data, 0o600); err != nil {
		return err
	}
	return os.Rename(pending, path)
}

// LoadReport returns the report that KeepSaved last wrote. If that daemon is gone, its State is Stopped.
func LoadReport(stateDir string) (Report, error) {
	path := filepath.Join(stateDir, reportFile)
	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Report{}, fmt.Errorf("%s: %w: start one with `geotail run`, or check state_dir", stateDir, ErrNoReport)
	}
	if err != nil {
		return Report{}, err
	}
	report, err := ParseReport(data)
	if err != nil {
		return Report{}, fmt.Errorf("read %s, which the daemon replaces when it next runs: %w", path, err)
	}
	// Read-only, so that a reader running as root leaves no file that the daemon cannot open.
	live := flock.New(filepath.Join(stateDir, liveFile), flock.SetFlag(os.O_RDONLY))
	defer live.Close()
	free, err := live.TryRLock()
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return Report{}, fmt.Errorf("check whether the daemon is running: %w", err)
	case (free || err != nil) && report.State != Stopped:
		report.State, report.Cause = Stopped, ""
	}
	return report, nil
}
