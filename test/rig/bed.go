// Package rig drives geotail as a user does: through the real binary and a config
// file, against real servers. Tests, benchmarks and the demo share it, so only the
// helpers in testing.go need a testing.TB.
//
//	var bed *rig.Bed
//
//	func TestMain(m *testing.M) { rig.Main(m, &bed, rig.BedOptions{}) }
//
//	func TestPings(t *testing.T) {
//		keyspace := bed.FleetKeyspace(t)
//		site := bed.Site(t, rig.Options{Sources: rig.FleetSources(keyspace)})
//		site.MustRun(t, "init")
//		site.MustStart(t)
//		... write through bed.Session ...
//		site.MustConverge(t)
//	}
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/geotail/geotail/test/servers"
)

// BinaryVariable names an environment variable that holds the path of a binary to use instead of building one.
const BinaryVariable = "GEOTAIL_TEST_BINARY"

// Binary builds geotail, once per process, and returns its path. Call it before
// servers.NewSet, so that the build does not hold up others who wait for the lock.
func Binary() (string, error) { return binary() }

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(BinaryVariable); path != "" {
		return filepath.Abs(path)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	// One file per program: go build leaves it alone if it is up to date, and nothing piles up.
	path := filepath.Join(cache, "geotail", "rig", filepath.Base(os.Args[0]), "geotail")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "github.com/geotail/geotail/cmd/geotail")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build geotail: %w\n%s", err, output)
	}
	return path, nil
})

// BedOptions vary a Bed's servers.
type BedOptions struct {
	Cassandra     servers.CassandraOptions
	Elasticsearch servers.ElasticsearchOptions
	// NoElasticsearch leaves Bed.Search nil.
	NoElasticsearch bool
}

// Bed is the servers that sites run against. Fill one by hand for a cluster's node.
type Bed struct {
	Set     *servers.Set
	Node    *servers.Cassandra
	Search  *servers.Elasticsearch
	Session *gocql.Session
}

// StartBed builds the binary and starts the servers. Close its Set to end them, and every site's processes.
func StartBed(ctx context.Context, options BedOptions) (*Bed, error) {
	if _, err := Binary(); err != nil {
		return nil, err
	}
	set, err := servers.NewSet()
	if err != nil {
		return nil, err
	}
	bed := &Bed{Set: set}
	if options.NoElasticsearch {
		bed.Node, err = set.Cassandra(ctx, options.Cassandra)
	} else {
		bed.Node, bed.Search, err = set.Pair(ctx, options.Cassandra, options.Elasticsearch)
	}
	if err == nil {
		bed.Session, err = bed.Node.Session()
	}
	if err != nil {
		return nil, errors.Join(err, set.Close())
	}
	return bed, nil
}
