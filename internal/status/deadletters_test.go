package status

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func key(id int) []byte { return fmt.Appendf(nil, `{"id": %d, "tag": "<"}`, id) }

func letter(view, cause string, id int) DeadLetter {
	return DeadLetter{Time: noon, View: view, Cause: cause, Key: key(id)}
}

func open(t testing.TB, dir string) *DeadLetters {
	t.Helper()
	letters, err := OpenDeadLetters(dir)
	require.NoError(t, err)
	return letters
}

func flushed(t *testing.T, letters *DeadLetters) DeadLetterList {
	t.Helper()
	require.NoError(t, letters.Flush())
	record, err := ReadDeadLetters(filepath.Dir(letters.path))
	require.NoError(t, err)
	return record
}

func TestRowIsListedOnceAcrossRestartsUntilResolved(t *testing.T) {
	dir := t.TempDir()
	letters := open(t, dir)
	assert.False(t, letters.Any("a"))
	assert.True(t, letters.Add(letter("a", "nan", 1)))
	assert.False(t, letters.Add(letter("a", "nan", 1)))
	assert.True(t, letters.Add(letter("b", "nan", 1)))
	require.Len(t, flushed(t, letters).Letters, 2)

	letters = open(t, dir)
	assert.False(t, letters.Add(letter("a", "out_of_range", 1)))
	letters.Resolve("b", key(2))
	assert.True(t, letters.Any("b"))
	letters.Resolve("b", key(1))
	assert.False(t, letters.Any("b"))
	assert.JSONEq(t, `{"time": "2026-03-01T12:00:00Z", "view": "a", "cause": "out_of_range", "key": {"id": 1, "tag": "<"}}`,
		text(t, flushed(t, letters).WriteJSONLines))

	letters.Resolve("a", key(1))
	assert.Equal(t, "No dead letters.\n", text(t, flushed(t, letters).WriteTable))
	assert.Zero(t, testing.AllocsPerRun(10, func() { letters.Resolve("a", nil) }))
}

func TestFloodKeepsOtherCausesAndViews(t *testing.T) {
	const flood = 50_000
	dir := t.TempDir()
	letters := open(t, dir)
	letters.Add(letter("a", "rare", -1))
	letters.Add(letter("b", "noisy", -1))
	for id := range flood {
		letters.Add(letter("a", "noisy", id))
	}
	require.NoError(t, letters.Flush())
	letters = open(t, dir)
	letters.Add(letter("a", "late", -2))

	record := flushed(t, letters)
	counts := map[string]int{}
	for _, l := range record.Letters {
		counts[l.View+" "+l.Cause]++
	}
	assert.Equal(t, map[string]int{"a rare": 1, "a late": 1, "a noisy": maxLettersPerView - 2, "b noisy": 1}, counts)
	assert.JSONEq(t, string(key(flood-maxLettersPerView+2)), string(record.Letters[2].Key), "the newest stay")
	assert.Contains(t, text(t, record.WriteTable), "a: 49,002 older entries")
}

func TestLongAndBorrowedKeys(t *testing.T) {
	dir := t.TempDir()
	letters := open(t, dir)
	long := func(end string) []byte { return []byte(`{"id":"` + strings.Repeat("é", 50_000) + end + `"}`) }
	borrowed := key(1)
	for _, k := range [][]byte{borrowed, long("a"), long("b")} {
		assert.True(t, letters.Add(DeadLetter{View: "a", Key: k, Detail: strings.Repeat("x", 1<<20)}))
	}
	clear(borrowed)
	require.NoError(t, letters.Flush())
	letters = open(t, dir)
	letters.Resolve("a", long("a"))
	record := flushed(t, letters)
	require.Len(t, record.Letters, 2)
	assert.JSONEq(t, string(key(1)), string(record.Letters[0].Key))
	assert.Less(t, len(text(t, record.WriteJSONLines)), 3*maxKeyBytes)
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	const controls = "\x1b\x7f\u009b\u202e\r\t\U000e0001"
	letters := open(t, t.TempDir())
	letters.Add(DeadLetter{View: "a", Cause: "c", Key: []byte("{\"id\":\"\u009b\x7f\"}"), Detail: "Zürich\n" + controls})
	record := flushed(t, letters)
	table, line := text(t, record.WriteTable), text(t, record.WriteJSONLines)
	assert.False(t, strings.ContainsAny(table+line, controls))
	assert.Contains(t, table, `Zürich\n\x1b`)
	var back DeadLetter
	require.NoError(t, json.Unmarshal([]byte(line), &back))
	assert.Equal(t, "Zürich\n"+controls, back.Detail)
}

func TestDamagedRecordIsSetAsideAndShown(t *testing.T) {
	dir := t.TempDir()
	path, leftover := filepath.Join(dir, lettersFile), filepath.Join(dir, "."+lettersFile+"123")
	require.NoError(t, os.WriteFile(path, []byte(`{"version": 1, "let`), 0o600))
	require.NoError(t, os.WriteFile(leftover, nil, 0o600))
	_, err := ReadDeadLetters(dir)
	require.ErrorIs(t, err, errDamaged)
	assert.Contains(t, text(t, flushed(t, open(t, dir)).WriteTable), path+damagedSuffix)
	assert.NoFileExists(t, leftover)

	require.NoError(t, os.WriteFile(path, []byte(`{"version": 9}`), 0o600))
	_, err = OpenDeadLetters(dir)
	assert.ErrorContains(t, err, "format version 9")
	_, err = ReadDeadLetters(filepath.Join(dir, "absent"))
	assert.ErrorIs(t, err, ErrNoReport)
}

func TestFailedFlushIsMadeUpByTheNext(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	letters := open(t, dir)
	letters.Add(letter("a", "nan", 1))
	require.NoError(t, os.Remove(dir))
	require.Error(t, letters.Flush())
	require.NoError(t, os.Mkdir(dir, 0o700))
	assert.Len(t, flushed(t, letters).Letters, 1)
}

func TestViewsShareTheRecord(t *testing.T) {
	letters := open(t, t.TempDir())
	var views sync.WaitGroup
	for _, view := range []string{"a", "b", "c"} {
		views.Go(func() {
			for id := range 5 {
				letters.Add(letter(view, "nan", id))
				letters.Resolve(view, key(id-2))
				assert.NoError(t, letters.Flush())
			}
		})
	}
	views.Wait()
	assert.Len(t, flushed(t, letters).Letters, 6)
}

func BenchmarkAddInAFlood(b *testing.B) {
	letters := open(b, b.TempDir())
	for id := 0; b.Loop(); id++ {
		letters.Add(letter("a", "nan", id))
	}
}
