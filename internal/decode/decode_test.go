package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/schema"
)

const example = "../../examples/segment"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func exampleSegment() string { return must(filepath.Glob(example + "/*.log"))[0] }

func decodeWith(t *testing.T, options Options) (out, problems string, err error) {
	if options.Catalog == nil {
		options.Catalog = must(ReadCatalog(example + "/catalog.json"))
	}
	if options.Paths == nil {
		options.Paths = []string{example}
	}
	var outBuffer, problemBuffer bytes.Buffer
	options.Out, options.Problems = &outBuffer, &problemBuffer
	err = Run(t.Context(), options)
	return outBuffer.String(), problemBuffer.String(), err
}

func writeFile(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestExample(t *testing.T) {
	out, problems, err := decodeWith(t, Options{})
	require.NoError(t, err)
	assert.Empty(t, problems)
	assert.Equal(t, string(must(os.ReadFile(example+"/changes.jsonl"))), out)
	// The recording above came from this code; these come from writes.cql.
	for _, part := range []string{
		`{"table":"fleet.telemetry","op":"insert","key":{"vehicle_id":"5f0c7a52-8d1e-4b7a-9c3e-2a6d41f0b901","bucket":"2024-05-01T13","event_time":"2024-05-01 13:00:00.000Z"},`,
		`"speed":{"value":28,"timestamp":1714568430000000,"ttl":86400,`,
		`"speed":{"value":null,"timestamp":1714568440000000,"ttl":null,"deleted":true}`,
		`"start":null,"end":{"key":{"event_time":"2024-05-01 13:30:00.000Z"},"inclusive":true},"timestamp":1714568460000000`,
		`"key":{"depot_id":"camden"},"static":true`,
		`"stops":{"value":["Euston", "Angel"],"timestamp":1714568480000000,"ttl":null,"deleted":false,"cleared_at":1714568479999999,`,
		`"elements":[{"path":"night","timestamp":1714568490000000,"ttl":null,"deleted":true}]`,
		`"count":3}]`,
	} {
		assert.Contains(t, out, part)
	}
}

func TestTableFilter(t *testing.T) {
	for pattern, lines := range map[string]int{"fleet.telemetry": 6, "FLEET.Shifts": 3, `"fleet"."trips"`: 1, "fleet.*": 10} {
		out, _, err := decodeWith(t, Options{Tables: []string{pattern}})
		require.NoError(t, err)
		assert.Equal(t, lines, strings.Count(out, "\n"), pattern)
	}
	out, _, err := decodeWith(t, Options{Tables: []string{"system_schema.*"}})
	require.NoError(t, err)
	assert.Contains(t, out, `"table":"system_schema.columns"`)
	_, _, err = decodeWith(t, Options{Tables: []string{"telemetry"}})
	assert.ErrorContains(t, err, "write KEYSPACE.TABLE")
}

func TestStats(t *testing.T) {
	out, _, err := decodeWith(t, Options{Stats: true})
	require.NoError(t, err)
	var got stats
	require.NoError(t, json.Unmarshal([]byte(out), &got))
	assert.EqualValues(t, 10, got.Changes)
	assert.Equal(t, map[string]int64{"insert": 2, "update": 1, "delete": 1, "delete_range": 1, "delete_partition": 1}, got.Tables["fleet.telemetry"])
}

func TestDamageIsReportedAndTheRestPrinted(t *testing.T) {
	data := must(os.ReadFile(exampleSegment()))
	data[bytes.Index(data, []byte("2024-05-01T12"))] ^= 1
	path := writeFile(t, filepath.Base(exampleSegment()), data)
	out, problems, err := decodeWith(t, Options{Paths: []string{path}})
	require.Error(t, err)
	assert.Regexp(t, `^.*CommitLog-.*\.log: segment \d+ is damaged at offset \d+: an entry fails its checksum\n$`, problems)
	assert.Equal(t, 9, strings.Count(out, "\n"))
}

func TestFilesThatCannotBeRead(t *testing.T) {
	encrypted := must(filepath.Glob("../../cdc/commitlog/testdata/*encrypted/*.log"))[0]
	out, problems, err := decodeWith(t, Options{Paths: []string{encrypted, example + "/writes.cql", writeFile(t, "CommitLog-7-1_cdc.idx", []byte("88")), exampleSegment()}})
	require.Error(t, err)
	assert.Contains(t, problems, "uses encryption")
	assert.Contains(t, problems, "writes.cql: this is not a commit log segment")
	assert.Equal(t, 2, strings.Count(problems, "\n"))
	assert.Equal(t, 10, strings.Count(out, "\n"))

	_, _, err = decodeWith(t, Options{Paths: []string{t.TempDir()}})
	assert.ErrorContains(t, err, "found no segment")
}

func TestUnknownTableIsReportedOnce(t *testing.T) {
	all := must(ReadCatalog(example + "/catalog.json"))
	missing := all.Table("fleet", "telemetry")
	catalog := schema.NewCatalog(slices.DeleteFunc(all.Tables(), func(t *schema.Table) bool { return t == missing })...)
	out, problems, err := decodeWith(t, Options{Catalog: catalog})
	require.Error(t, err)
	assert.Equal(t, 1, strings.Count(problems, fmt.Sprintf("table id %s is not in the catalog", missing.ID)))
	assert.Equal(t, 4, strings.Count(out, "\n"))

	_, problems, err = decodeWith(t, Options{Catalog: catalog, Tables: []string{"fleet.trips"}})
	require.NoError(t, err)
	assert.NotEmpty(t, problems)
}

func TestSegmentsComeInLogOrder(t *testing.T) {
	later, earlier := writeFile(t, "CommitLog-7-10.log", nil), writeFile(t, "CommitLog-8-9.log", nil)
	assert.Equal(t, []string{earlier, later}, must(listSegments([]string{later, earlier})))
}

func TestCatalogAsShellsSaveIt(t *testing.T) {
	text := strings.ReplaceAll(string(must(os.ReadFile(example+"/catalog.json"))), "\n", "\r\n")
	utf16 := []byte{0xff, 0xfe}
	for _, c := range []byte(text) {
		utf16 = append(utf16, c, 0)
	}
	for _, data := range [][]byte{[]byte("\uFEFF" + text), utf16} {
		assert.Equal(t, must(ReadCatalog(example+"/catalog.json")), must(ReadCatalog(writeFile(t, "catalog.json", data))))
	}
	_, err := ReadCatalog(example + "/writes.cql")
	assert.ErrorContains(t, err, "geotail schema export")
}

type fullDisk struct{}

var errFull = errors.New("no space left on device")

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestWriteErrorEndsTheRun(t *testing.T) {
	err := Run(t.Context(), Options{Catalog: must(ReadCatalog(example + "/catalog.json")), Paths: []string{example}, Out: fullDisk{}})
	assert.ErrorIs(t, err, errFull)
}
