//go:build servers

package decoder_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/servers"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed for random schemas")
	seedCount = flag.Uint64("seeds", 12, "how many random schemas to try on each server")
)

func TestAgainstCassandra(t *testing.T) {
	for _, version := range []string{servers.Cassandra41, servers.Cassandra50} {
		t.Run(version, func(t *testing.T) {
			n := startNode(t, servers.CassandraOptions{Version: version, YAML: map[string]any{"commitlog_segment_size": "2MiB", "materialized_views_enabled": true}})
			run := func(name string, test func(*testing.T, *node)) {
				t.Run(name, func(sub *testing.T) {
					n.t = sub
					test(sub, n)
				})
			}
			for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
				run(fmt.Sprint("seed ", seed), func(t *testing.T, n *node) { randomWritesFoldToSelect(t, n, seed) })
			}
			run("schema changes", backlogSurvivesSchemaChanges)
			run("reused id", reusedIDIsNoticed)
			run("catalog during DDL", catalogIsWholeDuringDDL)
		})
	}
}

func randomWritesFoldToSelect(t *testing.T, n *node, seed uint64) {
	g := n.generator(seed)
	g.createSchema()
	checkTail := n.tail()
	g.run(600)
	selections := n.selectAll(g.tables)
	segments := n.closeSegment()
	checkTail(segments)

	var stored schema.Catalog
	require.NoError(t, json.Unmarshal(must(json.Marshal(n.merged)), &stored))
	checkFold(t, &stored, segments, selections)
}

func backlogSurvivesSchemaChanges(t *testing.T, n *node) {
	n.exec("CREATE KEYSPACE changes WITH replication = " + fleet.OneReplica)
	n.exec("CREATE TYPE changes.place (name text)")
	n.exec("CREATE TABLE changes.r (v text, ts int, kwh int, at frozen<place>, PRIMARY KEY (v, ts)) WITH cdc = true")
	n.exec("CREATE MATERIALIZED VIEW changes.by_kwh AS SELECT v, ts, kwh FROM changes.r WHERE v IS NOT NULL AND ts IS NOT NULL AND kwh IS NOT NULL PRIMARY KEY (kwh, v, ts)")
	first := n.catalog()
	require.NotNil(t, first.Table("changes", "by_kwh"))
	n.exec("INSERT INTO changes.r (v, ts, kwh) VALUES ('a', 1, 10)")
	n.exec("DROP MATERIALIZED VIEW changes.by_kwh")
	n.exec("ALTER TABLE changes.r ADD soc int")
	n.exec("INSERT INTO changes.r (v, ts, kwh, soc) VALUES ('a', 2, 20, 80)")
	n.exec("ALTER TYPE changes.place ADD floor int")
	n.exec("INSERT INTO changes.r (v, ts, at) VALUES ('a', 3, {name: 'depot', floor: 2})")
	n.exec("ALTER TABLE changes.r DROP soc")
	n.catalog()
	n.exec("DROP TABLE changes.r")
	n.exec("CREATE TABLE changes.r (v int PRIMARY KEY, kwh text) WITH cdc = true")
	n.exec("INSERT INTO changes.r (v, kwh) VALUES (4, 'new')")
	segments := n.closeSegment()

	require.Equal(t, []string{
		"kwh=10",
		"column soc of changes.r is not in the catalog",
		"column at of changes.r has a field that is not in the catalog",
		fmt.Sprintf("table id %s is not in the catalog", n.merged.Table("changes", "r").ID),
	}, n.outcomes(first, "changes.r", segments))
	require.Equal(t, []string{"kwh=10", "kwh=20", `at={"name": "depot", "floor": 2}`, `kwh="new"`}, n.outcomes(n.merged, "changes.r", segments))
}

// An int and a float take the same four bytes, so nothing in the old row's shape gives it away.
func reusedIDIsNoticed(t *testing.T, n *node) {
	const create = "CREATE TABLE scratch.reused (k int PRIMARY KEY, v %s) WITH cdc = true AND id = 11111111-2222-4333-8444-555555555555"
	n.exec(fmt.Sprintf(create, "int"))
	n.exec("INSERT INTO scratch.reused (k, v) VALUES (1, 7)")
	n.catalog()
	n.exec("DROP TABLE scratch.reused")
	n.exec(fmt.Sprintf(create, "float"))
	n.exec("INSERT INTO scratch.reused (k, v) VALUES (1, 1.5)")
	segments := n.closeSegment()
	require.Equal(t, []string{"malformed mutation: it is older than scratch.reused, whose id another table had before", "v=1.5"},
		n.outcomes(n.merged, "scratch.reused", segments))
}

