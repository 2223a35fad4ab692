package resync

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// A claim that the read does not reflect sends the read to every replica.
func TestClaimIsReflected(t *testing.T) {
	table, err := schema.NewTable(schema.TableID{1}, "ks", "r", []schema.Column{
		cql.Column("v", "text", schema.PartitionKey), cql.Column("at", "timestamp", schema.Clustering), cql.Column("note", "text", schema.Regular),
	})
	require.NoError(t, err)
	source, err := sinks.ResolveSource(config.Source{Table: config.TableName{Keyspace: "ks", Name: "r"}, Entity: []config.Identifier{"v"}, Time: "at"},
		schema.NewCatalog(table))
	require.NoError(t, err)
	const now = 1_000_000
	row := func(millis int64, note []byte, stamp int64) sinks.Row {
		return withStamp(source.Pack([][]byte{cql.Text("a"), cql.BigInt(millis), note}), stamp)
	}
	read := func(millis int64, note []byte, stamp int64) *sinks.Reading {
		return &sinks.Reading{Row: row(millis, note, stamp), Stamps: []int64{stamp}, Oldest: stamp}
	}
	x, y := cql.Text("x"), cql.Text("y")
	put, clearing := Claim{Row: row(5, x, 10)}, Claim{Row: row(5, nil, 10), Cleared: []int{2}}
	deletion, span := Claim{Row: row(5, nil, 10), Delete: true}, Claim{Row: row(0, nil, 10), Delete: true, Span: &sinks.Span{From: 4, To: 6}}
	expired := put
	expired.Expires = 1
	for name, c := range map[string]struct {
		claim        Claim
		source       *sinks.Reading
		newest, want bool
	}{
		"put, as read":                    {put, read(5, x, 10), false, true},
		"put, overwritten":                {put, read(5, y, 11), false, true},
		"put, older read":                 {put, read(5, x, 9), false, false},
		"put, tie with another value":     {put, read(5, y, 10), false, false},
		"put, no row":                     {put, nil, false, false},
		"expired put, no row":             {expired, nil, false, true},
		"expired put, what it overwrote":  {expired, read(5, y, 9), false, false},
		"null, as read":                   {clearing, read(5, nil, sinks.NoStamp), false, true},
		"null, value still there":         {clearing, read(5, x, 10), false, false},
		"delete, no row":                  {deletion, nil, false, true},
		"delete, written again":           {deletion, read(5, x, 11), false, true},
		"delete, row of the same instant": {deletion, read(5, x, 10), false, false},
		"late ping, newer one read":       {put, read(6, y, 1), true, true},
		"newest ping, older one read":     {put, read(4, y, 20), true, false},
		"range, newest is outside it":     {span, read(3, x, 1), true, true},
		"range, newest is inside it":      {span, read(6, x, 1), true, false},
	} {
		shape := sinks.NewShape(source, table.Column("note"))
		shape.Newest = c.newest
		require.Equal(t, c.want, c.claim.reflectedBy(shape, c.source, now), name)
	}
}

func TestEveryTimeIsInItsPeriod(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		millis := int64(random.Uint64()) >> random.IntN(64)
		slot := Slot(millis)
		stretch := InPeriod(1, Period(slot))
		require.True(t, stretch.From <= slot && slot <= stretch.To && slot != Timeless, millis)
	}
	require.Equal(t, []int32{-1, 0, 0, 1}, []int32{Slot(-1), Slot(0), Slot(SlotMillis - 1), Slot(SlotMillis)})
}

func TestLedgerEntriesOutliveTheirRows(t *testing.T) {
	for _, expires := range []int64{1, periodSeconds - 1, periodSeconds, 1_800_000_000} {
		require.Greater(t, Until(expires), expires+periodSeconds)
	}
	require.Zero(t, Until(0))
	require.Zero(t, Until(math.MaxInt32-1), "Cassandra takes no expiry past 2038")
}

func TestLifetime(t *testing.T) {
	cell := func(stamp int64, ttl []byte) [][]byte { return [][]byte{cql.BigInt(stamp), ttl} }
	for name, c := range map[string]struct {
		pairs          [][]byte
		stamp, expires int64
	}{
		"only nulls":       {[][]byte{nil, nil}, sinks.NoStamp, 0},
		"the last expiry":  {append(cell(7, cql.Int(30)), cell(9, cql.Int(10))...), 9, 130},
		"one cell lasts":   {append(cell(7, nil), cell(-9, cql.Int(10))...), 7, 0},
		"null lasts never": {append(cell(7, cql.Int(10)), nil, nil), 7, 110},
	} {
		stamp, expires := Lifetime(c.pairs, 100)
		require.Equal(t, []int64{c.stamp, c.expires}, []int64{stamp, expires}, name)
	}
}

func TestLookBeforeExpiryIsNeverLate(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		now := time.Now().Unix()
		row := sinks.Row{Entity: random.Uint64(), Expires: now + 2 + random.Int64N(1<<random.IntN(28))}
		due := BeforeExpiry(row).Due
		require.True(t, now < due && due <= row.Expires+1, "%d for %+v", due, row)
	}
}

func TestSweepCoversTheRingOnce(t *testing.T) {
	reached := cql.WholeRing.Start
	for _, tokens := range (Sweep{}).ranges() {
		require.Equal(t, reached, tokens.Start)
		require.Less(t, tokens.Start, tokens.End)
		reached = tokens.End
	}
	require.Equal(t, cql.WholeRing.End, reached)
}
