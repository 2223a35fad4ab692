package fleet_test

import (
	"math"
	"slices"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/test/fleet"
)

var start = time.Date(2024, 5, 1, 13, 59, 0, 0, time.UTC)

func TestSeedDecidesThePings(t *testing.T) {
	pings := func(seed uint64) []fleet.Ping {
		return slices.Collect(fleet.New(fleet.Config{Seed: seed, Vehicles: 600, Start: start}).Pings(2000))
	}
	first, again := pings(1), pings(1)
	require.Equal(t, first, again)
	require.NotEqual(t, first, pings(2))
	require.Equal(t, "2024-05-01T13", first[0].Bucket())
	require.Equal(t, "2024-05-01T14", first[1999].Bucket())
}

func TestDefaultFleet(t *testing.T) {
	f := fleet.New(fleet.Config{})
	perDepot, buses := map[string]int{}, 0
	for _, v := range f.Vehicles {
		perDepot[v.Depot]++
		if v.Bus {
			buses++
		}
	}
	require.Len(t, perDepot, 40)
	require.Equal(t, 1500, perDepot["london"])
	require.Equal(t, 200, buses)
	require.InDelta(t, 200*5+59_800.0/30, f.Rate(), 1e-6)
}

func TestVehiclesKeepTheirPaceNearTheirDepots(t *testing.T) {
	km := func(a, b geo.Point) float64 {
		return 111.2 * math.Hypot(a.Lat-b.Lat, (a.Lon-b.Lon)*math.Cos(a.Lat*math.Pi/180))
	}
	for _, buses := range []int{-1, 2, 80} {
		f := fleet.New(fleet.Config{Vehicles: 80, Buses: buses, Start: start})
		index, last, clock := map[gocql.UUID]int{}, map[gocql.UUID]fleet.Ping{}, start
		for i, v := range f.Vehicles {
			index[v.ID] = i
		}
		for ping := range f.Pings(30_000) {
			require.False(t, ping.Time.Before(clock))
			i := index[ping.Vehicle]
			require.Less(t, km(fleet.Depots[i%len(fleet.Depots)].Point, ping.Point), 16.0)
			if before, ok := last[ping.Vehicle]; ok {
				interval := fleet.SlowInterval
				if f.Vehicles[i].Bus {
					interval = fleet.BusInterval
				}
				require.Equal(t, interval, ping.Time.Sub(before.Time))
				require.InDelta(t, ping.Speed, km(before.Point, ping.Point)/interval.Hours(), 4)
			}
			last[ping.Vehicle], clock = ping, ping.Time
		}
		require.Len(t, last, 80)
	}
}
