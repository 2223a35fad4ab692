package commitlog

import (
	"bytes"
	"errors"
	"io"
	"runtime/metrics"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/schema"
)

// allocated returns how many bytes run takes from the heap.
func allocated(run func()) uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	before := sample[0].Value.Uint64()
	run()
	metrics.Read(sample)
	return sample[0].Value.Uint64() - before
}

// slack covers the window, a decompressor's own state, and the fuzzer's goroutines.
const slack = 8 << 20

func FuzzReader(f *testing.F) {
	for _, fx := range loadFixtures(f) {
		f.Add(fx.data[:min(fx.markers[2], 4000)], fx.segment, int64(0))
	}
	f.Add(segmentOf(7, "{}", make([]byte, 10), make([]byte, 20)), int64(1), int64(50))
	f.Add(segmentOf(8, `{"compressionClass":"NoopCompressor"}`, make([]byte, 10)), int64(0), int64(0))
	f.Fuzz(func(t *testing.T, data []byte, segment, resume int64) {
		r := NewReader(bytes.NewReader(data), segment)
		r.SeekTo(resume)
		used := allocated(func() {
			_, _ = r.Written()
			last := resume
			for calls := 0; ; calls++ {
				entry, err := r.Next()
				if _, unsupported := errors.AsType[*UnsupportedError](err); unsupported || errors.Is(err, io.EOF) {
					return
				}
				if errors.Is(err, ErrCaughtUp) {
					r.Finish()
				}
				if err == nil {
					require.Greater(t, entry.End.Offset, last)
					last = entry.End.Offset
				} else {
					require.Less(t, calls, 100*len(data)+10, "no progress past %v", err)
				}
			}
		})
		ratio := int64(1)
		if r.compressor != nil {
			ratio = r.compressor.maxRatio
		}
		require.LessOrEqual(t, int64(used), slack+4*(ratio+100)*int64(len(data)))
	})
}

// FuzzDamage overwrites part of a real segment. Whatever is lost must be reported, and nothing may be made up.
func FuzzDamage(f *testing.F) {
	fixtures := loadFixtures(f)
	for i, fx := range fixtures {
		f.Add(uint8(i), uint8(1), uint16(0), []byte{0, 0, 1, 0})
		f.Add(uint8(i), uint8(0), uint16(fx.markers[0]), make([]byte, 100))
		f.Add(uint8(i), uint8(1), uint16(markerSize), make([]byte, 4)) // a compressed section's length
	}
	f.Fuzz(func(t *testing.T, which, section uint8, offset uint16, patch []byte) {
		fx := fixtures[int(which)%len(fixtures)]
		// The last marker is spared: without it, the log looks like that of a node that was killed.
		last := fx.markers[len(fx.markers)-2]
		at := (append([]int{0}, fx.markers...)[int(section)%len(fx.markers)] + int(offset)) % last
		data := bytes.Clone(fx.data)
		copy(data[at:last], patch[:min(len(patch), 512)])
		r := NewReader(bytes.NewReader(data), fx.segment)
		if _, err := r.Written(); err != nil {
			require.IsType(t, &UnsupportedError{}, err)
			return
		}
		got, damage := fx.read(t, data)
		if lost := fx.lost(t, got); len(lost) > 0 {
			require.NotEmpty(t, damage, "%d entries were lost in silence", len(lost))
		}
	})
}

// FuzzDecoder gets past the checksums, which stop nearly all that FuzzReader makes.
func FuzzDecoder(f *testing.F) {
	var tables []*schema.Table
	for _, fx := range loadFixtures(f) {
		tables = append(tables, fx.catalog.Tables()...)
		for i := 0; i < len(fx.entries); i += 2 {
			f.Add(fx.entries[i].Mutation)
		}
	}
	d := NewDecoder(schema.NewCatalog(tables...), func(t *schema.Table) bool { return t.Name != "unwatched" })
	var text []byte
	spell := func(t *schema.Type, value []byte) {
		if t != nil {
			text, _ = schema.AppendJSON(text[:0], t, value)
		}
	}
	f.Fuzz(func(t *testing.T, mutation []byte) {
		used := allocated(func() {
			_ = d.Decode(mutation, func(c *Change) error {
				require.Len(t, c.PartitionKey, len(c.Table.PartitionKey))
				if !c.Static && c.Op <= Delete {
					require.Len(t, c.Clustering, len(c.Table.Clustering))
				}
				for i := range c.Cells {
					cell := &c.Cells[i]
					if cell.Deleted != (cell.Value == nil) || c.Table.Columns[cell.Column.Index] != cell.Column {
						t.Fatalf("inconsistent cell %+v", cell)
					}
					path, value := cell.Types()
					spell(path, cell.Path)
					spell(value, cell.Value)
					_, _ = AppendCounterShards(nil, cell.Value)
				}
				return nil
			})
		})
		require.LessOrEqual(t, used, uint64(slack+400*len(mutation)))
	})
}
