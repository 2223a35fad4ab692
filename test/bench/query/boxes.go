package main

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/test/bench/measure"
	"github.com/geotail/geotail/test/fleet"
)

type box struct {
	name string
	geo.Box
	// from and to are zero for all time.
	from, to time.Time
	want     measure.PingSum
}

func boxesFor(pings []fleet.Ping) []box {
	around := func(p geo.Point, degrees float64) geo.Box {
		return geo.Box{West: p.Lon - degrees*1.6, South: p.Lat - degrees, East: p.Lon + degrees*1.6, North: p.Lat + degrees}
	}
	london, start := fleet.Depots[0].Point, pings[0].Time
	boxes := []box{
		{name: "street", Box: around(geo.Point{Lat: london.Lat + 0.02, Lon: london.Lon + 0.03}, 0.001)},
		{name: "city", Box: around(london, 0.1), from: start, to: start.Add(10 * time.Minute)},
		{name: "band", Box: geo.Box{West: -180, South: 51.4, East: 180, North: 51.6}},
	}
	for i := range boxes {
		for _, p := range pings {
			if box := &boxes[i]; box.Contains(p.Point) && (box.to.IsZero() || !p.Time.After(box.to)) {
				box.want.Add(measure.Ping{Vehicle: p.Vehicle, Millis: p.Time.UnixMilli(), Lat: p.Lat, Lon: p.Lon})
			}
		}
	}
	return boxes
}

func (b box) parameters(view string) url.Values {
	values := url.Values{"view": {view}, "format": {"jsonl"}, "bbox": {fmt.Sprintf("%v,%v,%v,%v", b.West, b.South, b.East, b.North)}}
	if !b.to.IsZero() {
		values.Set("from", b.from.Format(time.RFC3339Nano))
		values.Set("to", b.to.Format(time.RFC3339Nano))
	}
	return values
}

// way is one way to answer a box. ask is timed, and sum shows what it gives.
type way struct {
	name string
	ask  func(context.Context, box) error
	sum  func(context.Context, box) (measure.PingSum, error)
}

func (b *bench) overHTTP(view string) way {
	return way{
		name: "HTTP, " + kindOf(view),
		ask: func(ctx context.Context, box box) error {
			_, err := measure.Lines(ctx, b.site, "/v1/box?"+box.parameters(view).Encode())
			return err
		},
		sum: func(ctx context.Context, box box) (measure.PingSum, error) {
			_, body, err := b.site.Get(ctx, "/v1/box?"+box.parameters(view).Encode())
			return sumLines(body), err
		},
	}
}

func (b *bench) byCommand(view string) way {
	args := func(box box) []string {
		args := []string{"query", "box"}
		for name, values := range box.parameters(view) {
			args = append(args, "--"+name+"="+values[0])
		}
		return args
	}
	return way{
		name: "command, " + kindOf(view),
		ask: func(ctx context.Context, box box) error {
			_, err := measure.Command(ctx, b.Bed, b.site, args(box)...)
			return err
		},
		sum: func(ctx context.Context, box box) (measure.PingSum, error) {
			output, err := b.site.Output(ctx, args(box)...)
			return sumLines(output), err
		},
	}
}

func kindOf(view string) string {
	if view == keyspace {
		return "Elasticsearch"
	}
	return "geohash table"
}

func sumLines(text string) (sum measure.PingSum) {
	for line := range strings.Lines(text) {
		// What does not parse changes the sum.
		row := gjson.Parse(line)
		vehicle, _ := gocql.ParseUUID(row.Get("vehicle_id").Str)
		at, _ := time.Parse(time.RFC3339Nano, strings.Replace(row.Get("event_time").Str, " ", "T", 1))
		sum.Add(measure.Ping{Vehicle: vehicle, Millis: at.UnixMilli(), Lat: row.Get("lat").Num, Lon: row.Get("lon").Num})
	}
	return sum
}

// fromSource asks Cassandra directly, which uses the SAI indexes once they exist.
func (b *bench) fromSource(name string) way {
	sum := func(ctx context.Context, box box) (measure.PingSum, error) {
		where, values := "WHERE lat >= ? AND lat <= ?", []any{box.South, box.North}
		if box.West > -180 {
			where, values = where+" AND lon >= ? AND lon <= ?", append(values, box.West, box.East)
		}
		if !box.to.IsZero() {
			where, values = where+" AND event_time >= ? AND event_time <= ?", append(values, box.from, box.to)
		}
		return measure.SumPings(ctx, b.Session, keyspace+".telemetry", where+" ALLOW FILTERING", values...)
	}
	return way{name: name, sum: sum, ask: func(ctx context.Context, box box) error {
		_, err := sum(ctx, box)
		return err
	}}
}

// compare prints and returns each way's median time for each box.
func (b *bench) compare(ctx context.Context, ways ...way) ([][]time.Duration, error) {
	medians := make([][]time.Duration, len(ways))
	for i, way := range ways {
		fmt.Printf("  %-30s", way.name)
		for _, box := range b.boxes {
			if got, err := way.sum(ctx, box); err != nil || got != box.want {
				return nil, fmt.Errorf("%s gives %+v for the %s, not %+v (%w)", way.name, got, box.name, box.want, err)
			}
			times, err := warmedUp(func() error { return way.ask(ctx, box) })
			if err != nil {
				return nil, err
			}
			medians[i] = append(medians[i], measure.Percentile(times, 50))
			fmt.Printf(" %16.1f", measure.Millis(measure.Percentile(times, 50)))
		}
		fmt.Println()
	}
	return medians, nil
}
