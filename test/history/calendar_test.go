//go:build servers

package history

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/rig"
)

func date(text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return at
}

// legacy makes a table with one partition for each id, and a site with views of it.
func legacy(t *testing.T, options string, views ...string) (site *rig.Site, keyspace string) {
	keyspace = bed.Keyspace(t)
	bed.Exec(t, "CREATE TABLE "+keyspace+".readings (id uuid, at timestamp, watts int, PRIMARY KEY (id, at)) WITH cdc = true"+options)
	sources := fmt.Sprintf("- {table: %s.readings, entity: id, time: at, views: [%s]}", keyspace, strings.ReplaceAll(strings.Join(views, ", "), "$ks", keyspace))
	return bed.Site(t, rig.Options{Sources: sources}), keyspace
}

func putReadings(t *testing.T, keyspace string, id int, from time.Time, step time.Duration, n int) {
	for i := range n {
		bed.Exec(t, "INSERT INTO "+keyspace+".readings (id, at, watts) VALUES (?, ?, ?)", vehicle(id), from.Add(time.Duration(i)*step), i)
	}
}

func TestPlainCQLReadsACalendar(t *testing.T) {
	t.Parallel()
	cases := []struct{ view, bucket, where, from, until string }{
		{"by_month", "column: month, unit: month", "month = '2026-03'", "2026-03-01T00:00:00Z", "2026-04-01T00:00:00Z"},
		{"by_month_number", "column: month, unit: month, type: int", "month = 202603", "2026-03-01T00:00:00Z", "2026-04-01T00:00:00Z"},
		{"by_hour", "column: bucket, unit: hour", "bucket = '2024-05-01T13'", "2024-05-01T13:00:00Z", "2024-05-01T14:00:00Z"},
		{"by_day", "column: bucket_epoch_day, unit: day, type: int", "bucket_epoch_day = 20612", "2026-06-08T00:00:00Z", "2026-06-09T00:00:00Z"},
		{"by_local_day", "column: day, unit: day, type: date, timezone: Europe/London", "day = '2026-03-29'", "2026-03-29T00:00:00Z", "2026-03-29T23:00:00Z"},
	}
	var views []string
	for _, c := range cases {
		views = append(views, fmt.Sprintf("{kind: history, name: %s, bucket: {%s}}", c.view, c.bucket))
	}
	site, keyspace := legacy(t, "", views...)
	// The rows around each bucket's beginning are backfilled, and those around its end come from the log.
	for _, c := range cases {
		putReadings(t, keyspace, 1, date(c.from).Add(-3*time.Millisecond), time.Millisecond, 6)
		putReadings(t, keyspace, 2, date(c.from), time.Second, 2)
	}
	site.MustRun(t, "init")
	site.MustRun(t, "backfill")
	site.MustStart(t)
	for _, c := range cases {
		putReadings(t, keyspace, 1, date(c.until).Add(-3*time.Millisecond), time.Millisecond, 6)
		bed.Exec(t, "DELETE FROM "+keyspace+".readings WHERE id = ? AND at = ?", vehicle(1), date(c.from).Add(time.Millisecond))
		bed.Exec(t, "UPDATE "+keyspace+".readings SET watts = 99 WHERE id = ? AND at = ?", vehicle(1), date(c.from))
	}
	site.MustConverge(t)

	for _, c := range cases {
		want := lines(t, "SELECT at, watts FROM "+keyspace+".readings WHERE id = ? AND at >= ? AND at < ?", vehicle(1), date(c.from), date(c.until))
		require.GreaterOrEqual(t, len(want), 5)
		assert.Equal(t, want, lines(t, "SELECT at, watts FROM "+keyspace+"."+c.view+" WHERE id = ? AND "+c.where, vehicle(1)), c.where)
	}
	assert.Equal(t, []string{
		`{"column_name": "at", "kind": "clustering", "position": 0}`, `{"column_name": "id", "kind": "partition_key", "position": 0}`,
		`{"column_name": "month", "kind": "partition_key", "position": 1}`, `{"column_name": "watts", "kind": "regular", "position": -1}`,
	}, lines(t, "SELECT column_name, kind, position FROM system_schema.columns WHERE keyspace_name = ? AND table_name = 'by_month'", keyspace))

	bed.Exec(t, "DELETE FROM "+keyspace+".readings WHERE id = ?", vehicle(1))
	site.MustConverge(t)
	site.MustRun(t, "verify")
}

