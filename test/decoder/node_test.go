//go:build servers

package decoder_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/servers"
)

// node is a running Cassandra, and all the definitions that it has had.
type node struct {
	*servers.Cassandra
	t       *testing.T
	driver  *gocql.Session
	session *cql.Session
	merged  *schema.Catalog
}

func startNode(t *testing.T, options servers.CassandraOptions) *node {
	set := must(servers.NewSet())
	t.Cleanup(func() { require.NoError(t, set.Close()) })
	// The counter cache measures its keys by reflection.
	options.JVMFlags = append(options.JVMFlags, "--add-opens=java.base/java.nio.charset=ALL-UNNAMED")
	server, err := set.Cassandra(t.Context(), options)
	require.NoError(t, err)
	cluster := server.ClusterConfig()
	cluster.ProtoVersion = 5                                              // lets a query set the time
	cluster.PoolConfig.HostSelectionPolicy = gocql.RoundRobinHostPolicy() // token routing prepares every statement
	cluster.WriteCoalesceWaitTime = 0
	n := &node{Cassandra: server, t: t, driver: must(cluster.CreateSession())}
	t.Cleanup(n.driver.Close)
	n.session = connect(t, server)
	n.exec("CREATE KEYSPACE scratch WITH replication = " + fleet.OneReplica)
	return n
}

func connect(t *testing.T, server *servers.Cassandra) *cql.Session {
	session := must(cql.Connect(t.Context(), config.Cassandra{Hosts: []string{server.Host}, Port: server.Port, Timeout: config.Duration(time.Minute)}, zap.NewNop()))
	t.Cleanup(session.Close)
	return session
}

func (n *node) exec(statement string) {
	// The comment stops the driver from preparing the statement, which would put its text in the log.
	require.NoError(n.t, n.driver.Query("/**/ "+statement).ExecContext(n.t.Context()), statement)
}

func (n *node) catalog() *schema.Catalog {
	catalog, err := n.session.Catalog(n.t.Context())
	require.NoError(n.t, err)
	n.merged = n.merged.Merge(catalog)
	return catalog
}

func (n *node) generator(seed uint64) *generator {
	return &generator{
		Rand: rand.New(rand.NewPCG(seed, 0)), keyspace: fmt.Sprint("seed", seed), vectors: n.Version == servers.Cassandra50,
		exec: n.exec, catalog: n.catalog, pools: map[string][]string{},
	}
}

// closeSegment ends the active segment, as dropping a table does, and returns the segments with CDC data.
func (n *node) closeSegment() (segments []string) {
	n.exec("CREATE TABLE scratch.dropped (k int PRIMARY KEY)")
	n.catalog()
	n.exec("DROP TABLE scratch.dropped")
	for _, index := range must(filepath.Glob(filepath.Join(n.CDCRaw, "*_cdc.idx"))) {
		segment := strings.TrimSuffix(index, "_cdc.idx") + ".log"
		require.Eventually(n.t, func() bool { return completed(segment) }, time.Minute, 10*time.Millisecond)
		segments = append(segments, segment)
	}
	return segments
}

func completed(segment string) bool {
	index, _ := os.ReadFile(strings.TrimSuffix(segment, ".log") + "_cdc.idx")
	return strings.HasSuffix(string(index), "COMPLETED")
}

// selectAll reads the tables with CDC as they are now, and as they will be when half the TTLs have run out.
func (n *node) selectAll(tables []*schema.Table) (selections []selection) {
	for _, table := range tables {
		for _, ahead := range []int64{0, 50_000} {
			if r := (reading{Now: time.Now().Unix() + ahead, ElementTimes: n.Version == servers.Cassandra50}); table.CDC {
				selections = append(selections, selection{r, table.ID, n.selectRows(table, r)})
			}
		}
	}
	return selections
}

