//go:build servers

package views

import (
	"fmt"
	"strings"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/require"
)

// One table has all that the fleet's has not: an entity of two columns in another order than the
// key's, a timeuuid, a second clustering column, float and decimal coordinates, and quoted names.
func TestUnusualShape(t *testing.T) {
	t.Parallel()
	w := newWorld(t, `
- table: $ks."Pings"
  entity: [unit, '"Tenant"']
  time: '"seenAt"'
  position: {lat: '"Lat"', lon: lon}
  lookup: $ks."Units"
  views:
    - {kind: latest, name: '"ByYard"', group: '"Yard"', time_as: '"lastSeen"'}
    - {kind: latest, name: by_tenant, group: '"Tenant"', columns: [select]}
    - {kind: geohash, name: '"OnMap"', precision: 6}
    - {kind: elasticsearch, name: $ks}
`, `CREATE TABLE $ks."Pings" ("Tenant" text, day date, unit int, "seenAt" timeuuid, sensor smallint, "Lat" float, lon decimal,
		"select" text, ok boolean, tags frozen<list<text>>, raw blob, notes map<text, text>, big bigint,
		PRIMARY KEY (("Tenant", day, unit), "seenAt", sensor)) WITH cdc = true`,
		`CREATE TABLE $ks."Units" ("Tenant" text, unit int, "Yard" int, PRIMARY KEY ("Tenant", unit))`)
	tenants := []string{`O'Brien "and" \sons`, "Łódź\n✓"}
	start := time.Now().Add(-time.Minute)
	var ids []gocql.UUID
	write := func() {
		for _, offset := range []time.Duration{0, 100, time.Second} { // the first two are in one millisecond
			id := gocql.UUIDFromTime(start.Truncate(time.Millisecond).Add(offset))
			ids = append(ids, id)
			for i := range 4 {
				w.exec(fmt.Sprintf(`INSERT INTO $ks."Pings" ("Tenant", day, unit, "seenAt", sensor, "Lat", lon, "select", ok, tags, raw, notes, big)
					VALUES (?, '2026-01-0%d', ?, ?, 1, 51.5%d, -0.1%[2]d50, ?, true, ['a', 'b'], 0xcafe, {'k': 'v'}, 9007199254740993)`, 1+len(ids)%2, len(ids)),
					tenants[i%2], i/2, id, tenants[1-i%2])
			}
		}
	}
	for i := range 4 {
		w.exec(`INSERT INTO $ks."Units" ("Tenant", unit, "Yard") VALUES (?, ?, ?)`, tenants[i%2], i/2, i%3)
	}
	write()
	w.MustRun(t, "init")
	w.MustRun(t, "backfill")
	require.NoError(t, w.Equal(t.Context()))

	w.MustStart(t)
	start = time.Now()
	write()
	w.converge()
	require.Equal(t, []int{4, 4, 24}, []int{w.count(`"ByYard"`), w.count("by_tenant"), w.count(`"OnMap"`)})

	const partition = `"Tenant" = ? AND day = ? AND unit = ?`
	w.exec(`UPDATE $ks."Pings" SET "Lat" = 1.1, notes['a'] = 'b' WHERE `+partition+` AND "seenAt" = ? AND sensor = 1`, tenants[0], "2026-01-01", 0, ids[5])
	w.exec(`DELETE FROM $ks."Pings" WHERE `+partition+` AND "seenAt" = ?`, tenants[1], "2026-01-01", 0, ids[5])
	w.exec(`DELETE FROM $ks."Pings" WHERE `+partition+` AND "seenAt" > ?`, tenants[0], "2026-01-01", 1, ids[1])
	w.exec(`DELETE FROM $ks."Pings" WHERE `+partition, tenants[1], "2026-01-02", 1)
	w.converge()
	require.Equal(t, 18, w.count(`"OnMap"`))
	w.MustRun(t, "verify")
}

