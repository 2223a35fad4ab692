package commitlog

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// entriesOfSection counts the entries of the section that holds a file offset.
func (f fixture) entriesOfSection(t *testing.T, offset int) int {
	i, _ := slices.BinarySearch(f.markers, offset+1)
	if i == 0 {
		return 0
	}
	before, _ := f.read(t, f.data[:f.markers[i-1]])
	after, _ := f.read(t, f.data[:f.markers[i]])
	return len(after) - len(before)
}

func TestFlippedByte(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		var offsets []int
		for at := 0; at < len(f.data); at += 499 {
			offsets = append(offsets, at)
		}
		for i := range f.markers[0] {
			offsets = append(offsets, i)
		}
		for _, marker := range []int{f.markers[0], f.markers[len(f.markers)/2], f.markers[len(f.markers)-2]} {
			for i := range min(20, len(f.data)-marker) {
				offsets = append(offsets, marker+i)
			}
		}
		for _, at := range offsets {
			data := bytes.Clone(f.data)
			if !f.compressed {
				data = append(data, make([]byte, 20_000)...)
			}
			data[at] ^= 0x10
			got, damage := f.read(t, data)
			lost := f.lost(t, got)
			if f.compressed { // a flip can leave what a unit expands to as it was
				require.True(t, len(lost) == 0 || len(damage) > 0 && len(lost) <= f.entriesOfSection(t, at), "offset %d: lost %d, %v", at, len(lost), damage)
				continue
			}
			require.NotEmpty(t, damage, "offset %d", at)
			require.LessOrEqual(t, len(lost), 1, "offset %d", at)
			if len(lost) == 1 {
				end := lost[0].End.Offset
				start := end - int64(len(lost[0].Mutation)+entryOverhead)
				require.True(t, start <= int64(at) && int64(at) < end, "offset %d lost the entry at %d", at, start)
				require.Equal(t, []*CorruptError{{f.segment, start, errEntry}}, damage)
			}
		}
	})
}

func TestCutTail(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		for size := 1; size < len(f.data); size += 311 {
			if slices.ContainsFunc(f.markers, func(at int) bool { return at <= size && isZero(f.data[at:size]) }) {
				continue // such a file is whole; only its index can tell that there was more
			}
			got, damage := f.read(t, f.data[:size])
			require.NotEmpty(t, damage, "cut at %d", size)
			lost := f.lost(t, got)
			if !f.compressed && len(lost) > 0 {
				require.Greater(t, lost[0].End.Offset, int64(size))
			}
		}
	})
}

func TestZeroedHeader(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		for _, size := range []int{14, f.markers[0], f.markers[0] + markerSize, 4096} {
			data := bytes.Clone(f.data)
			clear(data[:size])
			got, damage := f.read(t, data)
			require.NotEmpty(t, damage)
			require.Equal(t, &CorruptError{f.segment, 0, errHeader}, damage[0])
			lost := f.lost(t, got)
			if size <= f.markers[0] {
				require.Empty(t, lost)
			} else if len(lost) > 0 && !f.compressed {
				last := lost[len(lost)-1]
				require.Less(t, int(last.End.Offset)-len(last.Mutation)-entryOverhead, size)
			}
			require.Equal(t, f.entries[len(f.entries)-1].Mutation, got[len(got)-1].Mutation)
		}
	})
}

// Zeros are how a log ends, so only the markers after them show that this one goes on.
func TestZeroedMarker(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		data := bytes.Clone(f.data)
		clear(data[f.markers[1]:][:markerSize])
		got, damage := f.read(t, data)
		require.Equal(t, []*CorruptError{{f.segment, int64(f.markers[1]), errMarker}}, damage)
		require.Equal(t, f.entries, got)
	})
}

func TestHalfWrittenMarkerIsDamageOnceFinished(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		last := f.markers[len(f.markers)-2]
		data := bytes.Clone(f.data)
		clear(data[last+4:][:4])
		r := NewReader(bytes.NewReader(data), f.segment)
		got, damage := drain(t, r, ErrCaughtUp)
		require.Empty(t, damage)
		r.Finish()
		rest, damage := drain(t, r, io.EOF)
		require.Equal(t, []*CorruptError{{f.segment, int64(last), errMarker}}, damage)
		require.Equal(t, f.entries, append(got, rest...))
	})
}

func TestDamageInAGrowingFileDoesNotStallIt(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		for _, at := range []int{5, f.markers[1] + 5, f.markers[1] + 2, f.markers[1] + 40} {
			data := bytes.Clone(f.data)
			data[at] ^= 0xff
			want, wantDamage := f.read(t, data)
			got, damage := drain(t, NewReader(bytes.NewReader(data), f.segment), ErrCaughtUp)
			require.Equal(t, wantDamage, damage, "offset %d", at)
			require.Equal(t, want, got)
		}
	})
}

func TestSeekPastDamage(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		for _, at := range []int{5, f.markers[1], f.markers[1] + 1, f.markers[1] + 2, f.markers[1] + 3, f.markers[1] + 5, f.markers[1] + 10, f.markers[1] + 40} {
			data := bytes.Clone(f.data)
			if !f.compressed {
				data = append(data, make([]byte, 2<<20)...)
			}
			data[at] ^= 0x10
			all, _ := f.read(t, data)
			r := NewReader(bytes.NewReader(data), f.segment)
			r.Finish()
			for i := 0; i < len(all)-1; i += 7 {
				r.SeekTo(all[i].End.Offset)
				got, _ := drain(t, r, io.EOF)
				require.True(t, slices.EqualFunc(all[i+1:], got, func(a, b Entry) bool { return a.End == b.End }), "offset %d, after entry %d: %d of %d", at, i, len(got), len(all)-i-1)
			}
		}
	})
}

func TestFileUnderAnotherName(t *testing.T) {
	f := loadFixtures(t)[0]
	f.segment++
	got, damage := f.read(t, f.data)
	require.Len(t, got, len(f.entries))
	require.Len(t, damage, 1)
	require.ErrorContains(t, damage[0], "the header is that of segment")
}

// A value can hold any bytes, those of a whole entry among them.
func TestEntryInsideADamagedEntryIsNotDelivered(t *testing.T) {
	inner := segmentOf(7, "{}", bytes.Repeat([]byte{1}, 20))[28:]
	next := bytes.Repeat([]byte{2}, 20)
	data := segmentOf(7, "{}", append([]byte("outer"), inner...), next)
	data[28+entryHeadSize] ^= 1
	got, damage := fixture{segment: 1}.read(t, data)
	require.Len(t, damage, 1)
	require.Equal(t, []Entry{{next, Position{1, int64(len(data))}}}, got)
}
