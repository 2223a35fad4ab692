//go:build servers

package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/geotail/geotail/test/fleet"
)

// This file is a client written from docs/tables.md alone. It uses none of the product's code.

type rule struct {
	From, To, Width int64
	Cuts            []int64
	Shard, Shards   int
	Split           bool
	Stage           string
}

func (r rule) read() bool {
	return slices.Contains([]string{"in_force", "switched", "retiring", "settled"}, r.Stage)
}

// plan has the rules by key. The shared ones have the empty key.
type plan map[string][]rule

func (w *world) plan(view string) (plan, error) {
	p := plan{}
	rows := w.bed.Session.Query("SELECT key, rules FROM " + w.keyspace + "." + view + "_plan WHERE part = 0").IterContext(w.t.Context())
	var errs error
	for key, text := "", ""; rows.Scan(&key, &text); {
		var stored struct {
			Format int
			Rules  []rule
		}
		if text == "" {
			continue
		}
		if err := json.Unmarshal([]byte(text), &stored); err != nil || stored.Format != 1 {
			errs = fmt.Errorf("unknown format: %s", text)
		}
		p[key] = stored.Rules
	}
	return p, errors.Join(errs, rows.Close())
}

func entityKey(id gocql.UUID) string { return "\x00\x00\x00\x10" + string(id[:]) }

// stretch is some event time in which a key's rows are in one bucket.
type stretch struct {
	to, bucket    int64
	shard, shards int
}

func (p plan) stretch(key string, first time.Duration, at int64) stretch {
	const end = 1<<53 - 1
	shared := p[""]
	if shared == nil {
		shared = []rule{{From: -end, To: end, Width: first.Milliseconds(), Shards: 1, Stage: "settled"}}
	}
	var s stretch
	for _, r := range slices.Concat(shared, p[key]) {
		switch {
		case !r.read() || r.To < at:
		case r.From > at:
			s.to = min(s.to, r.From-1)
		default:
			s = stretch{r.To, r.From, r.Shard, r.Shards}
			cuts := r.Cuts
			if r.Width > 0 {
				cuts = []int64{at - at%r.Width, at - at%r.Width + r.Width}
			}
			for _, cut := range cuts {
				if cut <= at {
					s.bucket = max(s.bucket, cut)
				} else {
					s.to = min(s.to, cut-1)
				}
			}
		}
	}
	return s
}

// firstBuckets are the defaults.
var firstBuckets = map[string]time.Duration{byVehicle: 24 * time.Hour, byCell: time.Hour}

// partitions returns the rows that a reader finds in each partition of a key, over the time of some of its pings, which are in order.
func (w *world) partitions(view string, p plan, first time.Duration, pings []fleet.Ping, cell string) ([][]fleet.Ping, error) {
	key, column, value := cell, "geohash_prefix", any(cell)
	if view == byVehicle {
		key, column, value = entityKey(pings[0].Vehicle), "vehicle_id", pings[0].Vehicle
	}
	var found [][]fleet.Ping
	for at, last := pings[0].Time.UnixMilli(), pings[len(pings)-1].Time.UnixMilli(); at <= last; {
		s := p.stretch(key, first, at)
		for shard := s.shard; shard < s.shard+s.shards; shard++ {
			rows, err := w.selectPings(fmt.Sprintf("FROM %s.%s WHERE %s = ? AND gt_bucket = ? AND gt_shard = ? AND event_time >= ? AND event_time <= ?", w.keyspace, view, column),
				value, s.bucket, shard, at, min(s.to, last))
			if err != nil {
				return nil, err
			}
			found = append(found, rows)
		}
		at = s.to + 1
	}
	return found, nil
}
