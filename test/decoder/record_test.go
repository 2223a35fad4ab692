//go:build servers && fixtures

package decoder_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/internal/decode"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/servers"
)

type settings = map[string]any

func compression(class string) []settings { return []settings{{"class_name": class}} }

// TestRecordFixtures has real servers write the segments under cdc/commitlog/testdata. Short sync
// periods give each of them many sections.
func TestRecordFixtures(t *testing.T) {
	for i, mode := range []struct {
		name, version string
		yaml          settings
	}{
		{"4.0-mmap-periodic", servers.Cassandra40, settings{"commitlog_sync_period_in_ms": 5}},
		{"4.0-deflate-batch", servers.Cassandra40, settings{"commitlog_sync": "batch", "commitlog_compression": compression("DeflateCompressor")}},
		{"4.1-mmap-group", servers.Cassandra41, settings{"commitlog_sync": "group", "commitlog_sync_group_window": "2ms"}},
		{"4.1-snappy-periodic", servers.Cassandra41, settings{"commitlog_sync_period": "5ms", "commitlog_compression": compression("SnappyCompressor")}},
		{"5.0-mmap-batch", servers.Cassandra50, settings{"commitlog_sync": "batch"}},
		{"5.0-zstd-group", servers.Cassandra50, settings{"commitlog_sync": "group", "commitlog_sync_group_window": "2ms", "commitlog_compression": compression("org.apache.cassandra.io.compress.ZstdCompressor")}},
		{"5.0-upgrading-lz4-periodic", servers.Cassandra50, settings{"storage_compatibility_mode": "UPGRADING", "commitlog_sync_period": "5ms", "commitlog_compression": compression("LZ4Compressor")}},
		{"5.0-none-direct-periodic", servers.Cassandra50, settings{"storage_compatibility_mode": "NONE", "commitlog_sync_period": "5ms", "commitlog_disk_access_mode": "direct"}},
	} {
		t.Run(mode.name, func(t *testing.T) {
			n := startNode(t, servers.CassandraOptions{Version: mode.version, YAML: mode.yaml})
			g := n.generator(uint64(100 + i))
			g.longTTLs = mode.yaml["storage_compatibility_mode"] == "NONE"
			g.createSchema()
			n.closeSegment()
			checkTail := n.tail()
			g.run(60)
			selections := n.selectAll(g.tables)
			segments := n.closeSegment()
			checkTail(segments)
			checkFold(t, n.merged, segments, selections)

			dir := filepath.Join(fixtureDir, mode.name)
			saveSegment(t, dir, segments)
			writeGzippedJSON(t, filepath.Join(dir, "catalog.json.gz"), tablesIn(t, n.merged, segments, g.keyspace))
			writeGzippedJSON(t, filepath.Join(dir, "selected.json.gz"), selections)
		})
	}
}

func TestRecordEncrypted(t *testing.T) {
	const password = "fixture"
	keystore := filepath.Join(t.TempDir(), "keystore")
	output, err := exec.CommandContext(t.Context(), "keytool", "-genseckey", "-keystore", keystore, "-storetype", "JCEKS", "-storepass", password,
		"-keypass", password, "-alias", "log", "-keyalg", "AES", "-keysize", "128").CombinedOutput()
	require.NoError(t, err, "%s", output)
	n := startNode(t, servers.CassandraOptions{Version: servers.Cassandra41, YAML: settings{"transparent_data_encryption_options": settings{
		"enabled": true, "key_alias": "log", "key_provider": []settings{{
			"class_name": "org.apache.cassandra.security.JKSKeyProvider",
			"parameters": []settings{{"keystore": keystore, "store_type": "JCEKS", "keystore_password": password, "key_password": password}},
		}},
	}}})
	n.exec("CREATE TABLE scratch.secret (k int PRIMARY KEY) WITH cdc = true")
	n.closeSegment()
	n.exec("INSERT INTO scratch.secret (k) VALUES (1)")
	saveSegment(t, filepath.Join(fixtureDir, "4.1-encrypted"), n.closeSegment())
}

// TestRecordExample runs examples/segment/writes.cql, and keeps the segment, its catalog and what it decodes to.
func TestRecordExample(t *testing.T) {
	const dir = "../../examples/segment"
	n := startNode(t, servers.CassandraOptions{})
	n.exec("CREATE KEYSPACE fleet WITH replication = " + fleet.OneReplica)
	for statement := range strings.SplitSeq(strings.TrimSpace(string(must(os.ReadFile(filepath.Join(dir, "writes.cql"))))), ";\n") {
		if n.exec(statement); strings.Contains(statement, "CREATE") {
			n.closeSegment()
		}
	}
	segments := n.closeSegment()
	saveSegment(t, dir, segments)
	catalog := tablesIn(t, n.merged, segments, "fleet")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "catalog.json"), append(must(json.MarshalIndent(catalog, "", "  ")), '\n'), 0o644))
	var lines bytes.Buffer
	require.NoError(t, decode.Run(t.Context(), decode.Options{Catalog: catalog, Paths: []string{dir}, Out: &lines, Problems: os.Stderr}))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "changes.jsonl"), lines.Bytes(), 0o644))
}

// saveSegment replaces the segment in dir, leaving off the zeros after its last section.
func saveSegment(t *testing.T, dir string, segments []string) {
	require.Len(t, segments, 1)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	for _, old := range segmentsIn(dir) {
		require.NoError(t, os.Remove(old))
	}
	data := must(os.ReadFile(segments[0]))
	if written, err := commitlog.NewReader(bytes.NewReader(data), 0).Written(); err == nil && !bytes.Contains(data[:200], []byte("compressionClass")) {
		data = data[:written.Offset]
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(segments[0])), data, 0o644))
}

// tablesIn narrows a catalog to one keyspace and the other tables that the segments write to.
func tablesIn(t *testing.T, catalog *schema.Catalog, segments []string, keyspace string) *schema.Catalog {
	var log []byte
	forEachEntry(t, segments, func(entry commitlog.Entry) { log = append(log, entry.Mutation...) })
	return schema.NewCatalog(slices.DeleteFunc(catalog.Tables(), func(table *schema.Table) bool {
		return table.Keyspace != keyspace && (table.Dropped || !bytes.Contains(log, table.ID[:]))
	})...)
}

func writeGzippedJSON(t *testing.T, path string, value any) {
	var file bytes.Buffer
	zipper := must(gzip.NewWriterLevel(&file, gzip.BestCompression))
	require.NoError(t, json.NewEncoder(zipper).Encode(value))
	require.NoError(t, zipper.Close())
	require.NoError(t, os.WriteFile(path, file.Bytes(), 0o644))
}