// outcomes lists the cells and the errors that a catalog makes of the writes to tables of one name.
func (n *node) outcomes(catalog *schema.Catalog, table string, segments []string) (outcomes []string) {
	decoder := commitlog.NewDecoder(catalog, func(t *schema.Table) bool { return t.String() == table })
	forEachEntry(n.t, segments, func(entry commitlog.Entry) {
		if id := schema.TableID(entry.Mutation[1:]); n.merged.ByID(id).String() != table {
			return
		}
		err := decoder.Decode(entry.Mutation, func(c *commitlog.Change) error {
			for _, cell := range c.Cells {
				outcomes = append(outcomes, fmt.Sprintf("%s=%s", cell.Column.Name, must(schema.AppendJSON(nil, cell.Column.Type, cell.Value))))
			}
			return nil
		})
		if err != nil {
			outcomes = append(outcomes, err.Error())
		}
	})
	return outcomes
}

// catalogIsWholeDuringDDL reads while tables come and go, and while columns move to dropped_columns in pairs.
func catalogIsWholeDuringDDL(t *testing.T, n *node) {
	const pairs = 12
	n.exec("CREATE TABLE scratch.busy (k int PRIMARY KEY, " + times(pairs, func(i int) string { return fmt.Sprintf("a%d int, b%[1]d int", i) }) + ")")
	var ddl errgroup.Group
	done := make(chan struct{})
	ddl.Go(func() error {
		defer close(done)
		for i := range pairs {
			for _, statement := range []string{"ALTER TABLE scratch.busy DROP (a%d, b%[1]d)", "CREATE TYPE scratch.u%d (f int)", "CREATE TABLE scratch.t%d (k int PRIMARY KEY, v u%[1]d)"} {
				if err := n.driver.Query(fmt.Sprintf(statement, i)).ExecContext(t.Context()); err != nil {
					return err
				}
			}
		}
		return nil
	})
	for running := true; running; {
		select {
		case <-done:
			running = false
		default:
		}
		busy := n.catalog().Table("scratch", "busy")
		require.Equal(t, 1+2*pairs, len(busy.Columns)+len(busy.DroppedColumns))
	}
	require.NoError(t, ddl.Wait())
	require.Len(t, n.merged.Table("scratch", "busy").Columns, 1)
}

// With gossip off, a node does not hear of the other's DDL, so the two disagree for as long as the test likes.
func TestCatalogComesFromTheLocalNode(t *testing.T) {
	set := must(servers.NewSet())
	defer set.Close()
	cluster, err := set.Cluster(t.Context(), servers.ClusterOptions{Nodes: 2})
	require.NoError(t, err)
	ahead, behind := cluster.Nodes[0], cluster.Nodes[1]
	besideAhead, besideBehind := connect(t, ahead), connect(t, behind)
	require.NoError(t, besideAhead.AlterSchema(t.Context(), "CREATE KEYSPACE ks WITH replication = "+fleet.OneReplica))

	only := ahead.ClusterConfig()
	only.HostFilter, only.MaxWaitSchemaAgreement = gocql.WhiteListHostFilter(ahead.Host), time.Millisecond
	driver := must(only.CreateSession())
	defer driver.Close()
	must(behind.Nodetool(t.Context(), "disablegossip"))
	require.Eventually(t, func() bool {
		status, _ := ahead.Nodetool(t.Context(), "status")
		return strings.Contains(status, "DN ")
	}, time.Minute, 100*time.Millisecond)
	require.NoError(t, driver.Query("CREATE TABLE ks.t (k int PRIMARY KEY)").ExecContext(t.Context()))
	for range 4 {
		require.NotNil(t, must(besideAhead.Catalog(t.Context())).Table("ks", "t"))
	}
	direct := connect(t, behind)
	for range 4 {
		require.Nil(t, must(direct.Catalog(t.Context())).Table("ks", "t"))
	}

	behind.Kill()
	require.NotNil(t, must(besideBehind.Catalog(t.Context())).Table("ks", "t"), "from the node that is left")
}
