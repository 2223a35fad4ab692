package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const oneSource = "sources: [{table: k.t, entity: id, time: at, views: [{kind: latest, name: v}]}]\n"

func parse(text string) (*Config, error) { return Parse([]byte(text), "/etc/geotail/g.yaml") }

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	cfg, err := parse(text)
	require.NoError(t, err)
	return cfg
}

type testOptions struct {
	Group         Identifier   `yaml:"group"`
	TimeAs        Identifier   `yaml:"time_as"`
	Columns       []Identifier `yaml:"columns"`
	FlushInterval Duration     `yaml:"flush_interval"`
	Bucket        *Bucket      `yaml:"bucket"`
	Precision     int          `yaml:"precision"`
}

func TestExampleReadsTheSameHoweverItIsSaved(t *testing.T) {
	data, err := os.ReadFile(filepath.Join("testdata", "geotail.yaml"))
	require.NoError(t, err)
	clean := string(data)
	for name, text := range map[string]string{
		"clean":       clean,
		"bom, crlf":   "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"spacing":     strings.NewReplacer(": ", ":   ", "\n", "  \n\n").Replace(clean),
		"letter case": strings.NewReplacer("hour", "Hour", "kind: latest", "kind: LATEST", "fleet.", "Fleet.").Replace(clean),
		"markers":     "---\n" + clean + "---\n",
	} {
		t.Run(name, func(t *testing.T) {
			cfg := mustParse(t, text)
			require.Len(t, cfg.Sources, 2)
			fleet, meters := cfg.Sources[0], cfg.Sources[1]
			assert.Equal(t, TableName{"fleet", "telemetry"}, fleet.Table)
			assert.Equal(t, []Identifier{"vehicle_id"}, fleet.Entity)
			assert.Equal(t, &Position{"lat", "lon"}, fleet.Position)
			assert.Equal(t, &Bucket{Column: "bucket", Unit: "hour"}, fleet.Bucket)
			assert.Equal(t, &TableName{"fleet", "vehicles"}, fleet.Lookup)
			assert.Equal(t, "latest", meters.Views[1].Kind)

			options := testOptions{Precision: 5}
			require.NoError(t, meters.Views[1].Decode(&options))
			assert.Equal(t, testOptions{
				Group: "feeder_id", TimeAs: "last_reading_time", FlushInterval: Duration(5 * time.Minute), Precision: 5,
			}, options)
		})
	}
}

func TestDefaults(t *testing.T) {
	cfg := mustParse(t, "cassandra:\n"+oneSource)
	cfg.Sources = nil
	assert.Equal(t, &Config{
		Cassandra: Cassandra{Hosts: []string{"127.0.0.1"}, Port: 9042, Timeout: Duration(10 * time.Second)},
		CDCRaw:    "/var/lib/cassandra/cdc_raw", StateDir: "/var/lib/geotail", Listen: "127.0.0.1:9480", LogLevel: "info",
	}, cfg)
}

func TestPathsStartAtTheFile(t *testing.T) {
	cfg := mustParse(t, "state_dir: ../state\ncassandra: {tls: {ca: ca.pem}}\n"+oneSource)
	assert.Equal(t, "/etc/state", cfg.StateDir)
	assert.Equal(t, "/etc/geotail/ca.pem", cfg.Cassandra.TLS.CA)
}

func TestAnchorsAndMerges(t *testing.T) {
	cfg := mustParse(t, `sources:
- &first {table: k.a, entity: [x, y], time: at, lookup: reg, views: [&view {kind: history, name: a2, bucket: AUTO}]}
- {<<: *first, table: k.b, views: [{<<: *view, name: other.b2}]}
`)
	second := cfg.Sources[1]
	assert.Equal(t, TableName{"k", "b"}, second.Table)
	assert.Equal(t, []Identifier{"x", "y"}, second.Entity)
	assert.Equal(t, &TableName{"k", "reg"}, second.Lookup)
	var options testOptions
	require.NoError(t, second.Views[0].Decode(&options))
	assert.True(t, options.Bucket.Auto)
	table, err := second.Views[0].Table("k")
	require.NoError(t, err)
	assert.Equal(t, TableName{"other", "b2"}, table)
}

func TestAllProblemsComeInOnePass(t *testing.T) {
	_, err := Parse([]byte(`cassandra:
  host: [a]
  port: many
log_level: wraning
sources:
  - table: telemetry
    entitty: id
    time: at
    bucket: {column: b, unit: hours}
    views:
      - {kind: latest, name: v, retention: 30}
      - {kind: geohash, name: V}
`), "g.yaml")
	require.Error(t, err)
	assert.Equal(t, []string{
		`g.yaml:2: cassandra: unknown key "host"; did you mean "hosts"?`,
		`g.yaml:3: cassandra.port: expected a whole number, not "many"`,
		`g.yaml:4: log_level: unknown value "wraning"; expected one of debug, info, warn, error`,
		`g.yaml:6: sources.table: name the keyspace too, as KEYSPACE.telemetry`,
		`g.yaml:7: sources: unknown key "entitty"; did you mean "entity"?`,
		`g.yaml:9: sources.bucket.unit: unknown value "hours"; did you mean "hour"?`,
		`g.yaml:11: sources.views.retention: "30" is not a duration: expected a number with ms, s, m, h, d or w, such as 30d`,
		`g.yaml:12: view V: the view on line 11 has this name too: give each view its own`,
	}, strings.Split(err.Error(), "\n"))
}

