package commitlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFollowsAGrowingFile(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		live := &file{}
		r := NewReader(live, f.segment)
		var got []Entry
		for size := 0; size < len(f.data)+37; size += 37 {
			live.data = f.data[:min(size, len(f.data))]
			entries, damage := drain(t, r, ErrCaughtUp)
			require.Empty(t, damage, "at %d bytes", size)
			got = append(got, entries...)
		}
		require.Equal(t, f.entries, got)
		require.Equal(t, must(r.Written()), r.Position())
		r.Finish()
		entries, damage := drain(t, r, io.EOF)
		require.Empty(t, entries)
		require.Empty(t, damage)
	})
}

// A mapped file has its full size from the start. Entries come first, then each half of their marker.
func TestFollowsAMappedFile(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		live := &file{data: make([]byte, len(f.data)+1000)}
		r := NewReader(live, f.segment)
		var got []Entry
		write := func(from, to int) []Entry {
			copy(live.data[from:], f.data[from:to])
			entries, damage := drain(t, r, ErrCaughtUp)
			require.Empty(t, damage)
			return entries
		}
		write(0, f.markers[0])
		for i, at := range f.markers[:len(f.markers)-1] {
			require.Empty(t, write(at+markerSize, f.markers[i+1]))
			require.Empty(t, write(at, at+4))
			got = append(got, write(at+4, at+markerSize)...)
		}
		require.Equal(t, f.entries, got)

		live.reads = 0
		_, err := r.Next()
		require.Equal(t, ErrCaughtUp, err)
		require.Equal(t, 1, live.reads, "reads for one poll")
	})
}

// A node that is killed leaves entries with no marker. Cassandra does not replay them.
func TestUnmarkedTailIsNotDamage(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		last := f.markers[len(f.markers)-3]
		data := slices.Concat(f.data[:f.markers[len(f.markers)-2]], make([]byte, 1000))
		clear(data[last : last+markerSize])
		want, _ := f.read(t, f.data[:last])
		got, damage := f.read(t, data)
		require.Empty(t, damage)
		require.Equal(t, want, got)
	})
}

func TestSeekTo(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		r := NewReader(bytes.NewReader(f.data), f.segment)
		r.Finish()
		for i, entry := range f.entries {
			r.SeekTo(entry.End.Offset)
			require.Equal(t, entry.End, r.Position())
			next, err := r.Next()
			if i+1 == len(f.entries) {
				require.Equal(t, io.EOF, err)
			} else {
				require.Equal(t, f.entries[i+1], next)
			}
		}
		end := r.Position()
		r.SeekTo(end.Offset)
		_, err := r.Next()
		require.Equal(t, io.EOF, err)

		// A power cut can take away entries that were already read.
		r.SeekTo(end.Offset + 100)
		_, damage := drain(t, r, io.EOF)
		require.Len(t, damage, 1)
		require.ErrorIs(t, damage[0], errBeforeResume)
	})
}

func TestWrittenReadsOnlyNewMarkers(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		live := &file{}
		r := NewReader(live, f.segment)
		require.Equal(t, Position{Segment: f.segment}, must(r.Written()))
		for _, end := range f.markers[1:] {
			live.data, live.reads = f.data[:end], 0
			written := must(r.Written())
			require.LessOrEqual(t, live.reads, 4)
			other := NewReader(live, f.segment)
			drain(t, other, ErrCaughtUp)
			require.Equal(t, other.Position(), written)
		}
		got, _ := drain(t, r, ErrCaughtUp)
		require.Equal(t, f.entries, got)
	})
}

func TestReadErrorsAreRetried(t *testing.T) {
	errDisk := errors.New("input/output error")
	forEachFixture(t, func(t *testing.T, f fixture) {
		for seed := range uint64(20) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := NewReader(&file{data: f.data, fail: func() error { return []error{errDisk, nil, nil}[random.IntN(3)] }}, f.segment)
			r.Finish()
			var got []Entry
			for entry, err := r.Next(); !errors.Is(err, io.EOF); entry, err = r.Next() {
				if err != nil {
					require.ErrorIs(t, err, errDisk)
					continue
				}
				got = append(got, Entry{bytes.Clone(entry.Mutation), entry.End})
			}
			require.Empty(t, f.lost(t, got))
		}
	})
}

// segmentOf makes a plain segment of one section, for what no supported server writes.
func segmentOf(version uint32, parameters string, mutations ...[]byte) []byte {
	const segment = 1
	be := binary.BigEndian
	b := append(be.AppendUint16(be.AppendUint64(be.AppendUint32(nil, version), segment), uint16(len(parameters))), parameters...)
	b = be.AppendUint32(b, crcBytes(crcInt(crcSegment(crcInt(0, version), segment), uint32(len(parameters))), []byte(parameters)))
	marker := len(b)
	b = be.AppendUint32(be.AppendUint32(b, 0), crcInt(crcSegment(0, segment), uint32(marker)))
	for _, m := range mutations {
		crc := crcInt(0, uint32(len(m)))
		b = be.AppendUint32(append(be.AppendUint32(be.AppendUint32(b, uint32(len(m))), crc), m...), crcBytes(crc, m))
	}
	be.PutUint32(b[marker:], uint32(len(b)))
	return b
}

func TestUnsupportedIsNamed(t *testing.T) {
	encrypted, _ := readSegment("testdata/4.1-encrypted")
	otherLayout := segmentOf(10, "{}")
	clear(otherLayout[12:])
	for feature, data := range map[string][]byte{
		"encryption":      encrypted,
		"file version 6":  segmentOf(6, "{}"),
		"file version 9":  segmentOf(9, "{}"),
		"file version 10": otherLayout,
		"com.acme.Packer": segmentOf(7, `{"compressionClass":"com.acme.Packer"}`),
	} {
		r := NewReader(bytes.NewReader(data), int64(binary.BigEndian.Uint64(data[4:])))
		for range 2 {
			_, err := r.Next()
			require.IsType(t, &UnsupportedError{}, err)
			require.ErrorContains(t, err, feature)
		}
	}
}

func TestEntryLargerThanTheWindow(t *testing.T) {
	small, large := bytes.Repeat([]byte{1}, 20), bytes.Repeat([]byte{2}, 40*windowSize)
	r := NewReader(bytes.NewReader(segmentOf(7, "{}", small, large, small)), 0)
	got, _ := drain(t, r, ErrCaughtUp)
	require.Len(t, got, 3)
	require.True(t, bytes.Equal(large, got[1].Mutation))
	require.LessOrEqual(t, cap(r.file.buf), windowSize, "memory held while idle")
}

func TestPositions(t *testing.T) {
	p := Position{1700000000000, 88}
	require.Equal(t, p, must(ParsePosition(p.String())))
	require.Negative(t, p.Compare(Position{p.Segment, 100}))
	require.Positive(t, p.Compare(Position{p.Segment - 1, 100}))
	for _, text := range []string{"", "12", "12:", "-1:2", "1:2:3"} {
		_, err := ParsePosition(text)
		require.ErrorContains(t, err, "SEGMENT:OFFSET")
	}
	version, segment, ok := ParseFileName("CommitLog-8-1700000000000.log")
	require.Equal(t, []any{8, p.Segment, true}, []any{version, segment, ok})
	for _, name := range []string{"CommitLog-8-17_cdc.idx", "CommitLog-8-17.log.tmp", "CommitLog-8-99999999999999999999.log"} {
		_, _, ok := ParseFileName(name)
		require.False(t, ok, name)
	}
}
