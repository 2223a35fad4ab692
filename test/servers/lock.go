package servers

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

var machine machineLock

// machineLock is a flock shared by the Sets of this process.
type machineLock struct {
	mu      sync.Mutex
	file    *os.File
	holders int
}

func (l *machineLock) acquire() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders == 0 {
		file, err := lockFile(filepath.Join(os.TempDir(), "geotail-servers.lock"))
		if err != nil {
			return err
		}
		l.file = file
		removeAbandonedSets()
	}
	l.holders++
	return nil
}

func (l *machineLock) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders--; l.holders == 0 {
		_ = l.file.Close()
	}
}

// removeAbandonedSets clears up after killed processes: no Set is open when the
// lock has just been taken. Another user's files stay until that user's next run.
func removeAbandonedSets() {
	dirs, _ := filepath.Glob(filepath.Join(os.TempDir(), setDirPattern))
	for _, dir := range dirs {
		_ = os.RemoveAll(dir)
	}
}

// lockFile waits for an exclusive lock on path, which lasts until the file is closed.
func lockFile(path string) (*os.File, error) {
	// In a sticky directory, Linux refuses O_CREAT on a file that another user owns.
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o644)
	switch {
	case err == nil:
		err = file.Chmod(0o644) // whatever the umask
	case errors.Is(err, fs.ErrExist):
		file, err = os.Open(path)
	}
	if err != nil {
		return nil, fmt.Errorf("open the lock: %w", err)
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		progress("waiting for the holder of %s", path)
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return file, nil
}

// progress explains a long wait.
func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "servers: "+format+"\n", args...)
}
