package commitlog

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/schema"
)

func TestNoAllocationPerRow(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		source, r, d := bytes.NewReader(f.data), new(Reader), NewDecoder(f.catalog, nil)
		changes := 0
		emit := func(*Change) error { changes++; return nil }
		decodeAll := func() {
			for _, entry := range f.entries {
				_ = d.Decode(entry.Mutation, emit)
			}
		}
		require.Zero(t, testing.AllocsPerRun(3, decodeAll))
		require.Greater(t, changes, len(f.entries))
		if !f.compressed {
			readAll := func() {
				r.Reset(source, f.segment)
				for _, err := r.Next(); err == nil; _, err = r.Next() {
					changes++
				}
			}
			require.Less(t, testing.AllocsPerRun(3, readAll), 10.0, "for the header")
		}
	})
}

func TestUnknownTable(t *testing.T) {
	hidden := 0
	forEachFixture(t, func(t *testing.T, f fixture) {
		empty := NewDecoder(schema.NewCatalog(), nil)
		for _, entry := range f.entries {
			want := &UnknownTableError{schema.TableID(entry.Mutation[1:]), entry.Mutation[0] > 1}
			require.Equal(t, want, empty.Decode(entry.Mutation, discard))
			if want.HidesOthers {
				hidden++
			}
		}
	})
	require.Positive(t, hidden)
}

// Nothing past the id is looked at, so such an entry costs the same at any size.
func TestUnwantedKeyspaceIsSkippedByID(t *testing.T) {
	f := loadFixtures(t)[0]
	d := NewDecoder(f.catalog, func(*schema.Table) bool { return false })
	for _, entry := range f.entries {
		require.NoError(t, d.Decode(entry.Mutation[:17], nil))
	}
}

func TestUnknownColumn(t *testing.T) {
	f := loadFixtures(t)[0]
	var keysOnly []*schema.Table
	for _, table := range f.catalog.Tables() {
		var columns []schema.Column
		for _, c := range slices.Concat(table.PartitionKey, table.Clustering) {
			columns = append(columns, *c)
		}
		keysOnly = append(keysOnly, must(schema.NewTable(table.ID, table.Keyspace, table.Name, columns)))
	}
	d, seen := NewDecoder(schema.NewCatalog(keysOnly...), nil), 0
	for _, entry := range f.entries {
		err := d.Decode(entry.Mutation, func(c *Change) error {
			require.Empty(t, c.Cells)
			return nil
		})
		if err != nil {
			var unknown *UnknownColumnError
			require.ErrorAs(t, err, &unknown)
			table := f.catalog.ByID(unknown.Table.ID)
			require.True(t, table.Column(unknown.Column) != nil || table.DroppedColumn(unknown.Column) != nil)
			seen++
		}
	}
	require.Positive(t, seen)
}

func TestMutationOfTheWrongLengthIsMalformed(t *testing.T) {
	forEachFixture(t, func(t *testing.T, f fixture) {
		d := NewDecoder(f.catalog, nil)
		for _, entry := range f.entries {
			for size := len(entry.Mutation) - 1; size >= 0; size -= 1 + size/8 {
				require.ErrorIs(t, d.Decode(entry.Mutation[:size], discard), ErrMalformed)
			}
			require.ErrorIs(t, d.Decode(append(entry.Mutation, 0), discard), ErrMalformed)
			require.NoError(t, d.Decode(entry.Mutation, discard))
		}
	})
}

func TestErrorFromEmitStopsDecoding(t *testing.T) {
	errFull := errors.New("full")
	forEachFixture(t, func(t *testing.T, f fixture) {
		d := NewDecoder(f.catalog, nil)
		for _, entry := range f.entries {
			changes := 0
			require.NoError(t, d.Decode(entry.Mutation, func(*Change) error { changes++; return nil }))
			for failAt := 1; failAt <= changes; failAt++ {
				calls := 0
				err := d.Decode(entry.Mutation, func(*Change) error {
					if calls++; calls == failAt {
						return errFull
					}
					return nil
				})
				require.Equal(t, errFull, err)
				require.Equal(t, failAt, calls)
			}
		}
	})
}
