package sinks

import (
	"context"
	"slices"
	"sync"
)

// Fetch reads some rows.
type Fetch func(ctx context.Context, visit func(Row) error) error

// handOverRows is how many rows a fetch passes on at a time.
const handOverRows = 256

// fetching is a Fetch under way. Its err is set before its rows are closed.
type fetching struct {
	rows chan []Row
	err  error
}

// InOrder runs the fetches that plan starts, up to ahead of them at once, and
// visits their rows as if they had run one after another. A fetch waits for its
// turn with no more than a page in hand, so memory does not grow with the answer.
// After an error, the rows visited are still a prefix of the whole.
func InOrder(ctx context.Context, ahead int, plan func(ctx context.Context, start func(Fetch) error) error, visit func(Row) error) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	queue := make(chan *fetching, ahead-1)
	var planErr error
	running.Go(func() {
		defer close(queue)
		planErr = plan(ctx, func(fetch Fetch) error {
			next := &fetching{rows: make(chan []Row, 1)}
			err := send(ctx, queue, next)
			if err == nil {
				running.Go(func() { next.run(ctx, fetch) })
			}
			return err
		})
	})
	for next := range queue {
		for rows := range next.rows {
			for _, row := range rows {
				if err := visit(row); err != nil {
					return err
				}
			}
		}
		if next.err != nil {
			return next.err
		}
	}
	return planErr
}

func (f *fetching) run(ctx context.Context, fetch Fetch) {
	defer close(f.rows)
	var rows []Row
	f.err = fetch(ctx, func(row Row) error {
		if rows = append(rows, row); len(rows) < handOverRows {
			return nil
		}
		full := rows
		rows = slices.Grow([]Row(nil), handOverRows)
		return send(ctx, f.rows, full)
	})
	if f.err == nil && len(rows) > 0 {
		f.err = send(ctx, f.rows, rows)
	}
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
