//go:build servers

package ops_test

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/doctor"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

// Every secret has secretMark in it.
const (
	secretMark     = "hush7"
	rolePassword   = "role-" + secretMark
	searchPassword = "search-" + secretMark
)

// documented returns the first block of a language under a heading of docs/security.md.
func documented(t *testing.T, heading, language string) string {
	t.Helper()
	_, block, found := strings.Cut(section(t, "security.md", heading), "```"+language+"\n")
	require.True(t, found, heading)
	block, _, _ = strings.Cut(block, "```")
	return block
}

func TestSecuredServers(t *testing.T) {
	// The rig's oracle loads the config too, and t.Setenv forbids parallel subtests.
	require.NoError(t, os.Setenv("ROLE_PASSWORD", rolePassword))
	bed := rig.MustStartBed(t, rig.BedOptions{
		Cassandra: servers.CassandraOptions{Auth: true, ClientCerts: true, YAML: map[string]any{"permissions_validity": "0ms"}},
		Elasticsearch: servers.ElasticsearchOptions{Version: servers.Elasticsearch9, Secure: true, Accounts: []servers.Account{
			{Name: "geotail", Password: searchPassword, Role: documented(t, "Elasticsearch privileges", "json")},
			{Name: "reader", Password: searchPassword, Role: `{"cluster": ["manage_index_templates"], "indices": [{"names": ["*"], "privileges": ["read", "view_index_metadata"]}]}`},
		}},
	})
	inParallel(t, bed, map[string]func(*testing.T, *rig.Bed){
		"a first install": firstInstall, "missing grants": missingGrants, "wrong credentials": wrongCredentials,
	})
}

// securedOptions has one secret from the environment, and one in the file itself.
func securedOptions(bed *rig.Bed, role, sources string) rig.Options {
	files := bed.Node.Certificates
	return rig.Options{
		Sources: sources, Extra: "log_level: debug",
		Cassandra:     fmt.Sprintf("username: %s, password: {env: ROLE_PASSWORD}, tls: {ca: %q, cert: %q, key: %q}", role, files.CA, files.ClientCert, files.ClientKey),
		Elasticsearch: fmt.Sprintf("username: geotail, password: %s, tls: {ca: '%s'}", searchPassword, files.CA),
	}
}

func createRole(t *testing.T, bed *rig.Bed) string {
	role := rig.Name(t)
	bed.Exec(t, fmt.Sprintf("CREATE ROLE %s WITH LOGIN = true AND PASSWORD = '%s'", role, rolePassword))
	return role
}

var grantStatement = regexp.MustCompile(`GRANT [^;]+;`)

func assertNoSecret(t *testing.T, text string) {
	t.Helper()
	assert.NotContains(t, text, secretMark)
	assert.NotContains(t, text, base64.StdEncoding.EncodeToString([]byte("geotail:"+searchPassword)))
}

// firstInstall follows doctor's advice on a table that holds data, with the documented grants and no others.
func firstInstall(t *testing.T, bed *rig.Bed) {
	require.NoError(t, fleet.CreateSchema(t.Context(), bed.Session, "fleet", fleet.OneReplica))
	bed.Exec(t, "ALTER TABLE fleet.telemetry WITH cdc = false")
	ping := pinger(t, bed, "fleet")
	ping(200)
	role := createRole(t, bed)
	for _, grant := range grantStatement.FindAllString(documented(t, "Cassandra grants", "sql"), -1) {
		bed.Exec(t, strings.Replace(grant, "TO geotail", "TO "+role, 1))
	}
	site := bed.Site(t, securedOptions(bed, role, rig.FleetTables("fleet")+
		"    - {kind: history, name: archive, bucket: auto}\n    - {kind: elasticsearch, name: telemetry, retention: 30d}"))
	var shown strings.Builder
	run := func(args ...string) string {
		result := site.Try(t, args...)
		require.Zero(t, result.Code, "%v: %s", args, result)
		shown.WriteString(result.String())
		return result.Stdout
	}

	assert.Equal(t, []string{doctor.CheckInit, doctor.CheckDaemon, doctor.CheckSourceCDC}, diagnose(t, site).failing())
	run("init", "--dry-run")
	run("init")
	assert.Regexp(t, "(?s)^1. no daemon.*\n2. .*cdc = true.*\n3. .*geotail backfill.*3 problems", site.Try(t, "doctor").Stdout)
	require.NoError(t, site.Launch())
	awaitUnready(t, site, "healthy, and waiting for cdc")
	bed.Exec(t, "ALTER TABLE fleet.telemetry WITH cdc = true")
	awaitReady(t, site)
	run("backfill")
	ping(200)
	bed.Exec(t, "ALTER TABLE fleet.telemetry ADD fuel int")
	run("init")
	run("backfill")
	site.MustConverge(t)
	assert.Contains(t, run("doctor"), "No problems.")
	assert.Contains(t, run("query", "latest", "--group", "london"), "london")
	run("query", "box", "--lat", "51:52", "--view", "telemetry")
	run("query", "box", "--lat", "51:52", "--view", rig.FleetGeohash)
	for _, command := range []string{"verify", "status", "status --json", "status --cluster --json", "dead-letters", "schema export", "config check"} {
		run(strings.Fields(command)...)
	}

	passwordFile, empty, files := filepath.Join(site.Dir, "password"), filepath.Join(site.Dir, "empty.yaml"), bed.Node.Certificates
	require.NoError(t, os.WriteFile(passwordFile, []byte(rolePassword+"\n"), 0o600))
	require.NoError(t, os.WriteFile(empty, nil, 0o600))
	suggested := run("config", "suggest", "fleet.telemetry", "--config", empty, "--port", strconv.Itoa(bed.Node.Port), "--username", role,
		"--password-file", passwordFile, "--tls-ca", files.CA, "--tls-cert", files.ClientCert, "--tls-key", files.ClientKey)
	assert.Contains(t, suggested, "cdc_raw: "+bed.Node.CDCRaw)
	require.NoError(t, os.WriteFile(empty, []byte(suggested), 0o600))
	run("init", "--dry-run", "--config", empty)

	shown.WriteString(checkMetrics(t, site))
	site.MustStop(t)
	assert.Contains(t, run("status"), "stopped")
	assert.NotContains(t, site.Log(), "permission")
	assertNoSecret(t, shown.String()+site.Log())
	checkStateIsPrivate(t, site)
}

