//go:build servers

package ops_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/doctor"
	"github.com/geotail/geotail/test/ops"
	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

func TestStockNode(t *testing.T) {
	bed := rig.MustStartBed(t, rig.BedOptions{Cassandra: servers.CassandraOptions{Restartable: true, YAML: map[string]any{"cdc_enabled": false}}})
	require.True(t, t.Run("cdc_enabled off", func(t *testing.T) { cdcDisabled(t, bed) }))
	inParallel(t, bed, map[string]func(*testing.T, *rig.Bed){
		"cdc off on the source":     cdcOffOnSource,
		"durable_writes off":        durableWritesOff,
		"a wrong directory":         wrongDirectory,
		"copies of segments":        copiedSegments,
		"foreign, found out late":   foreignWhileUnreachable,
		"no right to delete":        noRightToDelete,
		"views that differ":         viewsDiffer,
		"state_dir on another disk": stateOnAnotherFileSystem,
		"suggested configs":         suggestedConfigs,
		"an API key":                apiKey,
	})
}

// geohashSite has one view that is set up, of a fleet of its own.
func geohashSite(t *testing.T, bed *rig.Bed, options rig.Options) (site *rig.Site, keyspace string) {
	t.Helper()
	keyspace = bed.FleetKeyspace(t)
	options.Sources = rig.FleetSource(keyspace, "{kind: geohash, name: places}")
	site = bed.Site(t, options)
	site.MustRun(t, "init")
	return site, keyspace
}

// requireBlocked has doctor, `run --once` and a daemon, which it leaves running, each name one mistake.
func requireBlocked(t *testing.T, site *rig.Site, check, text string, laterSteps ...string) {
	t.Helper()
	found := diagnose(t, site)
	require.Equal(t, append([]string{check}, laterSteps...), found.failing(), found)
	require.Contains(t, found.says(check), text)
	once := site.Try(t, "run", "--once")
	require.Equal(t, 1, once.Code, once)
	require.Contains(t, once.Stderr, text)
	require.NoError(t, site.Launch())
	awaitUnready(t, site, text)
}

// cdcDisabled leaves the node with cdc_enabled on.
func cdcDisabled(t *testing.T, bed *rig.Bed) {
	site, keyspace := geohashSite(t, bed, rig.Options{RealCDCRaw: true})
	// Such a node does not store a table's cdc option either.
	requireBlocked(t, site, doctor.CheckCDCEnabled, "set cdc_enabled: true in cassandra.yaml, and restart the node",
		doctor.CheckDaemon, doctor.CheckSourceCDC, doctor.CheckBackfill)

	require.NoError(t, bed.Node.Stop(t.Context()))
	found := diagnose(t, site)
	assert.Contains(t, found.says(doctor.CheckCassandra), "start Cassandra")
	require.NoError(t, bed.Node.Start(t.Context(), map[string]any{"cdc_enabled": true}))
	var err error
	bed.Session, err = bed.Node.Session()
	require.NoError(t, err)
	awaitUnready(t, site, "waiting for cdc")
	bed.Exec(t, "ALTER TABLE "+keyspace+".telemetry WITH cdc = true")
	awaitReady(t, site)
	site.MustRun(t, "backfill")
	pinger(t, bed, keyspace)(50)
	site.MustConverge(t)
	assert.Contains(t, site.MustRun(t, "doctor"), "No problems.")
}

func cdcOffOnSource(t *testing.T, bed *rig.Bed) {
	site, keyspace := geohashSite(t, bed, rig.Options{})
	site.MustStart(t)
	bed.Exec(t, "ALTER TABLE "+keyspace+".telemetry WITH cdc = false")
	fix := "ALTER TABLE " + keyspace + ".telemetry WITH cdc = true"
	awaitUnready(t, site, fix)
	assert.Contains(t, diagnose(t, site).says(doctor.CheckSourceCDC), fix)
	bed.Exec(t, fix)
	awaitReady(t, site)
}

func durableWritesOff(t *testing.T, bed *rig.Bed) {
	site, keyspace := geohashSite(t, bed, rig.Options{})
	bed.Exec(t, "ALTER KEYSPACE "+keyspace+" WITH durable_writes = false")
	fix := "ALTER KEYSPACE " + keyspace + " WITH durable_writes = true"
	requireBlocked(t, site, doctor.CheckDurableWrites, fix)
	bed.Exec(t, fix)
	awaitReady(t, site)
}

func wrongDirectory(t *testing.T, bed *rig.Bed) {
	site, _ := geohashSite(t, bed, rig.Options{})
	configured := site.CDCRaw
	for dir, text := range map[string]string{
		filepath.Join(site.Dir, "missing"):       "no such file or directory",
		t.TempDir():                              "holds no commit log segment",
		bed.Node.Dir:                             "set cdc_raw to " + bed.Node.CDCRaw,
		filepath.Join(bed.Node.Dir, "commitlog"): "Cassandra's own commit log directory",
	} {
		editConfig(t, site, fmt.Sprintf("cdc_raw: %q", configured), fmt.Sprintf("cdc_raw: %q", dir))
		configured = dir
		requireBlocked(t, site, doctor.CheckRawDir, text)
		awaitProblem(t, site, doctor.CheckRawDir, "this node writes to "+bed.Node.CDCRaw)
		site.MustStop(t)
	}
}

