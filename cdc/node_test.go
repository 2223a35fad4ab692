package cdc

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
)

const (
	firstID     = 1_700_000_000_000
	segmentSize = 16 << 10
	patience    = 30 * time.Second
)

var (
	watched   = newTable(1, "watched")
	unwatched = newTable(2, "unwatched")
)

func newTable(id int, name string) *schema.Table {
	table := must(schema.NewTable(schema.TableID{0xc5, 0x1d, 14: byte(id >> 8), 15: byte(id)}, "app", name, []schema.Column{
		{Name: "k", Type: schema.MustParseType("int"), Role: schema.PartitionKey},
		{Name: "v", Type: schema.MustParseType("text"), Role: schema.Regular},
	}))
	table.CDC = name == "watched"
	return table
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// update is the part of a mutation that sets a text column of one row to "hi".
func update(table *schema.Table, key int, column string) []byte {
	return slices.Concat(table.ID[:], []byte{4}, words(key), []byte{0x10, 0, 0, 0, 1, byte(len(column))}, []byte(column),
		[]byte{1, 0x24, 0, 0x08, 2, 'h', 'i', 1})
}

func mutation(updates ...[]byte) []byte {
	return append([]byte{byte(len(updates))}, slices.Concat(updates...)...)
}

func words(values ...int) (b []byte) {
	for _, v := range values {
		b = binary.BigEndian.AppendUint32(b, uint32(v))
	}
	return b
}

func crc(parts ...[]byte) []byte { return words(int(crc32.ChecksumIEEE(slices.Concat(parts...)))) }

// logFile writes a segment step by step as Cassandra does, so that a test can stop between any two steps.
type logFile struct {
	id   int64
	stem string // with the directory
	file *os.File
	// next is the offset of the next marker.
	next int
}

func (f *logFile) put(offset int, b []byte) { must(f.file.WriteAt(b, int64(offset))) }
func (f *logFile) idWords() []byte          { return words(int(f.id), int(f.id>>32)) }

func (f *logFile) header(version int, parameters string) *logFile {
	head := slices.Concat(words(version, int(f.id>>32), int(f.id)), []byte{0, byte(len(parameters))}, []byte(parameters),
		crc(words(version), f.idWords(), words(len(parameters)), []byte(parameters)))
	f.put(0, head)
	f.next = len(head)
	return f
}

// section writes the entries first and their marker last.
func (f *logFile) section(mutations ...[]byte) *logFile {
	var body []byte
	for _, m := range mutations {
		body = append(body, slices.Concat(words(len(m)), crc(words(len(m))), m, crc(words(len(m)), m))...)
	}
	marker := f.next
	f.next += 8 + len(body)
	f.put(marker+8, body)
	f.put(marker, slices.Concat(words(f.next), crc(f.idWords(), words(marker))))
	return f
}

// rows writes one section with a row of the watched table for each key.
func (f *logFile) rows(keys ...int) *logFile {
	var mutations [][]byte
	for _, key := range keys {
		mutations = append(mutations, mutation(update(watched, key, "v")))
	}
	return f.section(mutations...)
}

func (f *logFile) noise() *logFile { return f.section(mutation(update(unwatched, 0, "v"))) }

func (f *logFile) index(content string) *logFile {
	must(0, os.WriteFile(f.stem+indexSuffix, []byte(content), 0o600))
	return f
}

func (f *logFile) flush() *logFile    { return f.index(fmt.Sprint(f.next)) }
func (f *logFile) complete() *logFile { return f.section().index(fmt.Sprint(f.next, "\nCOMPLETED")) }

func (f *logFile) unlink() {
	must(0, errors.Join(removeFile(f.stem+".log"), removeFile(f.stem+indexSuffix)))
}

// bench is a cdc_raw directory and a store on it. Unless a test calls run, it turns the store's loops by hand.
type bench struct {
	testing.TB
	options  Options
	store    *Store
	catalogs *Catalogs
	cursors  map[string]*Cursor
	size     int64

	// What the cluster answers when asked for its schema, and how often it was asked.
	tables  []*schema.Table
	loadErr error
	loads   int
}

func newBench(t testing.TB, cursors ...string) *bench {
	dir := t.TempDir()
	b := &bench{
		TB: t, tables: []*schema.Table{watched, unwatched}, size: segmentSize,
		options: Options{RawDir: filepath.Join(dir, usualRawDir), StateDir: filepath.Join(dir, "state"), Cursors: append(cursors, "a")},
	}
	require.NoError(t, os.Mkdir(b.options.RawDir, 0o700))
	return b
}

// onOtherVolume moves the state to where segments cannot be linked.
func (b *bench) onOtherVolume() *bench {
	dir := must(os.MkdirTemp("/dev/shm", "geotail-test-"))
	b.Cleanup(func() { require.NoError(b, os.RemoveAll(dir)) })
	b.options.StateDir = dir
	return b
}

// inBothModes runs a test with linked segments and with copied ones.
func inBothModes(t *testing.T, test func(*testing.T, *bench), cursors ...string) {
	t.Run("linked", func(t *testing.T) { test(t, newBench(t, cursors...)) })
	t.Run("copied", func(t *testing.T) { test(t, newBench(t, cursors...).onOtherVolume()) })
}

// segment makes the nth segment, with only its header.
func (b *bench) segment(n int64) *logFile {
	f := &logFile{id: firstID + n, stem: filepath.Join(b.options.RawDir, fmt.Sprint("CommitLog-7-", firstID+n))}
	f.file = must(os.Create(f.stem + ".new"))
	b.Cleanup(func() { _ = f.file.Close() })
	require.NoError(b, f.file.Truncate(b.size))
	f.header(7, "{}")
	require.NoError(b, os.Rename(f.stem+".new", f.stem+".log"))
	return f
}

// completed makes finished segments, each with one row whose key is its number.
func (b *bench) completed(from, to int) {
	for n := from; n <= to; n++ {
		require.NoError(b, b.segment(int64(n)).rows(n).complete().file.Close())
	}
}

// open starts the store, after ending any earlier one as a kill would.
func (b *bench) open() *bench {
	b.close()
	var err error
	b.store, err = Open(b.options)
	require.NoError(b, err)
	b.Cleanup(b.close)
	b.catalogs, err = OpenCatalogs(b.options.StateDir, func(context.Context) (*schema.Catalog, error) {
		b.loads++
		return schema.NewCatalog(b.tables...), b.loadErr
	})
	require.NoError(b, err)
	b.cursors = map[string]*Cursor{}
	for _, name := range b.options.Cursors {
		b.cursors[name] = b.store.Cursor(name, b.catalogs, func(t *schema.Table) bool { return t.Name == watched.Name })
	}
	return b
}

func (b *bench) close() {
	if b.store != nil {
		for _, cursor := range b.cursors {
			cursor.Close()
		}
		require.NoError(b, b.store.Close())
		b.store = nil
	}
}

func (b *bench) run() (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = b.store.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	b.Cleanup(stop)
	return stop
}

func (b *bench) turn() {
	b.store.End()
	b.store.keepHouse()
}

// outwait ends the grace of every overtaken segment.
func (b *bench) outwait() {
	b.store.End()
	for _, seg := range b.store.unfinished() {
		if !seg.overtaken.IsZero() {
			seg.overtaken = seg.overtaken.Add(-indexedGrace)
		}
	}
}

func keyOf(change *commitlog.Change) int { return int(binary.BigEndian.Uint32(change.PartitionKey[0])) }

// drain returns the keys that a cursor can read now.
func (b *bench) drain(cursor *Cursor) (keys []int) {
	for {
		err := cursor.Next(b.Context(), func(change *commitlog.Change) error {
			keys = append(keys, keyOf(change))
			return nil
		})
		if errors.Is(err, commitlog.ErrCaughtUp) {
			return keys
		}
		require.NoError(b, err)
	}
}

// expect has a cursor read exactly these keys and save.
func (b *bench) expect(name string, keys ...int) {
	b.Helper()
	b.turn()
	cursor := b.cursors[name]
	require.Equal(b, keys, b.drain(cursor))
	require.NoError(b, cursor.Save(cursor.Position(), nil))
	b.turn()
}

func (b *bench) expectGaps(name string, causes ...string) []Gap {
	b.Helper()
	var got []string
	gaps := b.cursors[name].Gaps()
	for _, gap := range gaps {
		got = append(got, gap.Cause)
	}
	require.Equal(b, causes, got, "%v", gaps)
	return gaps
}

// expectRaw checks which segments have any file in cdc_raw.
func (b *bench) expectRaw(numbers ...int64) {
	b.Helper()
	var got []int64
	for _, entry := range must(listRaw(b.options.RawDir)) {
		got = append(got, entry.id-firstID)
	}
	require.Equal(b, numbers, got)
}

// kept returns the files of the finished segments in the store.
func (b *bench) kept() []string {
	return must(filepath.Glob(filepath.Join(b.options.StateDir, "segments", "*.end-*")))
}

func span(from, to int) (keys []int) {
	for key := from; key <= to; key++ {
		keys = append(keys, key)
	}
	return keys
}