func TestRefusalsNameTheCause(t *testing.T) {
	t.Parallel()
	w := newWorld(t, readings(), createReadings,
		`CREATE TABLE $ks.odd (v text, n int, ts timestamp, at timestamp, x int, y double, tags set<text>, pair tuple<int, int>, location text, lat double,
			PRIMARY KEY (v, ts, n)) WITH cdc = true`,
		"CREATE TABLE $ks.counts (v text, ts timestamp, hits counter, PRIMARY KEY (v, ts))",
		"CREATE TABLE $ks.taken (id int PRIMARY KEY)")
	odd := func(keys, view string) string { return "- {table: $ks.odd, " + keys + ", views: [" + view + "]}" }
	const plain = "entity: v, time: ts"
	for sources, words := range map[string]string{
		strings.Replace(readings(), "$ks.r", "$ks.rr", 1):                     "does not exist",
		strings.Replace(readings(), "lat: lat", "lat: latt", 1):               "no column latt",
		strings.Replace(readings(), "views:", "lookup: taken, views:", 1):     "must have the entity (v) as its primary key",
		"- {table: $ks.counts, " + plain + ", views: [" + searchView + "]}":   "hits is a counter",
		odd("entity: n, time: ts", searchView):                                "n is a clustering column",
		odd("entity: v, time: n", searchView):                                 "n is of type int",
		odd("entity: v, time: at", searchView):                                "at is not the first clustering column",
		odd(plain+", position: {lat: x, lon: y}", geohashView):                "x is of type int",
		odd(plain+", position: {lat: lat, lon: y}", searchView):               "location_as",
		odd(plain, geohashView):                                               "position",
		odd(plain, "{kind: latest, name: l, group: x, columns: [tags]}"):      "tags is a non-frozen",
		odd(plain, "{kind: latest, name: l, group: x, columns: [pair]}"):      "pair is a tuple",
		odd(plain, "{kind: latest, name: l, group: tags}"):                    "tags is of type set<text>",
		readings("{kind: latest, name: l, group: model}"):                     "model is a static column",
		readings("{kind: latest, name: l, group: depot, time_as: lat}"):       "time_as",
		readings("{kind: latest, name: l, group: region}"):                    "no column region",
		readings("{kind: latest, name: taken, group: depot}"):                 "exists with PRIMARY KEY ((id))",
		readings("{kind: geohash, name: g, precision: 12}"):                   "precision 12",
		readings("{kind: geohash, name: " + strings.Repeat("long", 11) + "}"): "shorten",
		readings("{kind: elasticsearch, name: Capital}"):                      "lower-case",
		readings("{kind: elasticsearch, name: $ks, lookup_columns: [depot]}"): "`lookup`",
		readings("{kind: geohsh, name: g}"):                                   "geohash",
	} {
		w.configure(sources)
		refusal := w.Try(t, "init")
		if refusal.Code != 1 || !strings.Contains(refusal.Stderr, words) {
			t.Errorf("%s\nshould be refused with %q: %s", sources, words, refusal)
		}
	}
	require.Len(t, w.selectJSON("table_name FROM system_schema.tables WHERE keyspace_name = '$ks'"), 4, "a refused init made tables")
}

func TestRetention(t *testing.T) {
	t.Parallel()
	const retention = time.Hour
	w := startWorld(t, readings("{kind: latest, name: r_latest, group: depot, retention: 1h}",
		"{kind: geohash, name: r_geohash, retention: 1h}", "{kind: elasticsearch, name: $ks, retention: 1h}"), createReadings)
	w.epoch = time.Now().Add(-retention).UnixMilli()
	const soon, later = 12_000, 600_000
	w.put(reading{v: "too old", ts: -1000})
	w.put(reading{v: "ages", ts: soon})
	w.put(reading{v: "stays", ts: soon})
	w.put(reading{v: "stays", ts: later})
	w.expect("too old", "")
	w.MustRun(t, "verify")

	time.Sleep(time.Until(time.UnixMilli(w.epoch + soon).Add(retention + time.Second)))
	w.expect("ages", "")
	w.MustRun(t, "backfill")
	w.expect("stays", fmt.Sprint("A@", later), later)
	require.Equal(t, 4, w.count("r"))
	w.MustRun(t, "verify")
}
