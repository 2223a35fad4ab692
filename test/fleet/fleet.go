// Package fleet simulates vehicles that drive around depots and report where they
// are. The same Config always gives the same pings, with or without a server.
package fleet

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math"
	"math/rand/v2"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/geotail/geotail/geo"
)

// How often vehicles ping.
const (
	SlowInterval = 30 * time.Second
	BusInterval  = 200 * time.Millisecond
)

// Config describes a fleet. The zero value is 60,000 vehicles, 200 of them buses, starting now.
type Config struct {
	Seed uint64
	// Vehicles counts the buses too. They are dealt to Depots in turn.
	Vehicles int
	// Buses is how many vehicles ping every BusInterval: one in 300 if zero, none if negative.
	Buses int
	// Start is the event time at which pings begin. Event time runs ahead of the
	// clock when pings are written faster than Rate, so start long runs in the past.
	Start time.Time
}

// Vehicle is a row of the registry.
type Vehicle struct {
	ID    gocql.UUID
	Depot string
	Bus   bool
}

// Ping is a row of the telemetry table.
type Ping struct {
	Vehicle gocql.UUID
	Time    time.Time // in UTC and whole milliseconds
	geo.Point
	Speed int // km/h
}

// Bucket is the hour that completes the ping's partition key.
func (p Ping) Bucket() string { return p.Time.UTC().Format("2006-01-02T15") }

// Fleet is one endless stream of pings: each call that takes some carries on from
// the last. It is not safe for concurrent use.
type Fleet struct {
	Vehicles []Vehicle

	start        time.Time
	random       *rand.Rand
	motions      []motion
	buses, other rota
}

// New returns a fleet that has not pinged yet.
func New(config Config) *Fleet {
	vehicles := cmp.Or(config.Vehicles, 60_000)
	buses := min(max(cmp.Or(config.Buses, vehicles/300), 0), vehicles)
	if config.Start.IsZero() {
		config.Start = time.Now()
	}
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], config.Seed)
	source := rand.NewChaCha8(seed)
	f := &Fleet{
		Vehicles: make([]Vehicle, vehicles),
		start:    config.Start.UTC().Truncate(time.Millisecond),
		random:   rand.New(source),
		motions:  make([]motion, vehicles),
		buses:    rota{size: int64(buses), interval: BusInterval},
		other:    rota{first: buses, size: int64(vehicles - buses), interval: SlowInterval},
	}
	for i := range f.Vehicles {
		var id gocql.UUID
		_, _ = source.Read(id[:])                       // never fails
		id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // version 4
		depot := Depots[i%len(Depots)]
		f.Vehicles[i] = Vehicle{ID: id, Depot: depot.ID, Bus: i < buses}
		f.motions[i] = newMotion(depot.Point, f.random)
	}
	return f
}

// Rate is the number of pings in a second of event time.
func (f *Fleet) Rate() float64 { return f.buses.rate() + f.other.rate() }

// Next returns the next ping in event-time order.
func (f *Fleet) Next() Ping {
	r := f.nextRota()
	vehicle, at := r.first+int(r.turn%r.size), f.start.Add(r.due())
	r.turn++
	m := &f.motions[vehicle]
	m.drive(r.interval, f.random)
	return Ping{Vehicle: f.Vehicles[vehicle].ID, Time: at, Point: m.position(), Speed: int(math.Round(m.speed))}
}

// Pings yields the next n pings.
func (f *Fleet) Pings(n int) iter.Seq[Ping] {
	return func(yield func(Ping) bool) {
		for range n {
			if !yield(f.Next()) {
				return
			}
		}
	}
}

func (f *Fleet) nextRota() *rota {
	if f.buses.due() <= f.other.due() {
		return &f.buses
	}
	return &f.other
}

// rota is a run of vehicles that ping in turn, spread evenly over their interval.
type rota struct {
	first      int
	size, turn int64
	interval   time.Duration
}

// due is the time from the start to the next turn.
func (r *rota) due() time.Duration {
	if r.size == 0 {
		return math.MaxInt64
	}
	return time.Duration(r.turn*r.interval.Milliseconds()/r.size) * time.Millisecond
}

func (r *rota) rate() float64 { return float64(r.size) / r.interval.Seconds() }