// detach turns the site's cdc_raw into copies.
func detach(t *testing.T, site *rig.Site) {
	require.NoError(t, os.Mkdir(site.StateDir, 0o700))
	require.NoError(t, site.CutLog())
}

// foreignWhileUnreachable starts the daemon with no CQL, as beside a joining node, when it cannot tell whose directory it has.
func foreignWhileUnreachable(t *testing.T, bed *rig.Bed) {
	proxy, err := bed.Set.Proxy(bed.Node.Address())
	require.NoError(t, err)
	site, _ := geohashSite(t, bed, rig.Options{Address: proxy.Address()})
	detach(t, site)
	segments, err := filepath.Glob(filepath.Join(site.CDCRaw, "*.log"))
	require.NoError(t, err)
	require.NoError(t, os.Link(segments[0], filepath.Join(site.Dir, "in another commit log")))

	proxy.Cut()
	require.NoError(t, site.Launch())
	awaitUnready(t, site, "waiting for Cassandra")
	proxy.Restore()
	awaitUnready(t, site, "is not this node's")
	awaitProblem(t, site, doctor.CheckDaemon, "has stopped freeing")
}

func copiedSegments(t *testing.T, bed *rig.Bed) {
	site, keyspace := geohashSite(t, bed, rig.Options{})
	pinger(t, bed, keyspace)(50)
	detach(t, site)
	const text = "holds only copies of segments"
	once := site.Try(t, "run", "--once")
	require.Zero(t, once.Code, once)
	assert.Contains(t, once.Stderr, text)
	require.NoError(t, site.Equal(t.Context()))

	// By now the copies have a second link, which is the store's own.
	require.NoError(t, site.Launch())
	awaitUnready(t, site, text)
}

func noRightToDelete(t *testing.T, bed *rig.Bed) {
	site, _ := geohashSite(t, bed, rig.Options{})
	require.NoError(t, os.Chmod(site.CDCRaw, 0o555))
	t.Cleanup(func() { assert.NoError(t, os.Chmod(site.CDCRaw, 0o755)) })
	built, err := rig.Binary()
	require.NoError(t, err)
	output(t, "cp", built, site.Dir) // root's cache is out of another user's reach
	user := ops.NewOrdinaryUser(t, site, filepath.Join(site.Dir, filepath.Base(built)))

	const text = "cannot delete from cdc_raw"
	found := parseDiagnosis(t, user.Run(t, "doctor", "--json"))
	assert.Equal(t, []string{doctor.CheckRawDelete}, found.failing(), found)
	assert.Regexp(t, text+".*run geotail as Cassandra's user", found.says(doctor.CheckRawDelete))
	once := user.Run(t, "run", "--once")
	assert.Equal(t, 1, once.Code)
	assert.Contains(t, once.Stderr, text)
	user.Launch(t)
	awaitUnready(t, site, text)
	require.NoError(t, os.Chmod(site.CDCRaw, 0o777))
	awaitReady(t, site)
}

func viewsDiffer(t *testing.T, bed *rig.Bed) {
	keyspace := bed.FleetKeyspace(t)
	site := bed.Site(t, rig.Options{Sources: rig.FleetSources(keyspace)})
	assert.Contains(t, diagnose(t, site).says(doctor.CheckInit), "run `geotail init`")
	site.MustRun(t, "init")
	site.MustStart(t)

	bed.Exec(t, "ALTER TABLE "+keyspace+"."+rig.FleetGeohash+" WITH cdc = true")
	bed.Exec(t, "DROP TABLE "+keyspace+"."+rig.FleetLatest)
	bed.Exec(t, "CREATE TABLE "+keyspace+"."+rig.FleetLatest+" (vehicle_id uuid PRIMARY KEY, depot_id text)")
	_, err := bed.Search.Request(t.Context(), http.MethodPut, "/_index_template/"+keyspace, `{"index_patterns": ["`+keyspace+`-gt-*"],
		"_meta": {"managed_by": "geotail"}, "template": {"mappings": {"properties": {"speed": {"type": "keyword"}}}}}`)
	require.NoError(t, err)

	found := diagnose(t, site).says(doctor.CheckView)
	assert.Regexp(t, "view "+rig.FleetGeohash+": .*cdc = false", found)
	assert.Regexp(t, "view "+rig.FleetLatest+": .*PRIMARY KEY|view "+rig.FleetLatest+": .*primary key", found)
	assert.Regexp(t, "view "+keyspace+": .*speed.*keyword", found)
	awaitProblem(t, site, doctor.CheckView, "keyword")

	editConfig(t, site, "name: "+rig.FleetGeohash, "precision: 3, name: "+rig.FleetGeohash)
	assert.Regexp(t, `set up with precision "5", and would now have "3"`, diagnose(t, site).says(doctor.CheckView))
}

func stateOnAnotherFileSystem(t *testing.T, bed *rig.Bed) {
	site, _ := geohashSite(t, bed, rig.Options{})
	inMemory, err := os.MkdirTemp("/dev/shm", "geotail")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(inMemory)) })
	editConfig(t, site, site.StateDir, inMemory)
	found := diagnose(t, site)
	assert.True(t, found.OK, "it is a warning: %v", found)
	assert.Regexp(t, "is on another file system.*move state_dir", found.says(doctor.CheckHardLinks))
}