func TestRefusals(t *testing.T) {
	bomb := "a: &a [x, x, x, x, x, x, x, x, x]\n"
	for name := 'b'; name < 'n'; name++ {
		bomb += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+", ", 9) + "]\n"
	}
	edit := func(from, to string) string { return strings.Replace(oneSource, from, to, 1) }
	for _, c := range []struct{ text, want string }{
		{"", "the file is empty"},
		{"# only a comment\n", "the file is empty"},
		{"just text", "expected a block with the keys cassandra,"},
		{strings.Repeat("#", maxFileSize+1), "too large"},
		{bomb, "aliases expanded"},
		{"a: &a [*a]", "aliases expanded"},
		{oneSource + "---\nlisten: x\n", ":2: a second YAML document"},
		{"cassandra:\n\thosts: [a]\n", ":2: this line is indented with a tab"},
		{oneSource + "listen:\u00a0x\n", ":2: this line has a no-break space"},
		{"```yaml\n" + oneSource + "```\n", ":1: this line is a Markdown code fence"},
		{"listen: [\n", "not valid YAML"},
		{"log_level: caf\xe9\n", "save the file as UTF-8"},
		{oneSource + oneSource, `:2: the key "sources" is already set on line 1`},
		{"log_level: info\n", "sources: is missing"},
		{"sources: []\n", "the list is empty"},
		{"state_dir:\n" + oneSource, "state_dir: has no value"},
		{"cdc_raw: /d\nstate_dir: /d/s\n" + oneSource, ":2: state_dir: must lie outside cdc_raw"},
		{"listen: 9480\n" + oneSource, "expected HOST:PORT"},
		{"listen: ':9480'\n" + oneSource, "set http.token"},
		{"http: {tile_url: tiles}\n" + oneSource, "tile_url: expected a URL"},
		{"http: {tls: {cert: c}}\n" + oneSource, "http.tls.key: is missing"},
		{"cassandra: {hosts: 'a, b'}\n" + oneSource, "expected a list of host names"},
		{"cassandra: {hosts: []}\n" + oneSource, "the list is empty"},
		{"cassandra: {port: 70000}\n" + oneSource, "from 1 to 65535"},
		{"cassandra: {timeout: 0}\n" + oneSource, "above zero"},
		{"cassandra: {username: u}\n" + oneSource, "username: needs password too"},
		{"cassandra: {tls: {key: k}}\n" + oneSource, "key: needs cert too"},
		{"cassandra: {tls: maybe}\n" + oneSource, "expected true, false"},
		{"cassandra:\n  tls:\n" + oneSource, "tls: has no value"},
		{"elasticsearch: {addresses: 'es:9200'}\n" + oneSource, "not a plain URL"},
		{"elasticsearch: {addresses: 'http://es', tls: true}\n" + oneSource, "start it with https://"},
		{"elasticsearch: {username: u, password: p, api_key: k}\n" + oneSource, "not both"},
		{edit("name: v", "name: t"), "it would overwrite k.t"},
		{edit("name: v", "name: ../v"), "expected up to 200 ASCII letters"},
		{edit("name: v}", "name: v}, {kind: geohash, name: k.v}"), "has this name too"},
		{edit("entity: id", "entity: 'a, b'"), "write a list in brackets"},
		{edit("entity: id", "entity: [a, a]"), "listed twice"},
		{edit("entity: id", "entity: at"), "part of the entity"},
		{edit("time: at", "time: at, bucket: auto"), "auto is for views"},
		{edit("time: at", "time: at, position: {latitude: a, lon: b}"), `did you mean "lat"?`},
		{edit("time: at", "time: at, position: {lat: a, lon: a}"), "the same column"},
		{edit("time: at", "time: at, bucket: {column: b, unit: day, timezone: Local}"), "not a time zone"},
	} {
		_, err := parse(c.text)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestViewOptionsAreStrict(t *testing.T) {
	cfg, err := Parse([]byte(`sources:
- table: k.t
  entity: id
  time: at
  views:
  - kind: latest
    name: my-view
    gruop: depot
    retension: 3d
    precision: 1.5
`), "g.yaml")
	require.NoError(t, err)
	view := cfg.Sources[0].Views[0]
	assert.EqualError(t, view.Decode(&testOptions{}), `g.yaml:8: view my-view: unknown key "gruop"; did you mean "group"?
g.yaml:9: view my-view: unknown key "retension"; did you mean "retention"?
g.yaml:10: view my-view: precision: expected a whole number, not "1.5"`)
	_, err = view.Table("k")
	assert.ErrorContains(t, err, `g.yaml:6: view my-view: "my-view" is not a table name`)
	err = cfg.Sources[0].Errorf("read: %w", os.ErrNotExist)
	assert.ErrorIs(t, err, os.ErrNotExist)
	assert.ErrorContains(t, err, "g.yaml:2: source k.t: read: ")
}
