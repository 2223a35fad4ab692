package doctor

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/geotail/geotail/cdc"
	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/status"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sameDir(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// holdsLiveSegment reports whether a segment in dir is also in some node's commit log, which its
// hard links show. Those that we made ourselves do not count.
func holdsLiveSegment(dir, stateDir string) bool {
	// Ours are counted last, so that one made meanwhile does not pass for a node's.
	others := map[uint64]int{}
	eachSegment(dir, func(file *syscall.Stat_t) { others[file.Ino] = int(file.Nlink) - 1 })
	kept, _ := os.ReadDir(stateDir)
	for _, sub := range kept {
		eachSegment(filepath.Join(stateDir, sub.Name()), func(file *syscall.Stat_t) { others[file.Ino]-- })
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(others)), func(links int) bool { return links > 0 })
}

func eachSegment(dir string, visit func(*syscall.Stat_t)) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), "CommitLog-") && !strings.HasSuffix(entry.Name(), ".idx") {
			visit(info.Sys().(*syscall.Stat_t))
		}
	}
}

// nearestExisting returns dir, or the directory in which the daemon would create it.
func nearestExisting(dir string) string {
	for !exists(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	return dir
}

func checkStateDir(dir string) error {
	if err := unix.Faccessat(unix.AT_FDCWD, nearestExisting(dir)+"/.", unix.W_OK|unix.X_OK, unix.AT_EACCESS); err != nil {
		return fmt.Errorf("cannot write to state_dir %s (%w): as root, run `install -d -m 700 -o %d %[1]s`, or set state_dir", dir, err, os.Geteuid())
	}
	return nil
}

// CheckLinks tries what the daemon does with each segment. Comparing devices would miss two mounts of one file system.
func CheckLinks(cfg *config.Config) (f Findings) {
	const cost = ", so each segment is copied instead of linked, which writes the commit log a second time"
	if info, err := os.Stat(cfg.StateDir); err == nil {
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != 0 && os.Geteuid() == 0 {
			f.Add(CheckStateDir, status.Note, fmt.Sprintf("the directories were checked as root, but state_dir belongs to user %d: "+
				"run `sudo -u '#%[1]d' geotail doctor` to check that user's rights", owner), "")
		}
	}
	segment := cdc.SurveyRaw(cfg.CDCRaw).Newest
	if segment == "" || checkStateDir(cfg.StateDir) != nil {
		return f
	}
	link := filepath.Join(nearestExisting(cfg.StateDir), ".link-"+rand.Text())
	switch err := os.Link(segment, link); {
	case err == nil:
		f.AddError(CheckStateDir, status.Warning, os.Remove(link))
	case errors.Is(err, syscall.EXDEV):
		f.Add(CheckHardLinks, status.Warning, fmt.Sprintf("state_dir %s is on another file system or mount than cdc_raw%s", cfg.StateDir, cost),
			"move state_dir to the same one, such as "+filepath.Join(filepath.Dir(cfg.CDCRaw), "geotail"))
	case errors.Is(err, fs.ErrPermission):
		f.Add(CheckHardLinks, status.Warning, "this user may not make hard links to Cassandra's files"+cost, "run geotail as Cassandra's user")
	}
	return f
}
