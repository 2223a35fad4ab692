package status

import (
	"bytes"
	"container/list"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	maxLettersPerView = 1000
	maxKeyBytes       = 2048
)

// DeadLetter is a source row that a view cannot hold.
type DeadLetter struct {
	// Time is when the row was last set aside.
	Time time.Time `json:"time"`
	View string    `json:"view"`
	// Cause is one of a few fixed words.
	Cause string `json:"cause"`
	// Key is the row's primary key as a JSON object. The same row must always give the same bytes.
	Key    json.RawMessage `json:"key"`
	Detail string          `json:"detail,omitempty"`
}

// DeadLetters is the daemon's record of dead letters. It lists each row once, and up to 1,000 for a
// view; past that, the cause with the most rows gives up its oldest. It is safe for concurrent use.
type DeadLetters struct {
	path string
	// views is replaced, never changed, so that Any takes no lock.
	views atomic.Pointer[map[string]*viewLetters]

	flushing sync.Mutex // keeps an older snapshot from overwriting a newer
	mu       sync.Mutex
	dirty    bool
	arrivals uint64
}

type viewLetters struct {
	listed  atomic.Int64
	byKey   map[uint64]*list.Element
	byCause map[string]*list.List // of *storedLetter, oldest first
	dropped int64
}

// OpenDeadLetters continues the record in stateDir. A damaged record is moved aside, where
// ReadDeadLetters points to it, so that it cannot keep the daemon from starting.
func OpenDeadLetters(stateDir string) (*DeadLetters, error) {
	d := &DeadLetters{path: filepath.Join(stateDir, lettersFile)}
	d.views.Store(&map[string]*viewLetters{})
	if err := prepareFile(d.path); err != nil {
		return nil, fmt.Errorf("open the dead letters: %w", err)
	}
	stored, err := readLetters(d.path)
	if errors.Is(err, errDamaged) {
		stored, err = storedLetters{}, os.Rename(d.path, d.path+damagedSuffix)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for view, dropped := range stored.Dropped {
		d.view(view).dropped = dropped
	}
	for _, letter := range stored.Letters {
		d.insert(&letter)
	}
	return d, nil
}

// Add lists a row, in place of any earlier entry for it, and reports whether it is new to the list.
// It copies the key, touches no file, and takes the present time if the letter has none.
func (d *DeadLetters) Add(letter DeadLetter) bool {
	stored := &storedLetter{DeadLetter: letter, KeyHash: xxhash.Sum64(letter.Key)}
	stored.Key = bytes.Clone(letter.Key[:min(len(letter.Key), maxKeyBytes)])
	stored.Detail = clip(letter.Detail, maxTextBytes)
	if letter.Time.IsZero() {
		stored.Time = time.Now()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dirty = true
	return d.insert(stored)
}

// Any reports whether the view has rows listed. It is cheap enough to ask before building each key for Resolve.
func (d *DeadLetters) Any(view string) bool {
	letters := (*d.views.Load())[view]
	return letters != nil && letters.listed.Load() > 0
}

// Resolve takes a row off the list, once it has been corrected and delivered, or deleted.
func (d *DeadLetters) Resolve(view string, key []byte) {
	if !d.Any(view) {
		return
	}
	hash := xxhash.Sum64(key)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.view(view).remove(hash) {
		d.dirty = true
	}
}

// Flush makes the record durable, and costs nothing if it has not changed. Call it before saving a
// cursor past the rows added.
func (d *DeadLetters) Flush() error {
	d.flushing.Lock()
	defer d.flushing.Unlock()
	stored, changed := d.takeChanges()
	if !changed {
		return nil
	}
	if err := writeLetters(d.path, stored); err != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.dirty = true
		return fmt.Errorf("save the dead letters: %w", err)
	}
	return nil
}

func (d *DeadLetters) takeChanges() (stored storedLetters, changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.dirty {
		return stored, false
	}
	d.dirty = false
	stored.Dropped = map[string]int64{}
	for view, letters := range *d.views.Load() {
		if letters.dropped > 0 {
			stored.Dropped[view] = letters.dropped
		}
		for _, element := range letters.byKey {
			stored.Letters = append(stored.Letters, *element.Value.(*storedLetter))
		}
	}
	return stored, true
}

func (d *DeadLetters) view(name string) *viewLetters {
	views := *d.views.Load()
	if views[name] == nil {
		grown := maps.Clone(views)
		grown[name] = &viewLetters{byKey: map[uint64]*list.Element{}, byCause: map[string]*list.List{}}
		d.views.Store(&grown)
		return grown[name]
	}
	return views[name]
}

func (d *DeadLetters) insert(letter *storedLetter) (isNew bool) {
	d.arrivals++
	letter.arrival = d.arrivals
	v := d.view(letter.View)
	v.listed.Add(1) // before the removal, so that Any never sees a replayed row as absent
	isNew = !v.remove(letter.KeyHash)
	if len(v.byKey) >= maxLettersPerView {
		v.dropOne()
	}
	if v.byCause[letter.Cause] == nil {
		v.byCause[letter.Cause] = list.New()
	}
	v.byKey[letter.KeyHash] = v.byCause[letter.Cause].PushBack(letter)
	return isNew
}

func (v *viewLetters) dropOne() {
	var longest *list.List
	for _, letters := range v.byCause {
		if longest == nil || letters.Len() > longest.Len() {
			longest = letters
		}
	}
	v.remove(longest.Front().Value.(*storedLetter).KeyHash)
	v.dropped++
}

func (v *viewLetters) remove(keyHash uint64) bool {
	element := v.byKey[keyHash]
	if element == nil {
		return false
	}
	cause := element.Value.(*storedLetter).Cause
	v.byCause[cause].Remove(element)
	if v.byCause[cause].Len() == 0 {
		delete(v.byCause, cause)
	}
	delete(v.byKey, keyHash)
	v.listed.Add(-1)
	return true
}
