package measure

import (
	"context"
	"hash/maphash"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// PingSum stands for a set of pings, whatever their order.
type PingSum struct {
	Rows int
	Hash uint64
}

// Ping is what every table and index of the fleet has.
type Ping struct {
	Vehicle  gocql.UUID
	Millis   int64
	Lat, Lon float64
}

var pingSeed = maphash.MakeSeed()

// Add puts a ping in the set.
func (s *PingSum) Add(p Ping) {
	s.Rows++
	s.Hash += maphash.Comparable(pingSeed, p)
}

// SumPings reads a table, with a WHERE clause that may be empty.
func SumPings(ctx context.Context, session *gocql.Session, table, where string, values ...any) (sum PingSum, err error) {
	rows := session.Query("SELECT vehicle_id, event_time, lat, lon FROM "+table+" "+where, values...).PageSize(5000).IterContext(ctx)
	for p := (Ping{}); rows.Scan(&p.Vehicle, &p.Millis, &p.Lat, &p.Lon); {
		sum.Add(p)
	}
	return sum, rows.Close()
}