// selectRows asks for the times apart from the values, since SELECT JSON fails on a null in a list of TTLs.
func (n *node) selectRows(table *schema.Table, r reading) (rows []string) {
	query := func(selectors string) *gocql.Iter {
		return n.driver.Query("SELECT " + selectors + " FROM " + table.Quoted()).WithNowInSeconds(int(r.Now)).IterContext(n.t.Context())
	}
	// Every column is selected here too, or on Cassandra 4.1 the two answers do not always line up.
	selectors := times(len(table.Columns), func(i int) string { return "toJson(" + schema.Quote(table.Columns[i].Name) + ")" })
	into := slices.Repeat([]any{new(string)}, len(table.Columns))
	figures := map[*schema.Column][2]*figure{}
	for _, c := range table.Columns {
		if r.hasTimes(c) {
			shape := "%s"
			if c.Type.MultiCell() {
				shape = "list<%s>"
			}
			written, left := &figure{typ: schema.MustParseType(fmt.Sprintf(shape, "bigint"))}, &figure{typ: schema.MustParseType(fmt.Sprintf(shape, "int"))}
			selectors += fmt.Sprintf(", WRITETIME(%s), TTL(%[1]s)", schema.Quote(c.Name))
			into, figures[c] = append(into, written, left), [2]*figure{written, left}
		}
	}
	values := query("JSON " + times(len(table.Columns), func(i int) string { return fmt.Sprintf("%s AS v%d", schema.Quote(table.Columns[i].Name), i) }))
	cellTimes := query(selectors)
	for text := []byte(nil); values.Scan(&text) && cellTimes.Scan(into...); {
		var object map[string]json.RawMessage
		require.NoError(n.t, json.Unmarshal(text, &object), "%s", text)
		var fields []string
		for _, c := range table.Columns {
			if fields = append(fields, string(object[fmt.Sprint("v", c.Index)])); r.hasTimes(c) {
				fields = append(fields, figures[c][0].text, figures[c][1].text)
			}
		}
		rows = append(rows, strings.Join(fields, "\n"))
	}
	require.NoError(n.t, errors.Join(values.Close(), cellTimes.Close()), "reading %s\n%s", table, n.LogTail())
	return rows
}

// figure scans a WRITETIME or a TTL as JSON.
type figure struct {
	typ  *schema.Type
	text string
}

func (f *figure) UnmarshalCQL(_ gocql.TypeInfo, data []byte) error {
	text, err := schema.AppendJSON(nil, f.typ, data)
	f.text = string(text)
	return err
}

// tail polls every segment as fast as it can while the node writes. The function that it returns
// stops it, and checks that it saw no damage and just the entries that the finished segments hold.
func (n *node) tail() (check func(segments []string)) {
	ctx, stop := context.WithCancel(n.t.Context())
	seen, done := map[int64][]commitlog.Position{}, make(chan error, 1)
	go func() {
		readers := map[string]*commitlog.Reader{}
		for last := false; !last; time.Sleep(time.Millisecond) {
			last = ctx.Err() != nil
			for _, path := range segmentsIn(n.CDCRaw) {
				if readers[path] == nil {
					file, err := os.Open(path)
					if err != nil {
						continue // it had no CDC data, and Cassandra has removed it
					}
					defer file.Close()
					readers[path] = commitlog.NewReader(file, segmentID(path))
				}
				entry, err := readers[path].Next()
				for ; err == nil; entry, err = readers[path].Next() {
					seen[entry.End.Segment] = append(seen[entry.End.Segment], entry.End)
				}
				if !errors.Is(err, commitlog.ErrCaughtUp) {
					done <- err
					return
				}
			}
		}
		done <- nil
	}()
	return func(segments []string) {
		stop()
		require.NoError(n.t, <-done)
		for _, path := range segments {
			var ends []commitlog.Position
			forEachEntry(n.t, []string{path}, func(entry commitlog.Entry) { ends = append(ends, entry.End) })
			require.True(n.t, slices.Equal(ends, seen[segmentID(path)]), "%s has %d entries, and tailing saw %d", path, len(ends), len(seen[segmentID(path)]))
		}
	}
}
