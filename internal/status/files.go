package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

var errVersion = errors.New("another release of geotail wrote it")

func parseVersioned[T any](data []byte, version int) (T, error) {
	var parsed T
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return parsed, err
	}
	if head.Version != version {
		return parsed, fmt.Errorf("it has format version %d, not %d: %w", head.Version, version, errVersion)
	}
	err := json.Unmarshal(data, &parsed)
	return parsed, err
}

// replaceFile writes a file that only this user can read. A crash leaves the old content or the new.
func replaceFile(path string, data []byte) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir.Name())); err != nil {
		return err
	}
	return dir.Sync()
}

// prepareFile makes the file's directory, and removes what a killed replaceFile left there.
func prepareFile(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "."+filepath.Base(path)) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// readFile is os.ReadFile, with the fix for the usual failure.
func readFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: run this command as the daemon's user", err)
	}
	return data, err
}
