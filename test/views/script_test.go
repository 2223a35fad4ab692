//go:build servers

package views

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const longestShortTTL = 3 // seconds

// script makes one seed's statements. It draws keys, values and timestamps from
// small sets, so that changes collide.
type script struct {
	seed     int
	random   *rand.Rand
	vehicles []*vehicle
	// played has each vehicle's statements, for the report of a failure.
	played map[string][]string
}

type vehicle struct {
	name, table string
	// times ends with the newest.
	times  []time.Time
	stamps []int64
	last   string
}

func newScript(seed int) *script {
	s := &script{seed: seed, random: rand.New(rand.NewPCG(uint64(seed), 1)), played: map[string][]string{}}
	now := time.Now().Truncate(time.Millisecond)
	for i, table := range []string{"hourly", "hourly", "legacy", "legacy"} {
		v := &vehicle{name: fmt.Sprintf("seed%d-%c", seed, 'a'+i), table: table}
		for _, ago := range []time.Duration{9 * 24 * time.Hour, 3 * time.Hour, time.Hour + time.Millisecond, time.Hour} {
			v.times = append(v.times, now.Add(-ago))
		}
		s.vehicles = append(s.vehicles, v)
	}
	return s
}

func pick[T any](s *script, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *script) oneIn(n int) bool { return s.random.IntN(n) == 0 }

// round returns a few statements.
func (s *script) round() []string {
	statements := make([]string, s.random.IntN(4))
	for i := range statements {
		v := pick(s, s.vehicles...)
		if v.last == "" || !s.oneIn(15) { // or else a duplicate
			v.last = s.statement(v)
		}
		statements[i] = v.last
		s.played[v.name] = append(s.played[v.name], time.Now().Format("15:04:05.000 ")+v.last)
	}
	return statements
}

func (s *script) statement(v *vehicle) string {
	if v.table == "legacy" && (v.last == "" || s.oneIn(12)) && !s.oneIn(4) {
		return pick(s, "UPDATE $ks.vehicles SET owner = "+s.depot(), "UPDATE $ks.vehicles SET owner = 'A'",
			"UPDATE $ks.vehicles SET owner = 'B'", "DELETE FROM $ks.vehicles") + " WHERE v = '" + v.name + "'"
	}
	if s.oneIn(12) {
		// All of a batch's changes have one timestamp.
		return "BEGIN UNLOGGED BATCH " + s.change(v, "") + "; " + s.change(v, "") + "; " + s.change(v, "") + "; APPLY BATCH"
	}
	return s.change(v, s.stamp(v))
}

func (s *script) change(v *vehicle, stamp string) string {
	table, at := "$ks."+v.table, s.time(v)
	row := fmt.Sprintf("%s AND ts = %d", v.partition(at), at.UnixMilli())
	remove := func(cells, where string) string {
		return fmt.Sprintf("DELETE %s FROM %s %s WHERE %s", cells, table, using(stamp), where)
	}
	switch n := s.random.IntN(100); {
	case n < 30:
		return s.insert(v, s.fresh(v), stamp)
	case n < 50:
		return s.insert(v, at, stamp)
	case n < 72:
		columns, values := s.cells(3)
		for i := range columns {
			columns[i] += " = " + values[i]
		}
		return fmt.Sprintf("UPDATE %s %s SET %s WHERE %s", table, using(stamp, s.ttl()), strings.Join(columns, ", "), row)
	case n < 75:
		return fmt.Sprintf("UPDATE %s %s SET model = 'x' WHERE %s", table, using(stamp), v.partition(at))
	case n < 80:
		return remove(pick(s, "kwh", "lat", "depot", "depot, lat, lon, kwh"), row)
	case n < 91:
		return remove("", row)
	case n < 97:
		from := fmt.Sprintf(" AND ts %s %d", pick(s, ">", ">="), at.UnixMilli())
		to := fmt.Sprintf(" AND ts %s %d", pick(s, "<", "<="), s.time(v).UnixMilli())
		return remove("", v.partition(at)+pick(s, from, to, from+to))
	}
	return remove("", v.partition(at))
}

func (s *script) insert(v *vehicle, at time.Time, stamp string) string {
	columns, values := s.cells(pick(s, 1, 1, 1, 1, 1, 2))
	if v.table == "hourly" {
		columns, values = append(columns, "bucket"), append(values, bucket(at))
	}
	return fmt.Sprintf("INSERT INTO $ks.%s (v, ts, %s) VALUES ('%s', %d, %s) %s",
		v.table, strings.Join(columns, ", "), v.name, at.UnixMilli(), strings.Join(values, ", "), using(stamp, s.ttl()))
}

func bucket(at time.Time) string { return at.UTC().Format("'2006-01-02T15'") }

func (v *vehicle) partition(at time.Time) string {
	if v.table == "hourly" {
		return fmt.Sprintf("v = '%s' AND bucket = %s", v.name, bucket(at))
	}
	return "v = '" + v.name + "'"
}

// time returns a time that the vehicle has used, often one of its newest.
func (s *script) time(v *vehicle) time.Time {
	if s.oneIn(2) {
		return pick(s, v.times[len(v.times)-2:]...)
	}
	return pick(s, v.times...)
}

// fresh returns a time after all that the vehicle has used, but for one whose clock is a day ahead.
func (s *script) fresh(v *vehicle) time.Time {
	at := slices.MaxFunc([]time.Time{time.Now().Truncate(time.Millisecond), v.times[len(v.times)-1].Add(time.Millisecond)}, time.Time.Compare)
	if s.oneIn(30) {
		return at.Add(24 * time.Hour)
	}
	v.times = append(v.times, at)
	return at
}

// cells returns at least one column, and about one in so many, with values.
func (s *script) cells(oneIn int) (columns, values []string) {
	all := []string{s.depot(), pick(s, "52.52", "52.521", "48.1"), pick(s, "13.4", "13.4", "-0.1"), pick(s, "1", "2", "3", "null")}
	if s.oneIn(12) {
		all[1] = pick(s, "null", "NaN", "120")
	}
	certain := s.random.IntN(len(all))
	for i, column := range []string{"depot", "lat", "lon", "kwh"} {
		if s.oneIn(oneIn) || i == certain {
			columns, values = append(columns, column), append(values, all[i])
		}
	}
	return columns, values
}

func (s *script) depot() string {
	if s.oneIn(20) {
		return "null"
	}
	return pick(s, "'A'", "'A'", "'B'", "'C'")
}

func (s *script) ttl() string {
	if !s.oneIn(5) {
		return ""
	}
	return fmt.Sprint("TTL ", pick(s, 1, 2, longestShortTTL, 3600, 0))
}

// stamp is mostly the clock's time, but also one used before or beside it, two days ago, or ahead.
func (s *script) stamp(v *vehicle) string {
	stamp := time.Now().UnixMicro()
	switch n := s.random.IntN(40); {
	case n < 6 && v.stamps != nil:
		stamp = pick(s, v.stamps[max(len(v.stamps)-3, 0):]...) + pick(s, int64(-1), 0, 0, 1)
	case n < 8:
		stamp -= (48 * time.Hour).Microseconds()
	case n == 8:
		stamp += pick(s, time.Second, time.Second, time.Hour).Microseconds()
	}
	v.stamps = append(v.stamps, stamp)
	return fmt.Sprint("TIMESTAMP ", stamp)
}

func using(options ...string) string {
	if options = slices.DeleteFunc(options, func(option string) bool { return option == "" }); len(options) == 0 {
		return ""
	}
	return "USING " + strings.Join(options, " AND ")
}
