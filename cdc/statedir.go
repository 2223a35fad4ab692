package cdc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// formatVersion covers the names under segments/ and the content of the cursor and catalog files.
const formatVersion = 1

const (
	cursorSuffix = ".cursor"
	markPrefix   = "mark-v"
	markFormat   = markPrefix + "%d.floor-%d.finished-%d.indexed-%d"
)

var (
	escapeName   = strings.NewReplacer("%", "%25", "/", "%2F")
	unescapeName = strings.NewReplacer("%25", "%", "%2F", "/")
)

// stateDir names this package's files in state_dir.
type stateDir string

func (d stateDir) lockFile() string { return filepath.Join(string(d), "lock") }
func (d stateDir) segments() string { return filepath.Join(string(d), "segments") }
func (d stateDir) setAside() string { return filepath.Join(string(d), "set-aside") }
func (d stateDir) cursors() string  { return filepath.Join(string(d), "cursors") }
func (d stateDir) catalogs() string { return filepath.Join(string(d), "catalog") }

func (d stateDir) cursorFile(name string) string {
	return filepath.Join(d.cursors(), escapeName.Replace(name)+cursorSuffix)
}

// create makes directories that only this user can enter: a hard link has the mode that Cassandra gave the file.
func (d stateDir) create() error {
	for _, dir := range []string{d.segments(), d.setAside(), d.cursors(), d.catalogs()} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return fmt.Errorf("make state_dir: %w: create %s for the user that runs geotail, or set state_dir", err, d)
		}
	}
	return syncDir(string(d))
}

// mark is the store's own state. It is the name of an empty file, so that it can change on a full disk.
type mark struct {
	// floor is the id up to which segments are gone. A cursor saved at or below it has lost data.
	floor int64
	// finished is the id up to which segments need not stay in cdc_raw.
	finished int64
	// indexed is the id of the newest segment that had an index, and so CDC data.
	indexed int64
}

func (m mark) name() string {
	return fmt.Sprintf(markFormat, formatVersion, m.floor, m.finished, m.indexed)
}

func parseMark(name string) (m mark, err error) {
	var version int
	if _, err := fmt.Sscanf(name, markFormat, &version, &m.floor, &m.finished, &m.indexed); err != nil || version != formatVersion {
		return mark{}, fmt.Errorf("segments/%s: %w", name, errOtherVersion)
	}
	return m, nil
}

// moveMark also makes the directory's other changes durable.
func (d stateDir) moveMark(from, to mark) error {
	path := filepath.Join(d.segments(), to.name())
	err := os.Rename(filepath.Join(d.segments(), from.name()), path)
	if errors.Is(err, os.ErrNotExist) {
		err = os.WriteFile(path, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return syncDir(d.segments())
}

var (
	errOtherVersion = errors.New("another release of geotail wrote it: run that release, or use an empty state_dir")
	errDamagedFile  = errors.New("its checksum does not match")
)

// writeRecord replaces a file, atomically and durably, with "CRC VERSION JSON". The CRC covers the other two.
func writeRecord(path string, record any) error {
	content, err := json.Marshal(record)
	if err != nil {
		return err
	}
	body := fmt.Appendf(nil, "%d %s\n", formatVersion, content)
	dir := filepath.Dir(path)
	if err := renameio.WriteFile(path, append(checksum(body), body...), 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	return syncDir(dir)
}

func readRecord(path string, record any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	_, body, _ := bytes.Cut(data, []byte(" "))
	if !bytes.HasPrefix(data, checksum(body)) {
		return fmt.Errorf("%s: %w", path, errDamagedFile)
	}
	content, current := bytes.CutPrefix(body, fmt.Appendf(nil, "%d ", formatVersion))
	if !current {
		return fmt.Errorf("%s: %w", path, errOtherVersion)
	}
	if err := json.Unmarshal(content, record); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func checksum(body []byte) []byte { return fmt.Appendf(nil, "%08x ", crc32.ChecksumIEEE(body)) }

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// removeExcept empties a directory of ours of all but the files that keep accepts.
func removeExcept(dir string, keep func(path string) bool) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); !entry.IsDir() && !keep(path) {
			err = errors.Join(err, removeFile(path))
		}
	}
	return err
}

// removeFile does not mind a file that is gone already.
func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// cursorNames lists the saved cursors.
func (d stateDir) cursorNames() ([]string, error) {
	entries, err := os.ReadDir(d.cursors())
	var names []string
	for _, entry := range entries {
		if escaped, isCursor := strings.CutSuffix(entry.Name(), cursorSuffix); isCursor {
			names = append(names, unescapeName.Replace(escaped))
		}
	}
	return names, err
}