func checkMetrics(t *testing.T, site *rig.Site) string {
	rig.MustEventually(t, func() error {
		samples, err := site.Metrics(t.Context())
		for name, value := range samples {
			if value != 0 && (strings.HasPrefix(name, "geotail_view_lag_seconds") || strings.HasPrefix(name, "geotail_view_backlog_bytes")) {
				return fmt.Errorf("%s is %v while idle", name, value)
			}
		}
		return err
	})
	samples, err := site.Metrics(t.Context())
	require.NoError(t, err)
	assert.Contains(t, samples, `geotail_view_lag_seconds{view="telemetry"}`)
	assert.GreaterOrEqual(t, samples[`geotail_view_changes_total{view="telemetry"}`], 200.0)
	assert.Positive(t, samples["geotail_cdc_raw_limit_bytes"])
	_, body, err := site.Get(t.Context(), "/metrics")
	require.NoError(t, err)
	lint := exec.Command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(body)
	output, err := lint.CombinedOutput()
	assert.NoError(t, err, "%s", output)
	return body
}

func checkStateIsPrivate(t *testing.T, site *rig.Site) {
	require.NoError(t, filepath.WalkDir(site.StateDir, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		// A segment is a link to Cassandra's file, and has its mode.
		if !strings.HasPrefix(entry.Name(), "CommitLog-") {
			info, err := entry.Info()
			require.NoError(t, err)
			assert.Zero(t, info.Mode().Perm()&0o077, path)
			if !entry.IsDir() {
				assertNoSecret(t, readFile(t, path))
			}
		}
		return nil
	}))
}

// missingGrants has another role run init. The daemon's role gets only what doctor asks for.
func missingGrants(t *testing.T, bed *rig.Bed) {
	keyspace, role := bed.FleetKeyspace(t), createRole(t, bed)
	asAdmin := securedOptions(bed, servers.CassandraUser, rig.FleetTables(keyspace))
	asAdmin.Env = []string{"ROLE_PASSWORD=" + servers.CassandraPassword}
	bed.Site(t, asAdmin).MustRun(t, "init")

	site := bed.Site(t, securedOptions(bed, role, rig.FleetTables(keyspace)))
	found := diagnose(t, site)
	require.Equal(t, []string{doctor.CheckGrants}, found.failing(), found)
	advice := found.says(doctor.CheckGrants)
	assert.Contains(t, advice, "GRANT SELECT ON TABLE "+keyspace+".telemetry TO "+role)
	assert.NotContains(t, advice, "GRANT MODIFY ON TABLE "+keyspace+".telemetry TO")
	require.NoError(t, site.Launch())
	awaitProblem(t, site, doctor.CheckGrants, "GRANT MODIFY ON TABLE "+keyspace+"."+rig.FleetLatest+" TO")
	for _, grant := range grantStatement.FindAllString(advice, -1) {
		bed.Exec(t, grant)
	}
	pinger(t, bed, keyspace)(100)
	site.MustConverge(t)
	rig.MustEventually(t, func() error {
		_, err := site.Output(t.Context(), "doctor") // once a heartbeat has got through
		return err
	})

	require.NoError(t, site.SetSources(rig.FleetSources(keyspace)))
	editConfig(t, site, "username: geotail", "username: reader")
	assert.Contains(t, diagnose(t, site).says(doctor.CheckGrants), "user reader lacks create_index, maintenance, write")
}

