package status

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

func TestGini(t *testing.T) {
	assert.Zero(t, Gini(nil))
	assert.Zero(t, Gini(map[int64]int64{7: 100}))
	assert.InDelta(t, 0.25, Gini(map[int64]int64{1: 1, 2: 1, 3: 1, 4: 1}), 1e-9)
	assert.InDelta(t, 0.99, Gini(map[int64]int64{0: 99, 5: 1}), 1e-9)
}

func TestWrites(t *testing.T) {
	table, err := schema.NewTable(schema.TableID{}, "k", "t", []schema.Column{
		{Name: "id", Type: schema.MustParseType("text"), Role: schema.PartitionKey},
		{Name: "at", Type: schema.MustParseType("timestamp"), Role: schema.Clustering},
	})
	require.NoError(t, err)
	source, writes := &sinks.Source{Table: table, Entity: []int{0}, Time: 1}, &Writes{}
	count := func(id string, times int, tombstone bool) {
		row := source.Pack([][]byte{[]byte(id)})
		for range times {
			writes.Count(source, &row, tombstone)
		}
	}
	for id := range 60_000 {
		count(fmt.Sprint(id), 2, false)
	}
	assert.Zero(t, writes.Report(noon).Gini, "entities that write alike share no counters")

	for id := range 2 * maxNamed {
		count(fmt.Sprint("bus", id), 125, false)
	}
	count("runaway", 248_000, true)
	report := writes.Report(noon.Add(time.Minute))
	assert.InDelta(t, 0.5, report.TombstoneShare, 1e-9)
	assert.InDelta(t, 0.75, report.Gini, 0.02)
	require.Len(t, report.Hottest, hottestShown)
	assert.Equal(t, HotEntity{`id="runaway"`, 0.5}, report.Hottest[0])

	for i := range 20 {
		report = writes.Report(noon.Add(time.Duration(i+1) * halfLife))
	}
	assert.Equal(t, &WritesReport{}, report, "old changes fade")
}
