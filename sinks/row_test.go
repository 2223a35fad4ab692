package sinks

import (
	"encoding/binary"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
)

// testShape's rows are tenant, unit, at, lat and lon. Its entity is the unit, then the tenant.
func testShape(t *testing.T) *Shape {
	table, err := schema.NewTable(schema.TableID{1}, "ks", "r", []schema.Column{
		cql.Column("tenant", "text", schema.PartitionKey), cql.Column("unit", "text", schema.PartitionKey),
		cql.Column("at", "timestamp", schema.Clustering),
		cql.Column("lat", "double", schema.Regular), cql.Column("lon", "double", schema.Regular),
	})
	require.NoError(t, err)
	source, err := ResolveSource(config.Source{
		Table: config.TableName{Keyspace: "ks", Name: "r"}, Entity: []config.Identifier{"unit", "tenant"}, Time: "at",
		Position: &config.Position{Lat: "lat", Lon: "lon"},
	}, schema.NewCatalog(table))
	require.NoError(t, err)
	return NewShape(source, source.Lat, source.Lon)
}

func double(value float64) []byte { return binary.BigEndian.AppendUint64(nil, math.Float64bits(value)) }

func ping(shape *Shape, tenant, unit string, millis int64, regular ...[]byte) *Row {
	return new(shape.Pack(append([][]byte{cql.Text(tenant), cql.Text(unit), cql.BigInt(millis)}, regular...)))
}

func TestRowKeepsNullAndEmptyApart(t *testing.T) {
	shape := testShape(t)
	row := ping(shape, "", "u", 7, nil, []byte{})
	require.Equal(t, [][]byte{{}, {'u'}, cql.BigInt(7), nil, {}}, row.Values(nil, 5))
	require.EqualValues(t, 7, row.Millis)
	require.NotEqual(t, shape.Digest(row), shape.Digest(ping(shape, "", "u", 7, []byte{}, nil)))

	key := shape.Row(shape.Key(row))
	require.Equal(t, [][]byte{{}, {'u'}, cql.BigInt(7), nil, nil}, key.Values(nil, 5))
}

func TestEntityKeyKeepsItsColumnsApart(t *testing.T) {
	shape := testShape(t)
	row := ping(shape, "ab", "c", 1)
	require.NotEqual(t, row.Entity, ping(shape, "b", "ca", 1).Entity)
	require.Equal(t, row.Entity, shape.EntityRow(shape.EntityKey(row)).Entity)
	require.Equal(t, [][]byte{[]byte("c"), []byte("ab")}, shape.EntityValues(shape.EntityKey(row)))
}

func TestCovered(t *testing.T) {
	shape := testShape(t)
	of := ping(shape, "t", "a", 0)
	covered := Covered(shape.Source, []Span{{of, 2, 3}, {of, 9, 9}})
	for millis, want := range map[int64]bool{1: false, 2: true, 3: true, 4: false, 9: true} {
		require.Equal(t, want, covered(ping(shape, "t", "a", millis)), millis)
	}
	require.False(t, covered(ping(shape, "t", "b", 2)))
}

// mapView holds the rows that have a position.
type mapView struct {
	View
	shape *Shape
}

func (v mapView) Shape() *Shape { return v.shape }

func (v mapView) Locate(row *Row) Cause {
	_, cause := v.shape.Position(row)
	return cause
}

func TestAdmit(t *testing.T) {
	const now, hour = 1_800_000_000_000, 3_600_000
	shape := testShape(t)
	shape.Retention = time.Hour
	for name, c := range map[string]struct {
		millis, expires int64
		lat             []byte
		cause           Cause
		wantExpires     int64
	}{
		"retention ends the life":  {now, 0, double(1), "", (now + hour) / 1000},
		"a shorter TTL stays":      {now, now/1000 + 5, double(90), "", now/1000 + 5},
		"as far ahead as allowed":  {now + MaxAheadMillis, now/1000 + 5, double(1), "", now/1000 + 5},
		"too far ahead":            {millis: now + MaxAheadMillis + 1, lat: double(1), cause: ClockAhead},
		"past the retention":       {millis: now - hour, lat: double(1), cause: Expired},
		"retention ends at 1970":   {millis: -hour, lat: double(1), cause: Expired},
		"expires this very second": {millis: now, expires: now / 1000, lat: double(1), cause: Expired},
		"no time":                  {millis: NoTime, lat: double(1), cause: BadTime},
		"null latitude":            {millis: now, cause: NoPosition},
		"empty latitude":           {millis: now, lat: []byte{}, cause: NoPosition},
		"NaN":                      {millis: now, lat: double(math.NaN()), cause: NotANumber},
		"infinite":                 {millis: now, lat: double(math.Inf(1)), cause: OutOfRange},
		"huge":                     {millis: now, lat: make([]byte, maxRowBytes), cause: TooLarge},
	} {
		row := ping(shape, "t", "u", c.millis, c.lat, double(2))
		row.Expires = c.expires
		require.Equal(t, c.cause, Admit(mapView{shape: shape}, row, now), name)
		if c.cause == "" {
			require.Equal(t, c.wantExpires, row.Expires, name)
		}
	}
}
