package bucketed

import (
	"context"
	"iter"
	"slices"

	"github.com/geotail/geotail/sinks"
)

// merge visits the rows of several sorted reads in one order.
func merge(ctx context.Context, reads []sinks.Fetch, compare func(a, b *sinks.Row) int, visit func(sinks.Row) error) error {
	type stream struct {
		row  sinks.Row
		next func() (sinks.Row, bool)
		err  error
	}
	var open []*stream
	advance := func(from *stream) error {
		var more bool
		if from.row, more = from.next(); more {
			i, _ := slices.BinarySearchFunc(open, from, func(a, b *stream) int { return compare(&a.row, &b.row) })
			open = slices.Insert(open, i, from)
		}
		return from.err
	}
	for _, read := range reads {
		from := &stream{}
		next, stop := iter.Pull(func(yield func(sinks.Row) bool) {
			from.err = read(ctx, func(row sinks.Row) error {
				if !yield(row) {
					return errEnough
				}
				return nil
			})
		})
		defer stop()
		from.next = next
		if err := advance(from); err != nil {
			return err
		}
	}
	for len(open) > 0 {
		first := open[0]
		open = slices.Delete(open, 0, 1)
		if err := visit(first.row); err != nil {
			return err
		}
		if err := advance(first); err != nil {
			return err
		}
	}
	return nil
}
