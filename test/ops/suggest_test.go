//go:build servers

package ops_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/rig"
)

func suggestedConfigs(t *testing.T, bed *rig.Bed) {
	keyspace := bed.FleetKeyspace(t)
	pinger(t, bed, keyspace)(100)
	for _, statement := range []string{
		`CREATE TABLE $ks.readings (meter_id int, at timestamp, watts int, PRIMARY KEY (meter_id, at))`,
		`CREATE TABLE $ks.meters (meter_id int PRIMARY KEY, address text, feeder_id text)`,
		`INSERT INTO $ks.meters (meter_id, feeder_id) VALUES (1, 'north')`,
		`INSERT INTO $ks.readings (meter_id, at, watts) VALUES (1, '2026-03-04 05:00Z', 9)`,
		`CREATE TABLE $ks."Odd" ("Unit" text, d int, "seenAt" timeuuid, "Latitude" float, gps_lng float, metric_type text, PRIMARY KEY (("Unit", d), "seenAt"))`,
		`INSERT INTO $ks."Odd" ("Unit", d, "seenAt", "Latitude", gps_lng, metric_type) VALUES ('a', 20260304, maxTimeuuid('2026-03-04 05:00Z'), 1, 2, 'x')`,
		`CREATE TABLE $ks.unused (sensor text, day date, at timestamp, value double, PRIMARY KEY ((sensor, day), at))`,
	} {
		bed.Exec(t, strings.ReplaceAll(statement, "$ks", keyspace))
	}
	site := bed.Site(t, rig.Options{})
	for table, lines := range map[string][]string{
		"telemetry": {"entity: [vehicle_id]", "\n    bucket: {column: bucket, unit: hour}", "lookup: " + keyspace + ".vehicles", "group: depot_id", "kind: geohash"},
		"readings":  {"lookup: " + keyspace + ".meters", "group: feeder_id", "kind: history"},
		`"Odd"`:     {`entity: ['"Unit"']`, "unit: day, format: yyyyMMdd", `{lat: '"Latitude"', lon: gps_lng}`, "group: metric_type"},
		"unused":    {"entity: [sensor]", "# bucket: {column: day,"},
	} {
		suggested := site.MustRun(t, "config", "suggest", keyspace+"."+table)
		for _, line := range append(lines, "kind: elasticsearch", "cdc_raw: "+site.CDCRaw) {
			assert.Contains(t, suggested, line)
		}
		require.NoError(t, os.WriteFile(site.ConfigFile, []byte(suggested), 0o600))
		bed.Exec(t, fmt.Sprintf("ALTER TABLE %s.%s WITH cdc = true", keyspace, table))
		site.MustRun(t, "init")
		site.MustRun(t, "backfill")
		require.NoError(t, site.Equal(t.Context()), suggested)
	}
	for table, text := range map[string]string{
		keyspace + ".telemtry": "did you mean " + keyspace + ".telemetry?",
		keyspace + ".vehicles": "is not a time series",
		"telemetry":            "name the keyspace too",
	} {
		refusal := site.Try(t, "config", "suggest", table)
		assert.Equal(t, rig.Result{Code: 1, Stderr: refusal.Stderr}, refusal)
		assert.Contains(t, refusal.Stderr, text)
	}
}
