//go:build servers

package history

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

func TestRecentAndRange(t *testing.T) {
	t.Parallel()
	w := newWorld(t,
		"{kind: history, name: by_month, bucket: {column: month, unit: month}}",
		"{kind: history, name: by_hour, bucket: {column: hour, unit: hour, type: int}}",
		"{kind: history, name: by_plan, bucket: auto, first_bucket: 1h}",
		"{kind: latest, name: newest, group: depot_id}")
	busy, silent, monthsEnd := vehicle(1), vehicle(2), time.Now().UTC().AddDate(0, -7, 0).Truncate(24*time.Hour)
	monthsEnd = monthsEnd.AddDate(0, 0, 1-monthsEnd.Day())
	for _, id := range []any{busy, silent} {
		bed.Exec(t, "INSERT INTO "+w.keyspace+".vehicles (vehicle_id, depot_id) VALUES (?, 'a')", id)
	}
	w.MustStart(t)
	w.write(track(busy, time.Now().Add(-4*time.Hour), 30*time.Second, 480)...)
	w.write(track(silent, monthsEnd.Add(-48*time.Hour), 5*time.Minute, 1000)...)
	w.MustConverge(t)
	// A config with no latest view has no ledger to tell it the source's buckets.
	bare := bed.Site(t, rig.Options{Sources: rig.FleetSource(w.keyspace, "{kind: geohash, name: unused}")})
	bare.MustRun(t, "init")
	bare.MustStart(t)

	from, to := monthsEnd.Add(-12*time.Hour), monthsEnd.Add(12*time.Hour)
	day := w.source(func(p fleet.Ping) bool { return !p.Time.Before(from) && !p.Time.After(to) })
	require.Len(t, day, 24*12+1)
	source := w.keyspace + ".telemetry"
	for _, reader := range []struct {
		site *rig.Site
		view string
	}{{w.Site, "by_month"}, {w.Site, "by_hour"}, {w.Site, "by_plan"}, {w.Site, source}, {bare, source}} {
		for query, want := range map[string][]fleet.Ping{
			fmt.Sprint("recent?entity=", busy):                                                     newest(w.source(of(busy)), 200),
			fmt.Sprint("recent?limit=77&n=9999&entity=", busy):                                     newest(w.source(of(busy)), 9999),
			fmt.Sprint("recent?entity=", silent):                                                   newest(w.source(of(silent)), 200),
			fmt.Sprint("recent?n=5&entity=", silent, "&to=", stamp(to)):                            newest(day, 5),
			fmt.Sprint("recent?entity=", vehicle(3)):                                               nil,
			fmt.Sprint("range?entity=", silent):                                                    w.source(of(silent)),
			fmt.Sprint("range?limit=50&entity=", silent, "&from=", stamp(from), "&to=", stamp(to)): day,
		} {
			have, err := ask(t.Context(), reader.site, "/v1/"+query+"&view="+reader.view)
			require.NoError(t, err)
			assert.NoError(t, same(reader.view+" "+query, want, have))
		}
		// Seven months are 5,000 hours.
		p, err := getPage(t.Context(), reader.site, fmt.Sprint("/v1/recent?explain&entity=", silent, "&view=", reader.view))
		require.NoError(t, err)
		assert.Less(t, p.Explain.Partitions, 100, reader.view)
	}

	month := w.Try(t, "query", "range", "--view", "by_month", "--entity", silent.String(), "--from", stamp(monthsEnd),
		"--to", stamp(monthsEnd.AddDate(0, 1, 0).Add(-time.Millisecond)), "--format", "csv", "--explain")
	assert.Equal(t, 1+1000-48*12, strings.Count(month.Stdout, "\n"))
	assert.Contains(t, month.Stderr, "partitions (1):")
	assert.Equal(t, 3, strings.Count(w.MustRun(t, "query", "recent", "--entity", busy.String(), "-n", "3"), "\n"))

	t.Run("a deadline gives a marked part, and a cursor for the rest", func(t *testing.T) {
		for path, want := range map[string][]fleet.Ping{"range?": w.source(of(silent)), "recent?n=900&": newest(w.source(of(silent)), 900)} {
			var pages []page
			for timeout, cursor := time.Nanosecond, ""; len(pages) == 0 || cursor != ""; timeout = max(timeout*3/2, 200*time.Microsecond) {
				p, err := getPage(t.Context(), w.Site, fmt.Sprint("/v1/", path, "view=by_hour&entity=", silent, "&timeout=", timeout.Nanoseconds(), "ns&cursor=", url.QueryEscape(cursor)))
				require.NoError(t, err)
				require.Equal(t, p.Partial, p.Cursor != "")
				pages, cursor = append(pages, p), p.Cursor
			}
			assert.True(t, pages[0].Partial)
			var have []fleet.Ping
			for p := range slices.Values(pages) {
				have = append(have, p.pings()...)
			}
			assert.NoError(t, same(path, want, have))
		}
	})
}

func TestRecentFromALegacySource(t *testing.T) {
	t.Parallel()
	site, keyspace := legacy(t, "", "{kind: history, name: by_plan, bucket: auto}")
	putReadings(t, keyspace, 1, date("2020-01-01T00:00:00Z"), time.Hour, 5)
	// The view is not set up, so the source answers.
	assert.Equal(t, fmt.Sprintf("id,at,watts\n%s,2020-01-01T04:00:00.000Z,4\n%[1]s,2020-01-01T03:00:00.000Z,3\n", vehicle(1)),
		site.MustRun(t, "query", "recent", "--entity", vehicle(1).String(), "-n", "2", "--format", "csv"))
}
