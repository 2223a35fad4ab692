package config

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "250ms": 250 * time.Millisecond, "1h30m": 90 * time.Minute, "30d": 30 * day, "30 D": 30 * day,
		"2w": 14 * day, "1.5d": 36 * time.Hour, "1d 12h": 36 * time.Hour,
	} {
		got, err := ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
		again, err := ParseDuration(Duration(got).String())
		require.NoError(t, err, text)
		assert.Equal(t, want, again, text)
	}
	for _, text := range []string{"", "30", "-5m", "24M", "1y", "24 months", "1,5h", "99999999w", "15000w15000w", "5m!"} {
		_, err := ParseDuration(text)
		assert.Error(t, err, text)
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]Size{"0": 0, "20GiB": 20 << 30, "1.5 gib": 3 << 29, "500MB": 500e6} {
		var got Size
		require.NoError(t, got.UnmarshalText([]byte(text)), text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"20", "1,5GiB", "-1GiB", "20%", "9EiB", "lots"} {
		assert.Error(t, new(Size).UnmarshalText([]byte(text)), text)
	}
}

func TestNamesFollowCQL(t *testing.T) {
	source := mustParse(t, `sources:
- table: Fleet."Pings"
  entity: [VehicleID, "Depot", '"Unit"', '"a""b"']
  time: at
  views: {kind: latest, name: '"Ops".Latest'}
`).Sources[0]
	assert.Equal(t, TableName{"fleet", "Pings"}, source.Table)
	assert.Equal(t, `fleet."Pings"`, source.Table.String())
	var folded, exact []string
	for _, id := range source.Entity {
		folded, exact = append(folded, id.Name()), append(exact, id.Exact())
	}
	assert.Equal(t, []string{"vehicleid", "depot", "Unit", `a"b`}, folded)
	assert.Equal(t, []string{"VehicleID", "Depot", "Unit", `a"b`}, exact)
	table, err := source.Views[0].Table("fleet")
	require.NoError(t, err)
	assert.Equal(t, TableName{"Ops", "latest"}, table)
}

func TestSecretSources(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GEOTAIL_TEST_KEY", "from env")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte("\uFEFFfrom file \r\n"), 0o600))
	path := filepath.Join(dir, "geotail.yaml")
	require.NoError(t, os.WriteFile(path, []byte(`
cassandra: {username: u, password: 007}
elasticsearch: {api_key: {env: GEOTAIL_TEST_KEY}}
listen: ":9480"
http: {token: {file: token}}
`+oneSource), 0o600))
	cfg, err := Load(path)
	require.NoError(t, err)
	assert.Equal(t, "007", cfg.Cassandra.Password.Reveal())
	assert.Equal(t, "from env", cfg.Elasticsearch.APIKey.Reveal())
	assert.Equal(t, "from file ", cfg.HTTP.Token.Reveal())
	assert.False(t, cfg.Elasticsearch.Password.IsSet())

	_, err = parse("http: {token: {env: GEOTAIL_TEST_UNSET}}\n" + oneSource)
	assert.ErrorContains(t, err, `:1: http.token: the environment variable "GEOTAIL_TEST_UNSET" is unset`)
	_, err = Parse([]byte("http: {token: {file: absent}}\n"+oneSource), path)
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestSecretsNeverPrint(t *testing.T) {
	cfg := mustParse(t, "cassandra: {username: u, password: hunter2}\n"+oneSource)
	var out bytes.Buffer
	logger := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(&out), zap.InfoLevel))
	for _, value := range []any{cfg, *cfg, cfg.Cassandra.Password, &cfg.Cassandra.Password, struct{ hidden Cassandra }{cfg.Cassandra}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d", "%p", "%w"} {
			fmt.Fprintf(&out, verb, value)
		}
		require.NoError(t, json.NewEncoder(&out).Encode(value))
		logger.Info("config", zap.Any("any", value), zap.Reflect("reflect", value))
	}
	assert.Contains(t, out.String(), "[redacted]")
	assert.NotContains(t, out.String(), "hunter2")
	assert.NotContains(t, out.String(), fmt.Sprintf("%x", "hunter2"))
}

func TestErrorsNeverQuoteSecrets(t *testing.T) {
	for _, text := range []string{
		"http:\n  token: *hunter2",
		"http:\n  token: !hunter2",
		"http:\n  token: !a hunter2",
		"http:\n  token: &hunter2",
		"http:\n  token: {hunter2}",
		"http:\n  token: [hunter2]",
		"http:\n  token: ${hunter2}",
		"http:\n  token: 'hunter2",
		"http:\n  token:hunter2",
		"http:\n  tokn: hunter2",
		"http: {token:hunter2}",
		"http: {token=hunter2}",
		"http: {token hunter2}",
		"http: {token: a,hunter2}",
		"http: {token: hunter2, token: hunter2}",
		"cassandra: cassandra://u:hunter2@db",
		"cassandra: {hosts: ['u:hunter2@db']}",
		"elasticsearch: {addresses: ['https://u:hunter2@es:9200']}",
		"elasticsearch: {addresses: ['https://u:12/hunter2@es:9200']}",
		"elasticsearch: {addresses: ['https://es:9200?api_key=hunter2']}",
	} {
		_, err := parse(text + "\n" + oneSource)
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "hunter2", text)
	}
}

func TestTLSVerifiesTheServer(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	dir := t.TempDir()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ca.pem"), ca, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "store.jks"), []byte{0xfe, 0xed}, 0o600))

	dial := func(settings string) error {
		cfg, err := Parse([]byte("cassandra: {tls: "+settings+"}\n"+oneSource), filepath.Join(dir, "g.yaml"))
		require.NoError(t, err)
		client, err := cfg.Cassandra.TLS.Config()
		if err != nil {
			return err
		}
		require.NotNil(t, client)
		conn, err := (&tls.Dialer{Config: client}).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
		if err != nil {
			return err
		}
		return conn.Close()
	}
	assert.NoError(t, dial("{ca: ca.pem}"))
	assert.ErrorContains(t, dial("true"), "unknown authority")
	assert.ErrorContains(t, dial("{ca: ca.pem, server_name: other.test}"), "not other.test")
	assert.ErrorContains(t, dial("{ca: store.jks}"), "holds no PEM certificate")
	assert.ErrorContains(t, dial("{cert: ca.pem, key: ca.pem}"), "load tls.cert")
	assert.Nil(t, mustParse(t, "cassandra: {tls: false}\n"+oneSource).Cassandra.TLS)
}

func FuzzParse(f *testing.F) {
	f.Add(oneSource)
	f.Add("cassandra: &a {tls: true, port: 1}\nelasticsearch: {<<: [*a]}\nstore_budget: 1GiB\n" + oneSource)
	f.Fuzz(func(t *testing.T, text string) {
		if bytes.Contains([]byte(text), []byte("file")) {
			return // would read whatever path the fuzzer made up
		}
		cfg, err := parse(text)
		if err != nil {
			require.ErrorContains(t, err, "g.yaml")
			return
		}
		require.NotEmpty(t, cfg.Sources[0].Views[0].Name)
	})
}
