package status

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
)

const (
	lettersFile    = "dead-letters.json"
	lettersVersion = 1
	damagedSuffix  = ".damaged"
)

var errDamaged = errors.New("the file is damaged")

type storedLetters struct {
	Version int              `json:"version"`
	Dropped map[string]int64 `json:"dropped"`
	Letters []storedLetter   `json:"letters"` // oldest first
}

type storedLetter struct {
	DeadLetter
	// KeyHash identifies the row. Key cannot: it may be cut short, and JSON may respell it.
	KeyHash uint64 `json:"key_hash,string"`

	arrival uint64
}

func writeLetters(path string, stored storedLetters) error {
	stored.Version = lettersVersion
	slices.SortFunc(stored.Letters, func(a, b storedLetter) int { return cmp.Compare(a.arrival, b.arrival) })
	for i := range stored.Letters {
		letter := &stored.Letters[i]
		letter.Time = letter.Time.UTC()
		if !json.Valid(letter.Key) {
			// What is left of a long key is no longer JSON. A map of strings always marshals.
			letter.Key, _ = json.Marshal(map[string]string{"key_starts_with": string(letter.Key)})
		}
	}
	data, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return replaceFile(path, data)
}

func readLetters(path string) (storedLetters, error) {
	data, err := readFile(path)
	if err != nil {
		return storedLetters{}, err
	}
	stored, err := parseVersioned[storedLetters](data, lettersVersion)
	switch {
	case errors.Is(err, errVersion):
		return stored, fmt.Errorf("read %s: %w; use that release, or remove the file", path, err)
	case err != nil:
		return stored, fmt.Errorf("read %s: %w (%w); the daemon starts a new one when it next runs", path, errDamaged, err)
	}
	return stored, nil
}

// DeadLetterList is the record as it was last flushed.
type DeadLetterList struct {
	// Letters are in the order in which they were set aside.
	Letters []DeadLetter
	// Dropped counts, by view, the entries that made room for newer ones.
	Dropped map[string]int64
	// DamagedFile is the path of an earlier record that could not be read, if there is one.
	DamagedFile string
}

// ReadDeadLetters reads the record in stateDir, whether or not a daemon is running.
func ReadDeadLetters(stateDir string) (DeadLetterList, error) {
	// A wrong state_dir must not read as a clean record.
	if _, err := os.Stat(stateDir); errors.Is(err, fs.ErrNotExist) {
		return DeadLetterList{}, fmt.Errorf("%s: %w: check state_dir", stateDir, ErrNoReport)
	}
	path := filepath.Join(stateDir, lettersFile)
	stored, err := readLetters(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return DeadLetterList{}, err
	}
	record := DeadLetterList{Dropped: stored.Dropped}
	for _, letter := range stored.Letters {
		record.Letters = append(record.Letters, letter.DeadLetter)
	}
	if _, err := os.Stat(path + damagedSuffix); err == nil {
		record.DamagedFile = path + damagedSuffix
	}
	return record, nil
}

// Omissions says, a line each, what the list leaves out. WriteTable prints them; WriteJSONLines does not.
func (l DeadLetterList) Omissions() []string {
	var lines []string
	for _, view := range slices.Sorted(maps.Keys(l.Dropped)) {
		lines = append(lines, fmt.Sprintf("%s: %s older entries made room for newer ones; their rows are still in the source",
			Printable(view), humanize.Comma(l.Dropped[view])))
	}
	if l.DamagedFile != "" {
		lines = append(lines, "an earlier record was damaged, and is kept as "+Printable(l.DamagedFile))
	}
	return lines
}

// WriteTable writes the list for people.
func (l DeadLetterList) WriteTable(w io.Writer) error {
	var p page
	rows := [][]string{{"TIME", "VIEW", "CAUSE", "KEY", "DETAIL"}}
	for _, letter := range l.Letters {
		rows = append(rows, []string{formatTime(letter.Time), letter.View, letter.Cause, string(letter.Key), letter.Detail})
	}
	if len(l.Letters) == 0 {
		p.linef("No dead letters.")
	} else {
		p.table(rows)
	}
	p.paragraph(l.Omissions())
	return p.send(w)
}

// WriteJSONLines writes one object for each letter.
func (l DeadLetterList) WriteJSONLines(w io.Writer) error {
	for _, letter := range l.Letters {
		if err := writeJSONLine(w, letter); err != nil {
			return err
		}
	}
	return nil
}
