package commitlog

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/schema"
)

// fixture is a segment that a real server wrote; `make fixtures` writes them again.
// That their changes agree with the server's SELECT is checked in test/decoder.
type fixture struct {
	name       string
	segment    int64
	data       []byte
	compressed bool
	markers    []int // the file offset of each, and of the end
	entries    []Entry
	catalog    *schema.Catalog
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readSegment(dir string) (data []byte, segment int64) {
	path := must(filepath.Glob(filepath.Join(dir, "*.log")))[0]
	_, segment, _ = ParseFileName(filepath.Base(path))
	return must(os.ReadFile(path)), segment
}

func loadFixtures(t testing.TB) (fixtures []fixture) {
	for _, path := range must(filepath.Glob("testdata/*/catalog.json.gz")) {
		f := fixture{name: filepath.Base(filepath.Dir(path)), catalog: new(schema.Catalog)}
		f.data, f.segment = readSegment(filepath.Dir(path))
		require.NoError(t, json.NewDecoder(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(path)))))).Decode(f.catalog))
		parameters := int(binary.BigEndian.Uint16(f.data[12:]))
		f.compressed = parameters > len("{}")
		for at := headerFixedSize + parameters + 4; at < len(f.data); at = int(binary.BigEndian.Uint32(f.data[at:])) {
			f.markers = append(f.markers, at)
		}
		f.markers = append(f.markers, len(f.data))
		var damage []*CorruptError
		f.entries, damage = f.read(t, f.data)
		require.Empty(t, damage, f.name)
		require.Greater(t, len(f.markers), 3, f.name)
		fixtures = append(fixtures, f)
	}
	require.NotEmpty(t, fixtures)
	return fixtures
}

func forEachFixture(t *testing.T, test func(*testing.T, fixture)) {
	for _, f := range loadFixtures(t) {
		t.Run(f.name, func(t *testing.T) { test(t, f) })
	}
}

// read reads data as a finished file with the fixture's name.
func (f fixture) read(t testing.TB, data []byte) ([]Entry, []*CorruptError) {
	r := NewReader(bytes.NewReader(data), f.segment)
	r.Finish()
	return drain(t, r, io.EOF)
}

// drain copies entries and collects damage up to the error that must end them.
func drain(t testing.TB, r *Reader, end error) (entries []Entry, damage []*CorruptError) {
	for {
		entry, err := r.Next()
		if corrupt, ok := errors.AsType[*CorruptError](err); ok {
			damage = append(damage, corrupt)
			require.Less(t, len(damage), 10_000, "the reader does not get past %v", err)
		} else if err != nil {
			require.ErrorIs(t, err, end)
			return entries, damage
		} else {
			entries = append(entries, Entry{bytes.Clone(entry.Mutation), entry.End})
		}
	}
}

// lost checks that got holds only the fixture's entries, once each and in order, and returns the others.
func (f fixture) lost(t testing.TB, got []Entry) (lost []Entry) {
	for _, want := range f.entries {
		if len(got) > 0 && bytes.Equal(got[0].Mutation, want.Mutation) && (f.compressed || got[0].End == want.End) {
			got = got[1:]
		} else {
			lost = append(lost, want)
		}
	}
	require.Zero(t, len(got), "entries that were never written, or out of order")
	return lost
}

// file is a segment that a test changes under a Reader.
type file struct {
	data  []byte
	reads int
	fail  func() error
}

func (f *file) ReadAt(b []byte, at int64) (int, error) {
	if f.reads++; f.fail != nil {
		if err := f.fail(); err != nil {
			return 0, err
		}
	}
	return bytes.NewReader(f.data).ReadAt(b, at)
}
