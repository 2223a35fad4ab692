//go:build servers

// Package ring_test checks our tokens and replica sets against Cassandra's own.
package ring_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/test/servers"
)

// Racks change a replica set only where a data centre has three nodes, so two data centres take four.
const topology = `127.0.0.11=datacenter1:rack1
127.0.0.12=datacenter1:rack1
127.0.0.13=datacenter1:rack2
127.0.0.14=far:rack1
`

var keyspaces = map[string]string{
	"simple": "{'class': 'SimpleStrategy', 'replication_factor': 3}",
	"racks":  "{'class': 'NetworkTopologyStrategy', 'datacenter1': 2, 'far': 1}",
	"single": "{'class': 'NetworkTopologyStrategy', 'datacenter1': 1}",
	"beyond": "{'class': 'NetworkTopologyStrategy', 'datacenter1': 3, 'far': 2}",
}

func TestRingAgreesWithCassandra(t *testing.T) {
	cluster := startCluster(t)
	first := cluster.Nodes[0]
	driver, err := first.Session()
	require.NoError(t, err)
	for name, replication := range keyspaces {
		require.NoError(t, driver.Query("CREATE KEYSPACE "+name+" WITH replication = "+replication).ExecContext(t.Context()))
	}
	tokens := checkTokens(t, driver)

	ring := readRing(t, first)
	for _, node := range cluster.Nodes[1:] {
		require.Equal(t, ring.Nodes(), readRing(t, node).Nodes(), "as seen from %s", node.Host)
	}
	var places []string
	for _, node := range ring.Nodes() {
		places = append(places, fmt.Sprintf("%s=%s:%s", node.Address, node.DC, node.Rack))
	}
	assert.ElementsMatch(t, strings.Fields(topology), places)

	for name := range keyspaces {
		t.Run(name, func(t *testing.T) {
			described, err := first.Nodetool(t.Context(), "describering", name)
			require.NoError(t, err)
			ranges := parseRanges(t, described)
			require.Len(t, ranges, 16*len(cluster.Nodes))
			checkPlacement(t, ring, name, ranges, tokens)
		})
	}
}

func startCluster(t *testing.T) *servers.Cluster {
	t.Helper()
	set, err := servers.NewSet()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, set.Close()) })
	// PropertyFileSnitch looks for its file on the class path.
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "cassandra-topology.properties"), []byte(topology), 0o600))
	cluster, err := set.Cluster(t.Context(), servers.ClusterOptions{Nodes: 4, Node: servers.CassandraOptions{
		HeapMB:   512,
		YAML:     map[string]any{"endpoint_snitch": "PropertyFileSnitch"},
		JVMFlags: []string{"-Xbootclasspath/a:" + dir},
	}})
	require.NoError(t, err)
	return cluster
}

// readRing connects as the daemon beside the node would, and checks that it finds its own node.
func readRing(t *testing.T, node *servers.Cassandra) *cql.Ring {
	t.Helper()
	settings := config.Cassandra{Hosts: []string{node.Host}, Port: node.Port, Timeout: config.Duration(time.Minute)}
	session, err := cql.Connect(t.Context(), settings, zap.NewNop())
	require.NoError(t, err)
	defer session.Close()
	ring, err := session.Ring(t.Context())
	require.NoError(t, err)
	local, err := session.LocalNode(t.Context(), ring)
	require.NoError(t, err)
	assert.Equal(t, node.Host, local.Address)
	return ring
}

// checkTokens compares the tokens of random keys of every length, plain and composite, and returns them.
func checkTokens(t *testing.T, driver *gocql.Session) []int64 {
	t.Helper()
	exec := func(text string, args ...any) {
		require.NoError(t, driver.Query(text, args...).ExecContext(t.Context()))
	}
	exec("CREATE TABLE single.plain (a blob PRIMARY KEY)")
	exec("CREATE TABLE single.composite (a blob, b blob, PRIMARY KEY ((a, b)))")
	random := rand.NewChaCha8([32]byte{})
	const keys = 200
	for i := range keys {
		a, b := make([]byte, 3+i%50), make([]byte, i%7)
		_, _ = random.Read(a)
		_, _ = random.Read(b)
		exec("INSERT INTO single.plain (a) VALUES (?)", a)
		exec("INSERT INTO single.composite (a, b) VALUES (?, ?)", a, b)
	}

	var (
		tokens []int64
		token  int64
		a, b   []byte
	)
	plain := driver.Query("SELECT token(a), a FROM single.plain").IterContext(t.Context())
	for plain.Scan(&token, &a) {
		require.Equal(t, token, cql.Token(a), "key %x", a)
		tokens = append(tokens, token)
	}
	require.NoError(t, plain.Close())
	composite := driver.Query("SELECT token(a, b), a, b FROM single.composite").IterContext(t.Context())
	for composite.Scan(&token, &a, &b) {
		var key []byte
		for _, part := range [][]byte{a, b} {
			key = append(append(binary.BigEndian.AppendUint16(key, uint16(len(part))), part...), 0)
		}
		require.Equal(t, token, cql.Token(key), "key %x", key)
		tokens = append(tokens, token)
	}
	require.NoError(t, composite.Close())
	require.Len(t, tokens, 2*keys)
	return tokens
}

type describedRange struct {
	start, end int64
	addresses  []string
}

func (r describedRange) holds(token int64) bool {
	if r.start < r.end {
		return r.start < token && token <= r.end
	}
	return r.start < token || token <= r.end
}

var (
	rangeLine = regexp.MustCompile(`start_token:(-?\d+), end_token:(-?\d+), endpoints:\[([^]]*)]`)
	address   = regexp.MustCompile(`127\.0\.0\.\d+`)
)

func parseRanges(t *testing.T, described string) []describedRange {
	t.Helper()
	var ranges []describedRange
	for _, match := range rangeLine.FindAllStringSubmatch(described, -1) {
		start, err := strconv.ParseInt(match[1], 10, 64)
		require.NoError(t, err)
		end, err := strconv.ParseInt(match[2], 10, 64)
		require.NoError(t, err)
		ranges = append(ranges, describedRange{start, end, address.FindAllString(match[3], -1)})
	}
	return ranges
}

func checkPlacement(t *testing.T, ring *cql.Ring, keyspace string, ranges []describedRange, keyTokens []int64) {
	t.Helper()
	placement, err := ring.Placement(keyspace)
	require.NoError(t, err)
	tokens := append([]int64{math.MinInt64 + 1, math.MaxInt64}, keyTokens...)
	for _, r := range ranges {
		tokens = append(tokens, r.start+1, r.end)
	}
	for _, token := range tokens {
		want := ranges[slices.IndexFunc(ranges, func(r describedRange) bool { return r.holds(token) })].addresses
		var replicas, owners []string
		for _, node := range placement.Replicas(token) {
			replicas = append(replicas, node.Address)
		}
		for _, node := range ring.Nodes() {
			if slices.ContainsFunc(placement.Ranges(node.ID), func(r cql.TokenRange) bool { return r.Start < token && token <= r.End }) {
				owners = append(owners, node.Address)
			}
		}
		require.ElementsMatch(t, want, replicas, "replicas of token %d", token)
		require.ElementsMatch(t, want, owners, "ranges that hold token %d", token)
	}
}
