package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/geotail/geotail/test/bench/measure"
)

const recentRows, hourRows = 200, int(time.Hour / step)

// reader asks one question in one way, and returns the number of rows.
type reader struct {
	from string
	read func(ctx context.Context, e entity, from, to time.Time) (int, error)
}

func (b *bench) overHTTP(name, query string) func(context.Context, entity, time.Time, time.Time) (int, error) {
	return func(ctx context.Context, e entity, from, to time.Time) (int, error) {
		path := fmt.Sprintf("/v1/%s?format=jsonl&view=%s&entity=%s", query, name, e.id)
		if query == "range" {
			path += fmt.Sprintf("&from=%d&to=%d", from.UnixMilli(), to.UnixMilli())
		}
		return measure.Lines(ctx, b.site, path)
	}
}

func (b *bench) overCQL(query string) func(context.Context, entity, time.Time, time.Time) (int, error) {
	return func(ctx context.Context, e entity, from, to time.Time) (rows int, err error) {
		const lead = "SELECT event_time, lat, lon, speed FROM " + keyspace + "." + legacy + " WHERE vehicle_id = ? "
		statement := b.Session.Query(lead+"LIMIT ?", e.id, recentRows)
		if query == "range" {
			statement = b.Session.Query(lead+"AND event_time >= ? AND event_time <= ? ORDER BY event_time", e.id, from, to)
		}
		result := statement.IterContext(ctx).Scanner()
		for result.Next() {
			rows++
		}
		return rows, result.Err()
	}
}

func (b *bench) timeReads(ctx context.Context) error {
	if err := measure.AwaitQuiet(ctx, b.Bed); err != nil {
		return err
	}
	fmt.Printf("%-9s %-22s %10s %9s %9s\n", "read", "from", "rows held", "p50 ms", "p99 ms")
	if err := b.compare(ctx, "recent", "last 200", recentRows, *reads); err != nil {
		return err
	}
	return b.compare(ctx, "range", "one hour", hourRows, *reads/10)
}

// compare takes the readers and entities in turns, so that all meet the same machine. A first third of the rounds warms up.
func (b *bench) compare(ctx context.Context, query, title string, want, rounds int) error {
	readers := []reader{
		{"view, HTTP", b.overHTTP(view, query)}, {"legacy table, HTTP", b.overHTTP(keyspace+"."+legacy, query)}, {"legacy table, CQL", b.overCQL(query)},
	}
	type pair struct{ reader, entity int }
	times, random := map[pair][]time.Duration{}, rand.New(rand.NewPCG(1, 1))
	for round := -rounds / 2; round < rounds; round++ {
		for r, reader := range readers {
			for i, e := range b.entities {
				first := random.IntN(e.rows - e.runaway - want + 1)
				began := time.Now()
				rows, err := reader.read(ctx, e, b.at(e, first), b.at(e, first+want-1))
				if err != nil || rows != want {
					return fmt.Errorf("%s from %s gave %d rows of %d: %w", title, reader.from, rows, want, err)
				}
				if round >= 0 {
					times[pair{r, i}] = append(times[pair{r, i}], time.Since(began))
				}
			}
		}
	}
	for r, reader := range readers {
		for i, e := range b.entities {
			took := times[pair{r, i}]
			fmt.Printf("%-9s %-22s %10d %9.2f %9.2f\n", title, reader.from, e.rows, measure.Millis(measure.Percentile(took, 50)), measure.Millis(measure.Percentile(took, 99)))
		}
	}
	return nil
}