func wrongCredentials(t *testing.T, bed *rig.Bed) {
	keyspace, role, files := bed.FleetKeyspace(t), createRole(t, bed), bed.Node.Certificates
	bed.Exec(t, "GRANT ALL ON KEYSPACE "+keyspace+" TO "+role)
	sources := rig.FleetSource(keyspace, "{kind: elasticsearch, name: telemetry}")
	site := bed.Site(t, securedOptions(bed, role, sources))
	ca, searchCA := fmt.Sprintf("ca: %q", files.CA), fmt.Sprintf("ca: '%s'", files.CA)
	clientCert := fmt.Sprintf(", cert: %q, key: %q", files.ClientCert, files.ClientKey)
	for _, mistake := range []struct{ old, replacement, message string }{
		{ca, fmt.Sprintf("ca: %q", files.WrongCA), "unknown authority.*set cassandra.tls.ca"},
		{ca + ",", "", "unknown authority.*set cassandra.tls.ca"},
		{ca, ca + ", server_name: other.geotail.test", "not other.geotail.test.*set cassandra.tls.server_name"},
		{clientCert, "", "set cassandra.tls.cert and key"},
		{", tls: {" + ca + clientCert + "}", "", "set cassandra.tls"},
		{"{env: ROLE_PASSWORD}", "wrong-" + secretMark, "correct cassandra.username and cassandra.password"},
		{"username: " + role + ", password: {env: ROLE_PASSWORD},", "", "set cassandra.username and cassandra.password"},
		{searchCA, fmt.Sprintf("ca: %q", files.WrongCA), "reach Elasticsearch.*unknown authority"},
		{searchCA, searchCA + ", server_name: other.geotail.test", "reach Elasticsearch.*not other.geotail.test"},
		{searchPassword, "wrong-" + secretMark, "401.*check elasticsearch.username and password"},
		{"https://", "https://geotail:" + searchPassword + "@", "holds credentials"},
	} {
		require.NoError(t, site.SetSources(sources))
		editConfig(t, site, mistake.old, mistake.replacement)
		result := site.Try(t, "doctor")
		assert.Equal(t, 1, result.Code)
		assert.Regexp(t, "(?s)"+mistake.message, result.String())
		assertNoSecret(t, result.String())
	}

	require.NoError(t, site.SetSources(sources))
	editConfig(t, site, ca, ca+", server_name: "+servers.ServerName)
	site.MustRun(t, "status", "--cluster")
	editConfig(t, site, "{env: ROLE_PASSWORD}", "wrong-"+secretMark)
	require.NoError(t, site.Launch())
	awaitUnready(t, site, "password are incorrect")
	site.MustStop(t)
	assertNoSecret(t, site.Log()+site.MustRun(t, "status", "--json"))
}

// apiKey has a proxy check the key, since the test build of Elasticsearch cannot issue one.
func apiKey(t *testing.T, bed *rig.Bed) {
	const key = "a2V5" + secretMark
	target, err := url.Parse(bed.Search.URL)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.EqualFold(r.Header.Get("Authorization"), "ApiKey "+key) {
			http.Error(w, `{"error": {"type": "security_exception", "reason": "unable to authenticate"}}`, http.StatusUnauthorized)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(gate.Close)

	keyspace := bed.FleetKeyspace(t)
	site := bed.Site(t, rig.Options{
		Sources: rig.FleetSource(keyspace, "{kind: elasticsearch, name: "+keyspace+"}"), SearchURL: gate.URL, Elasticsearch: "api_key: {file: key}",
	})
	keyFile := filepath.Join(site.Dir, "key")
	require.NoError(t, os.WriteFile(keyFile, []byte("wrong"+secretMark), 0o600))
	refusal := site.Try(t, "init")
	assert.Regexp(t, "401.*api_key", refusal.Stderr)
	require.NoError(t, os.WriteFile(keyFile, []byte(key+"\r\n"), 0o600))
	site.MustRun(t, "init")
	site.MustStart(t)
	pinger(t, bed, keyspace)(50)
	site.MustConverge(t)
	assertNoSecret(t, refusal.String()+site.Log())
}
