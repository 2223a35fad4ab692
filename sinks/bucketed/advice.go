package bucketed

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
)

// The advice rests on the first rows of the first partitions of the source.
const adviceRows, adviceRowsEach = 60_000, 20

// Advice implements sinks.Adviser.
func (t *Table) Advice(ctx context.Context, estimates bool) ([]string, error) {
	if t.calendar == nil && !estimates {
		return nil, nil
	}
	var (
		rows, bytes int64
		run         []sinks.Row
		entities    = map[uint64]bool{}
		wide        = map[uint64]bool{}
		fastest     sinks.Row
		topRate     float64
	)
	expires := int64(t.life())
	endRun := func() {
		if t.calendar != nil && len(run) > adviceRowsEach/2 {
			first, last := &run[0], &run[len(run)-1]
			rate := float64(t.diskBytes(first)) * float64(len(run)-1) / float64(max(first.Millis-last.Millis, last.Millis-first.Millis, 1))
			if entities[first.Entity] = true; t.bucketBytes(rate) > sinks.WidePartition {
				wide[first.Entity] = true
			}
			if rate > topRate {
				fastest, topRate = *first, rate
			}
		}
		run = run[:0]
	}
	text := fmt.Sprintf("SELECT %s FROM %s PER PARTITION LIMIT %d LIMIT %d", cql.Names(t.shape.Columns), t.shape.Table.Quoted(), adviceRowsEach, adviceRows)
	err := t.env.Session.Select(ctx, cql.Query{Text: text}, func(values [][]byte) error {
		row := t.shape.Pack(values)
		if row.Expires = expires; row.Millis == sinks.NoTime {
			return nil
		}
		if len(run) > 0 && !slices.Equal(t.shape.Partition(&run[0]), t.shape.Partition(&row)) {
			endRun()
		}
		run, rows, bytes = append(run, row), rows+1, bytes+t.diskBytes(&row)
		return nil
	})
	if err != nil {
		return []string{fmt.Sprintf("the size of its partitions is unknown, since %s could not be sampled: %v", t.shape.Table, err)}, ctx.Err()
	}
	endRun()

	var lines []string
	if len(wide) > 0 {
		lines = append(lines, fmt.Sprintf("a bucket of one %s will pass 100 MB for %d of the %d entities sampled: %s would reach %s at its pace. Use %s",
			t.calendar.Unit, len(wide), len(entities), t.shape.SpellEntity(&fastest),
			humanize.Bytes(uint64(t.bucketBytes(topRate))), sinks.BucketFor(topRate)))
	}
	if estimates {
		basis := fmt.Sprintf("from %s rows of the source", humanize.Comma(rows))
		if rows == 0 {
			basis, rows, bytes = "from the column types", 1, t.typicalBytes()
		}
		lines = append(lines, fmt.Sprintf("disk: about %s per million rows on each replica, before compression (%s)", humanize.Bytes(uint64(bytes*1e6/rows)), basis))
	}
	return lines, nil
}

// bucketBytes is what a calendar's bucket comes to hold at a rate per millisecond.
func (t *Table) bucketBytes(rate float64) float64 {
	length := t.calendar.Length()
	if life := t.life(); life > 0 {
		length = min(length, life)
	}
	return rate * float64(length/time.Millisecond)
}

func (t *Table) typicalBytes() int64 {
	const variable = 16
	size := sinks.RowOverhead(t.life() > 0)
	for _, i := range t.order {
		width := t.shape.Columns[i].Type.Width()
		if width <= 0 {
			width = variable
		}
		size += sinks.ValueBytes(make([]byte, width))
	}
	return size
}
