package fleet

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/geotail/geotail/geo"
)

const (
	rangeKM     = 15 // past this distance from its depot, a vehicle turns back
	topSpeed    = 90 // km/h
	kmPerDegree = 111.2
)

// motion is a vehicle's state on a flat map centred on its depot.
type motion struct {
	depot       geo.Point
	east, north float64 // km
	heading     float64 // radians anticlockwise from east
	speed       float64 // km/h
}

func newMotion(depot geo.Point, random *rand.Rand) motion {
	// Uniform in distance, so vehicles are densest near the depot.
	distance := rangeKM * random.Float64()
	sin, cos := math.Sincos(2 * math.Pi * random.Float64())
	return motion{
		depot: depot, east: distance * cos, north: distance * sin,
		heading: 2 * math.Pi * random.Float64(), speed: 60 * random.Float64(),
	}
}

// drive lets speed and heading wander, then moves on for the time given.
func (m *motion) drive(d time.Duration, random *rand.Rand) {
	wander := math.Sqrt(d.Seconds())
	m.speed = min(max(m.speed+2*wander*random.NormFloat64(), 0), topSpeed)
	m.heading += 0.1 * wander * random.NormFloat64()
	if math.Hypot(m.east, m.north) > rangeKM {
		m.heading = math.Atan2(-m.north, -m.east)
	}
	sin, cos := math.Sincos(m.heading)
	m.east += m.speed * d.Hours() * cos
	m.north += m.speed * d.Hours() * sin
}

// position has six decimals, as a GPS receiver reports it.
func (m *motion) position() geo.Point {
	lat := m.depot.Lat + m.north/kmPerDegree
	lon := m.depot.Lon + m.east/(kmPerDegree*math.Cos(m.depot.Lat*math.Pi/180))
	return geo.Point{Lat: math.Round(lat*1e6) / 1e6, Lon: math.Round(lon*1e6) / 1e6}
}
