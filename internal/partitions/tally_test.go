package partitions

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks"
)

var now = time.Date(2026, 3, 11, 0, 0, 0, 0, time.UTC)

func inDays(n int) int64 { return now.AddDate(0, 0, n).UnixMilli() }

// tenDays has grown by 5 MB a day until now.
func tenDays() measure {
	return measure{key: [][]byte{[]byte("a")}, rows: 1e6, bytes: 50e6, events: sinks.Span{From: inDays(-10), To: inDays(0)}, closes: math.MaxInt64}
}

func TestWideAt(t *testing.T) {
	m := tenDays()
	assert.WithinDuration(t, now.AddDate(0, 0, 10), m.wideAt(now), time.Minute)
	for why, change := range map[string]func(*measure){
		"its bucket ends": func(m *measure) { m.closes = inDays(9) },
		"its rows expire": func(m *measure) { m.life = 19 * int64(day) },
		"it is silent":    func(m *measure) { m.events = sinks.Span{From: inDays(-20), To: inDays(-10)} },
		"it has no pace":  func(m *measure) { m.events.From = m.events.To },
	} {
		m := tenDays()
		change(&m)
		assert.Zero(t, m.wideAt(now), why)
	}
}

func TestTally(t *testing.T) {
	sum := newTally(now, 2, func(key [][]byte) string { return string(key[0]) })
	for i := range int64(100_000) {
		size := 1 + i*7919%100_000
		sum.add(&measure{key: [][]byte{[]byte(strconv.FormatInt(size, 10))}, rows: 1, bytes: size, recent: size})
	}
	wide := tenDays()
	wide.key[0], wide.bytes = []byte("wide\x1b[2J"), 7400e6
	sum.add(&wide)
	table := sum.result()

	assert.Less(t, len(sum.sizes), 1000)
	assert.InEpsilon(t, 50_000, table.Bytes.P50, 0.02)
	assert.InEpsilon(t, 99_000, table.Bytes.P99, 0.02)
	assert.InDelta(t, 1.0/3, table.WriteGini, 0.01)
	assert.Equal(t, []string{"wide\x1b[2J", "100000", "100000", "99999"}, []string{table.Widest[0].Key, table.Widest[1].Key, table.Hottest[0].Key, table.Hottest[1].Key})
	var text strings.Builder
	require.NoError(t, Report{Tables: []Table{table}}.WriteTable(&text))
	assert.Regexp(t, `wide\\x1b\[2J +7.4 GB .* already +unit: hour`, text.String())
}

func TestLogWeighsNodesByTheirChanges(t *testing.T) {
	node := func(live bool, writes status.WritesReport) status.Node {
		return status.Node{Live: live, Report: &status.Report{Views: []status.ViewReport{{Source: "k.t", Writes: &writes}, {Source: "k.t"}}}}
	}
	cluster := status.Cluster{Nodes: []status.Node{
		node(true, status.WritesReport{Changes: 100, TombstoneShare: 1, Hottest: []status.HotEntity{{Key: "a", Share: 1}}}),
		node(true, status.WritesReport{Changes: 300, Hottest: []status.HotEntity{{Key: "b", Share: 0.5}}}),
		node(false, status.WritesReport{Changes: 999}), {},
	}}
	assert.Equal(t, &status.WritesReport{
		Changes: 400, TombstoneShare: 0.25, HottestShare: 0.375, Hottest: []status.HotEntity{{Key: "b", Share: 0.375}, {Key: "a", Share: 0.25}},
	}, Log(cluster, "k.t"))
	assert.Nil(t, Log(cluster, "k.other"))
}
