//go:build servers

package views

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/test/rig"
)

// exampleRows has, for each example, the values of a row at a time, after its entity.
var exampleRows = map[string]func(at time.Time) string{
	"fleet": func(at time.Time) string {
		return fmt.Sprintf("bucket, lat, lon, speed) VALUES (?, ?, %s, 51.5, -0.1, %d)", bucket(at), at.Hour())
	},
	"fleet-legacy": func(at time.Time) string {
		return fmt.Sprintf("lat, lon, speed) VALUES (?, ?, 51.5, -0.1, %d)", at.Hour())
	},
	"meters": func(at time.Time) string {
		return fmt.Sprintf("month, watts) VALUES (?, ?, %s, %d)", at.UTC().Format("'2006-01'"), at.Hour())
	},
	"meters-legacy": func(at time.Time) string { return fmt.Sprintf("watts) VALUES (?, ?, %d)", at.Hour()) },
	"sensors": func(at time.Time) string {
		return fmt.Sprintf("bucket_epoch_day, reading_value, metric_type, status_flags) VALUES (?, ?, %d, %d.5, 'pressure', 'ok')", at.Unix()/86400, at.Hour())
	},
}

// Half of the rows are there before init, and half come through the log.
func TestExamples(t *testing.T) {
	t.Parallel()
	schemas, err := filepath.Glob("../../examples/*.cql")
	require.NoError(t, err)
	require.Len(t, schemas, len(exampleRows))
	for name, row := range exampleRows {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := "../../examples/" + name
			cfg, err := config.Load(path + ".yaml")
			require.NoError(t, err)
			for statement := range strings.SplitSeq(strings.TrimSuffix(readFile(t, path+".cql"), ";\n"), ";\n") {
				bed.Exec(t, statement)
			}
			source := cfg.Sources[0]
			write := func(hoursAgo ...time.Duration) {
				for i := range 4 {
					id := fmt.Sprintf("00000000-0000-4000-8000-%012d", i)
					if source.Lookup != nil {
						bed.Exec(t, fmt.Sprintf(`INSERT INTO %s JSON '{"%s": "%s", "%s": "group%d"}'`, source.Lookup, source.Entity[0], id, groupOf(source), i%2))
					}
					for _, ago := range hoursAgo {
						at := time.Now().Add(-ago * time.Hour)
						bed.Exec(t, fmt.Sprintf("INSERT INTO %s (%s, %s, %s", source.Table, source.Entity[0], source.Time, row(at)), id, at)
					}
				}
			}
			write(50, 26, 2)
			_, sources, _ := strings.Cut(readFile(t, path+".yaml"), "\nsources:\n")
			site := bed.Site(t, rig.Options{Sources: sources})
			site.MustRun(t, "init")
			site.MustRun(t, "backfill")
			require.NoError(t, site.Equal(t.Context()))

			write(0, 27, 1)
			site.MustRun(t, "run", "--once")
			require.NoError(t, site.Equal(t.Context()))
			site.MustRun(t, "verify")
		})
	}
}

func groupOf(source config.Source) string {
	if source.Position != nil {
		return "depot_id"
	}
	return "feeder_id"
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
