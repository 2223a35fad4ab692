//go:build servers

// Package follow_test follows the logs of real Cassandra nodes through package cdc.
package follow_test

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/cdc"
	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/servers"
)

const (
	segmentSize    = 1 << 20
	rowsPerSegment = 128
	// A node holds this many segments in cdc_raw before it refuses writes or deletes them.
	rawQuota = 24

	patience = time.Minute
	pause    = 10 * time.Millisecond

	reading = "reading"
	stalled = "stalled"
)

// rig is a node with small segments and a small cdc_raw, and a follower of its log that can be stopped.
type rig struct {
	*servers.Cassandra
	stateDir string
	driver   *gocql.Session
	session  atomic.Pointer[cql.Session]
	lastKey  atomic.Int64

	store *cdc.Store
	stop  func()

	mu    sync.Mutex
	acked []int64
	// seen counts the changes to app.r by key, and others holds those to the other tables with CDC.
	seen   map[int64]int
	others []string
}

func newRig(t *testing.T, version, stateDir string, settings map[string]any) *rig {
	set, err := servers.NewSet()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, set.Close()) })
	settings["commitlog_segment_size"], settings["cdc_total_space"] = "1MiB", "24MiB"
	node, err := set.Cassandra(t.Context(), servers.CassandraOptions{Version: version, YAML: settings, Restartable: true})
	require.NoError(t, err)
	r := &rig{Cassandra: node, stateDir: stateDir, seen: map[int64]int{}, stop: func() {}}
	r.connect(t)
	t.Cleanup(func() { r.stop(); r.disconnect() })
	r.exec(t, "CREATE KEYSPACE app WITH replication = "+fleet.OneReplica,
		"CREATE TABLE app.r (k bigint PRIMARY KEY, pad blob) WITH cdc = true",
		"CREATE TABLE app.plain (k bigint PRIMARY KEY, pad blob)")
	return r
}

func (r *rig) connect(t *testing.T) {
	var err error
	r.driver, err = r.ClusterConfig().CreateSession()
	require.NoError(t, err)
	session, err := cql.Connect(t.Context(), config.Cassandra{Hosts: []string{r.Host}, Port: r.Port, Timeout: config.Duration(patience)}, zap.NewNop())
	require.NoError(t, err)
	r.session.Store(session)
}

func (r *rig) disconnect() {
	r.driver.Close()
	r.session.Load().Close()
}

// startNode starts the node again, after Kill or Stop.
func (r *rig) startNode(t *testing.T, changes map[string]any) {
	require.NoError(t, r.Start(t.Context(), changes))
	r.disconnect()
	r.connect(t)
}

func (r *rig) exec(t *testing.T, statements ...string) {
	for _, statement := range statements {
		require.NoError(t, r.driver.Query(statement).ExecContext(t.Context()), statement)
	}
}

// insert writes new rows, of which rowsPerSegment fill a segment, and stops at the first error.
func (r *rig) insert(ctx context.Context, table string, rows int) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for ; rows > 0 && failed.Err() == nil; rows-- {
		group.Go(func() error {
			key, pad := r.lastKey.Add(1), make([]byte, segmentSize/rowsPerSegment)
			_, _ = rand.Read(pad)
			err := r.driver.Query("INSERT INTO app."+table+" (k, pad) VALUES (?, ?)", key, pad).ExecContext(ctx)
			if err == nil && table == "r" {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.acked = append(r.acked, key)
			}
			return err
		})
	}
	return group.Wait()
}

func (r *rig) write(t *testing.T, rows int) { require.NoError(t, r.insert(t.Context(), "r", rows)) }

// follow starts the follower. Only the cursor named reading is read.
func (r *rig) follow(t *testing.T, idle ...string) {
	r.stop()
	store, err := cdc.Open(cdc.Options{
		RawDir: r.CDCRaw, StateDir: r.stateDir, Budget: 1 << 30, Cursors: append(idle, reading), Logger: zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)),
	})
	require.NoError(t, err)
	catalogs, err := cdc.OpenCatalogs(r.stateDir, func(ctx context.Context) (*schema.Catalog, error) { return r.session.Load().Catalog(ctx) })
	require.NoError(t, err)
	cursor := store.Cursor(reading, catalogs, func(table *schema.Table) bool { return table.CDC })
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, store.Run(ctx)) })
	running.Go(func() {
		for ctx.Err() == nil {
			switch err := cursor.Next(ctx, r.note); {
			case errors.Is(err, commitlog.ErrCaughtUp):
				assert.NoError(t, cursor.Save(cursor.Position(), nil))
				cursor.Wait(ctx, patience)
			case err != nil:
				assert.ErrorContains(t, err, "refresh the catalog")
				time.Sleep(pause)
			}
		}
		assert.NoError(t, cursor.Save(cursor.Position(), nil))
	})
	r.store, r.stop = store, sync.OnceFunc(func() {
		cancel()
		running.Wait()
		cursor.Close()
		assert.NoError(t, store.Close())
	})
	t.Cleanup(r.stop)
}

func (r *rig) note(change *commitlog.Change) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if change.Table.Name == "r" {
		r.seen[int64(binary.BigEndian.Uint64(change.PartitionKey[0]))]++
		return nil
	}
	text := change.Table.Name + "(" + change.Table.PartitionKey[0].Type.String() + ")"
	for _, cell := range change.Cells {
		text += " " + cell.Column.Name
	}
	r.others = append(r.others, text)
	return nil
}

// requireAllRead waits until each acknowledged row has been read, once, with no gap.
func (r *rig) requireAllRead(t *testing.T) {
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, key := range r.acked {
			require.Equal(t, 1, r.seen[key], "times that row %d was read", key)
		}
	}, patience, pause)
	require.Empty(t, r.store.Stats().Cursor(reading).Gaps)
}

// requireDrained waits until cdc_raw and the store hold just the active segment and the spare.
func (r *rig) requireDrained(t *testing.T) {
	r.requireAllRead(t)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		require.LessOrEqual(t, len(glob(t, r.CDCRaw, "*.log")), 2)
		require.LessOrEqual(t, len(glob(t, r.CDCRaw, "*.idx")), 1)
		require.Empty(t, glob(t, r.stateDir, "segments/*.end-*"))
		stats := r.store.Stats()
		require.Empty(t, stats.Problem)
		require.Empty(t, stats.SetAside)
		require.Zero(t, stats.Bytes)
		require.Zero(t, stats.Cursor(reading).BacklogBytes)
		require.Empty(t, stats.Cursor(reading).Gaps)
	}, patience, pause)
}

func glob(t require.TestingT, dir, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	return paths
}

// killUnderLoad kills the node in mid-write and starts it again. What it still has must then be read.
func (r *rig) killUnderLoad(t *testing.T, changes map[string]any) {
	from := r.lastKey.Load()
	refused := make(chan error)
	go func() { refused <- r.insert(t.Context(), "r", 1<<30) }()
	require.Eventually(t, func() bool { return r.lastKey.Load() > from+3*rowsPerSegment }, patience, time.Millisecond)
	r.Kill()
	require.Error(t, <-refused)
	r.startNode(t, changes)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.acked = nil
	rows := r.driver.Query("SELECT k FROM app.r").IterContext(t.Context())
	for key := int64(0); rows.Scan(&key); {
		r.acked = append(r.acked, key)
	}
	require.NoError(t, rows.Close())
	require.Greater(t, len(r.acked), rowsPerSegment)
}

// otherVolume returns a directory to which the node's segments cannot be linked.
func otherVolume(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "geotail-"+strings.ToLower(t.Name())+"-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	return dir
}
