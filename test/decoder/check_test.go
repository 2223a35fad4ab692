package decoder_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/internal/decode"
	"github.com/geotail/geotail/schema"
)

const fixtureDir = "../../cdc/commitlog/testdata"

// selection is what the server answered for one table.
type selection struct {
	reading
	Table schema.TableID `json:"table"`
	Rows  []string       `json:"rows"`
}

// TestFixturesFoldToSelect covers every log mode and version with segments and answers that `make fixtures` recorded.
func TestFixturesFoldToSelect(t *testing.T) {
	answers := must(filepath.Glob(filepath.Join(fixtureDir, "*", "selected.json.gz")))
	require.Len(t, answers, 8)
	for _, path := range answers {
		dir := filepath.Dir(path)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var catalog schema.Catalog
			var selections []selection
			readGzippedJSON(t, filepath.Join(dir, "catalog.json.gz"), &catalog)
			readGzippedJSON(t, path, &selections)
			checkFold(t, &catalog, segmentsIn(dir), selections)
		})
	}
}

func readGzippedJSON(t *testing.T, path string, into any) {
	t.Helper()
	require.NoError(t, json.NewDecoder(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(path)))))).Decode(into))
}

func segmentsIn(dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, "CommitLog-*.log")))
}

func segmentID(path string) int64 {
	_, id, _ := commitlog.ParseFileName(filepath.Base(path))
	return id
}

func forEachEntry(t *testing.T, segments []string, visit func(commitlog.Entry)) {
	t.Helper()
	for _, path := range segments {
		reader := commitlog.NewReader(bytes.NewReader(must(os.ReadFile(path))), segmentID(path))
		for reader.Finish(); ; {
			entry, err := reader.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err)
			visit(entry)
		}
	}
}

// checkFold decodes the log twice: for the tables with CDC, so that the others
// must be stepped over, and for all, so that Cassandra's own tables are decoded too.
func checkFold(t *testing.T, catalog *schema.Catalog, segments []string, selections []selection) {
	t.Helper()
	folded, lines := fold{}, decode.Lines{}
	some, all := commitlog.NewDecoder(catalog, func(t *schema.Table) bool { return t.CDC }), commitlog.NewDecoder(catalog, nil)
	forEachEntry(t, segments, func(entry commitlog.Entry) {
		require.NoError(t, some.Decode(entry.Mutation, func(c *commitlog.Change) error {
			require.True(t, c.Table.CDC)
			folded.add(c)
			return nil
		}))
		require.NoError(t, all.Decode(entry.Mutation, func(c *commitlog.Change) error {
			line, err := lines.Append(nil, c, entry.End)
			require.NoError(t, err)
			require.True(t, json.Valid(line), "%s", line)
			for i := range c.Cells {
				if _, valueType := c.Cells[i].Types(); valueType != nil && valueType.Kind != schema.Counter {
					checkJSONRoundTrip(t, valueType, c.Cells[i].Value)
				}
			}
			return nil
		}))
	})
	rows := 0
	for _, s := range selections {
		table := catalog.ByID(s.Table)
		got := folded.rows(table, s.reading)
		for i := range min(len(got), len(s.Rows)) {
			require.Equal(t, s.Rows[i], got[i], "row %d of %s", i, table)
		}
		require.Len(t, got, len(s.Rows), "rows of %s", table)
		rows += len(got)
	}
	require.Positive(t, rows)
	t.Logf("%d rows agree", rows)
}

func checkJSONRoundTrip(t *testing.T, typ *schema.Type, value []byte) {
	t.Helper()
	text := must(schema.AppendJSON(nil, typ, value))
	parsed, err := schema.ParseJSON(typ, text)
	require.NoError(t, err, "%s", text)
	if string(text) != "null" { // which NaN is too
		require.Zero(t, schema.Compare(typ, value, parsed), "%s %s: %x came back as %x", typ, text, value, parsed)
	}
}
