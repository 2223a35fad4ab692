//go:build servers

package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/test/rig"
)

func TestPartitionsCommand(t *testing.T) {
	t.Parallel()
	site, keyspace := legacy(t, "",
		"{kind: history, name: by_month, bucket: {column: month, unit: month}}",
		"{kind: history, name: by_hour, bucket: {column: hour, unit: hour}}",
		"{kind: history, name: by_plan, bucket: auto}",
		"{kind: latest, name: newest, group: watts}")
	source := keyspace + ".readings"
	before := site.Try(t, "partitions")
	assert.Equal(t, 1, before.Code)
	assert.Contains(t, before.Stdout, source+" (source): 0 rows in 0 partitions")
	assert.Contains(t, before.Stdout, "run `geotail init`")

	site.MustRun(t, "init")
	site.MustStart(t)
	// A row takes 23 bytes. One id writes each millisecond, 2 GB a day; nine write once.
	began := time.Now().Truncate(time.Hour)
	putReadings(t, keyspace, 0, began, time.Millisecond, 891)
	for id := 1; id <= 9; id++ {
		putReadings(t, keyspace, id, began, 0, 1)
	}
	for range 100 {
		bed.Exec(t, "DELETE FROM "+source+" WHERE id = ? AND at = 0", vehicle(1))
	}
	site.MustConverge(t)

	var tables []gjson.Result
	rig.MustEventually(t, func() error {
		tables = gjson.Get(site.MustRun(t, "partitions", "--json", "--top", "3"), "tables").Array()
		if changes := tables[0].Get("log.changes").Int(); changes != 1000 {
			return fmt.Errorf("the heartbeat tells of %d changes", changes)
		}
		return nil
	})
	require.Len(t, tables, 5)
	hot := `id="` + vehicle(0).String() + `"`
	for path, want := range map[string]any{
		"table": source, "scanned": 1, "partitions": 10, "rows": 900, "bytes.p50": 23, "bytes.max": 891 * 23, "widening": 1, "fix": "`bucket: auto`",
		"widest.#": 3, "widest.0.key": hot, "hottest.0.key": hot, "hottest.0.recent_writes": 891, "soonest.0.bytes_per_day": 23 * 86_400_000,
		"log.tombstone_share": 0.1, "log.hottest.0.key": hot, "log.hottest.0.share": 0.891, "node.most_tombstones_per_read": 1,
	} {
		assert.Equal(t, fmt.Sprint(want), tables[0].Get(path).String(), path)
	}
	assert.InDelta(t, 0.89, tables[0].Get("write_gini").Num, 0.01)
	assert.WithinDuration(t, time.Now().Add(100e6*time.Millisecond/23), tables[0].Get("soonest.0.wide_at").Time(), 5*time.Minute)
	assert.Zero(t, tables[2].Get("widening").Int(), "an hour ends first")
	assert.Zero(t, tables[3].Get("widening").Int(), "a plan splits it")
	assert.EqualValues(t, 86_400_000, tables[3].Get("plan.0.rules.0.width").Int())
	assert.EqualValues(t, 10, tables[4].Get("rows").Int())

	text := site.MustRun(t, "partitions", "--view", source, "--view", "by_plan")
	assert.Contains(t, text, "Warning: 0 past 100 MB, and 1 more will pass it. A history view with `bucket: auto` would keep them small")
	assert.Regexp(t, `all keys +plan +settled +- +- +1d each`, text)
	assert.NotContains(t, text, "by_month")
	assert.Regexp(t, `(?s)500 rows.*Sample: the scan stopped.*over 1\d kB`, site.MustRun(t, "partitions", "--view", source, "--rows", "500"))

	metrics, err := site.Metrics(t.Context())
	require.NoError(t, err)
	assert.InDelta(t, 0.1, metrics[`geotail_source_tombstone_ratio{source="`+source+`"}`], 1e-9)
	assert.InDelta(t, 0.891, metrics[`geotail_source_hottest_entity_ratio{source="`+source+`"}`], 1e-9)
	assert.EqualValues(t, 86_400, metrics[`geotail_view_bucket_seconds{view="by_plan"}`])

	for flags, message := range map[string]string{"--top 0": "outside 1 to", "--window soon": "--window is", "--rows -1": "0 for no limit", "--view by_mnth": "by_month"} {
		result := site.Try(t, append([]string{"partitions"}, strings.Fields(flags)...)...)
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Stderr, message)
	}
}