func TestInitAdvises(t *testing.T) {
	t.Parallel()
	site, keyspace := legacy(t, "",
		"{kind: history, name: by_month, bucket: {column: month, unit: month}}",
		"{kind: history, name: by_hour, bucket: {column: hour, unit: hour}, retention: 60d}",
		"{kind: history, name: by_plan, bucket: auto}")
	assert.Contains(t, site.MustRun(t, "init", "--dry-run"), "-- by_month: disk: about 23 MB per million rows on each replica, before compression (from the column types)")
	putReadings(t, keyspace, 1, time.Now().Add(-time.Hour), 30*time.Second, 30)
	putReadings(t, keyspace, 2, time.Now().Add(-time.Hour), 200*time.Millisecond, 30)
	assert.Contains(t, site.MustRun(t, "init", "--dry-run"), "-- by_hour: disk: about 28 MB per million rows on each replica, before compression (from 40 rows of the source)")

	said := site.MustRun(t, "init")
	assert.Contains(t, said, `by_month: a bucket of one month will pass 100 MB for 1 of the 2 entities sampled: id="`+vehicle(2).String()+"\" would reach 308 MB at its pace. Use `unit: day`")
	assert.Equal(t, 1, strings.Count(said, "100 MB"))
	options := "SELECT compaction, read_repair, default_time_to_live FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?"
	assert.Regexp(t, `TimeWindowCompactionStrategy.*"compaction_window_size": "2".*"DAYS".*"NONE".*5184000`, lines(t, options, keyspace, "by_hour")[0])
	assert.NotRegexp(t, "TimeWindow|NONE", lines(t, options, keyspace, "by_month")[0])
}

func TestRetention(t *testing.T) {
	t.Parallel()
	site, keyspace := legacy(t, "",
		"{kind: history, name: by_day, bucket: {column: day, unit: day}, retention: 2d}",
		"{kind: history, name: by_plan, bucket: auto, retention: 2d}",
		"{kind: elasticsearch, name: $ks, index_per: day, retention: 2d}")
	site.MustRun(t, "init")
	old := "/" + keyspace + "-gt-" + time.Now().UTC().AddDate(0, 0, -4).Format("2006.01.02")
	_, err := bed.Search.Request(t.Context(), http.MethodPut, old, "")
	require.NoError(t, err)
	site.MustStart(t)
	putReadings(t, keyspace, 1, time.Now().Add(-60*time.Hour), 24*time.Hour, 3)
	site.MustConverge(t)

	for _, view := range []string{"by_day", "by_plan"} {
		var left []int
		rows := bed.Session.Query("SELECT TTL(watts) FROM " + keyspace + "." + view).IterContext(t.Context())
		for ttl := 0; rows.Scan(&ttl); {
			left = append(left, (ttl+1800)/3600)
		}
		require.NoError(t, rows.Close())
		assert.ElementsMatch(t, []int{12, 36}, left, "hours left in "+view)
	}
	rig.MustEventually(t, func() error {
		if _, err := bed.Search.Request(t.Context(), http.MethodGet, old, ""); err == nil || !strings.Contains(err.Error(), "index_not_found") {
			return fmt.Errorf("%s is still there: %w", old, err)
		}
		return nil
	})
}

func TestBadOptions(t *testing.T) {
	t.Parallel()
	site, keyspace := legacy(t, "", "{kind: history, name: h, bucket: auto}")
	for options, message := range map[string]string{
		"columns: [watts]":                                     "bucket",
		"bucket: auto, partition_size: 1GiB":                   "partition_size 1.0 GiB is outside",
		"bucket: auto, first_bucket: 90d":                      "first_bucket 90d is outside",
		"bucket: {column: m, unit: month}, keep_original: 1m":  "are for `bucket: auto`",
		"bucket: {column: watts, unit: month}":                 "the view's key has a column watts",
		"bucket: {column: m, unit: month, format: yyyy-MM-dd}": "does not fit unit month",
	} {
		require.NoError(t, site.SetSources(fmt.Sprintf("- {table: %s.readings, entity: id, time: at, views: [{kind: history, name: h, %s}]}", keyspace, options)))
		result := site.Try(t, "init")
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Stderr, message)
	}
}
