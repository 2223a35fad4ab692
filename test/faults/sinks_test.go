//go:build servers

package faults_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

func TestSinksAndState(t *testing.T) {
	bed := rig.MustStartBed(t, rig.BedOptions{})
	for name, test := range map[string]func(*testing.T, *rig.Bed){
		"index blocked":     indexBlocked,
		"throttled":         throttled,
		"slow sink":         slowSink,
		"index deleted":     indexDeleted,
		"cursor cut short":  cursorCutShort,
		"state unwritable":  stateUnwritable,
		"stopped with work": stoppedWithWork,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, bed)
		})
	}
}

func indexBlocked(t *testing.T, bed *rig.Bed) {
	a := newApp(t, bed.Session, fleet.OneReplica, 200)
	site := startSite(t, bed, rig.Options{Sources: rig.FleetSources(a.keyspace)})
	a.write(t, 200, a.ping)
	site.MustConverge(t)
	// The second is the block that Elasticsearch sets on a full disk.
	for block, answer := range map[string]string{"write": "403", "read_only_allow_delete": "429"} {
		set := func(on bool) {
			_, err := bed.Search.Request(t.Context(), http.MethodPut, "/"+a.keyspace+"-gt-*/_settings", fmt.Sprintf(`{"index.blocks.%s": %t}`, block, on))
			require.NoError(t, err)
		}
		set(true)
		a.write(t, 300, a.anything)
		awaitView(t, site, a.keyspace, failsWith(answer))
		site.MustConverge(t, rig.FleetLatest, rig.FleetGeohash)
		set(false)
		site.MustConverge(t)
		awaitView(t, site, a.keyspace, healthy)
	}
}

// throttler stands in front of Elasticsearch, which cannot be made to turn down chosen items.
type throttler struct {
	next           http.Handler
	whole, oneItem atomic.Bool
}

const throttledSpeed, rejectedSpeed = 429, 400

func (p *throttler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, "/_bulk") {
		p.next.ServeHTTP(w, r)
		return
	}
	if !p.whole.Swap(true) {
		w.Header().Set("Retry-After", "1")
		http.Error(w, `{"error":{"type":"circuit_breaking_exception","reason":"too much"}}`, http.StatusTooManyRequests)
		return
	}
	body, _ := io.ReadAll(r.Body)
	var passed []byte
	var items []json.RawMessage // nil for one that is passed on
	for pair := range slices.Chunk(slices.Collect(bytes.Lines(body)), 2) {
		switch speed := gjson.GetBytes(pair[1], "speed").Int(); {
		case speed == rejectedSpeed:
			items = append(items, []byte(`{"index":{"status":400,"error":{"type":"document_parsing_exception","reason":"not this one"}}}`))
		case speed == throttledSpeed && !p.oneItem.Swap(true):
			items = append(items, []byte(`{"index":{"status":429,"error":{"type":"es_rejected_execution_exception","reason":"later"}}}`))
		default:
			items, passed = append(items, nil), slices.Concat(passed, pair[0], pair[1])
		}
	}
	answer := httptest.NewRecorder()
	if r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(passed)), int64(len(passed)); len(passed) > 0 {
		p.next.ServeHTTP(answer, r)
	}
	for _, real := range gjson.GetBytes(answer.Body.Bytes(), "items").Array() {
		items[slices.IndexFunc(items, func(item json.RawMessage) bool { return item == nil })] = []byte(real.Raw)
	}
	list, _ := json.Marshal(items)
	fmt.Fprintf(w, `{"errors":true,"items":%s}`, list)
}

func throttled(t *testing.T, bed *rig.Bed) {
	target, err := url.Parse(bed.Search.URL)
	require.NoError(t, err)
	front := &throttler{next: httputil.NewSingleHostReverseProxy(target)}
	server := httptest.NewServer(front)
	t.Cleanup(server.Close)

	a := newApp(t, bed.Session, fleet.OneReplica, 100)
	site := bed.Site(t, rig.Options{Sources: rig.FleetSources(a.keyspace), SearchURL: server.URL})
	site.MustRun(t, "init")
	var rejected fleet.Ping
	i := 0
	a.write(t, 100, func() statement {
		p := a.fleet.Next()
		p.Time = p.Time.Add(-time.Hour)
		if i++; i == 30 {
			p.Speed = throttledSpeed
		} else if i == 60 {
			p.Speed, rejected = rejectedSpeed, p
		}
		return a.insert(p)
	})
	site.MustRun(t, "run", "--once")

	assert.True(t, front.oneItem.Load())
	differences, err := site.Differences(t.Context())
	require.NoError(t, err)
	require.Len(t, differences, 1, "only the rejected row is missing")
	letters := site.MustRun(t, "dead-letters")
	assert.Contains(t, letters, rejected.Vehicle.String())
	assert.Contains(t, letters, "not this one")
}

func slowSink(t *testing.T, bed *rig.Bed) {
	proxy := proxyTo(t, bed.Set, bed.Search.Address)
	a := newApp(t, bed.Session, fleet.OneReplica, 6000)
	site := startSite(t, bed, rig.Options{Sources: rig.FleetSources(a.keyspace), SearchURL: "http://" + proxy.Address()})
	proxy.Delay(time.Second)
	stop := a.keepWriting(t, 6000, a.ping)
	a.awaitWrites(t, 30_000)
	awaitView(t, site, a.keyspace, func(view status.ViewReport) bool { return view.LagSeconds > 0 && view.BacklogBytes > 0 })
	stop()
	proxy.Restore()
	site.MustConverge(t)
	site.MustStop(t)
	assert.Less(t, site.Daemon().PeakMemory(), int64(maxMemory))
}

func indexDeleted(t *testing.T, bed *rig.Bed) {
	a := newApp(t, bed.Session, fleet.OneReplica, 100)
	site := startSite(t, bed, rig.Options{Sources: rig.FleetSources(a.keyspace)})
	a.write(t, 300, a.ping)
	site.MustConverge(t)
	listed, err := bed.Search.Request(t.Context(), http.MethodGet, "/_cat/indices/"+a.keyspace+"-gt-*?h=index", "")
	require.NoError(t, err)
	_, err = bed.Search.Request(t.Context(), http.MethodDelete, "/"+strings.Join(strings.Fields(string(listed)), ","), "")
	require.NoError(t, err)
	a.write(t, 100, a.ping)
	awaitView(t, site, a.keyspace, failsWith("geotail init"))
	site.MustRun(t, "init")
	site.MustConverge(t)
	assert.Contains(t, site.Log(), "view replaced")
}

func cursorCutShort(t *testing.T, bed *rig.Bed) {
	const vehicles = 100_000
	keyspace := bed.FleetKeyspace(t)
	site := startSite(t, bed, rig.Options{Sources: rig.FleetSource(keyspace, "{kind: geohash, name: by_cell}")})
	f := fleet.New(fleet.Config{Vehicles: vehicles, Buses: -1, Start: time.Now().Add(-time.Hour)})
	require.NoError(t, f.WriteN(t.Context(), bed.Session, keyspace, vehicles))
	site.MustCatchUp(t)
	site.MustStop(t)

	site.MustStart(t)
	require.NoError(t, f.WriteN(t.Context(), bed.Session, keyspace, 100))
	view := rig.View(site.MustCatchUp(t), "by_cell")
	assert.EqualValues(t, 100, view.Changes, "the saved state was loaded")
	site.MustStop(t)

	require.NoError(t, f.WriteN(t.Context(), bed.Session, keyspace, 100))
	require.NoError(t, os.Truncate(filepath.Join(site.StateDir, "cursors", "by_cell.cursor"), 40))
	site.MustStart(t)
	site.MustConverge(t)
	assert.Contains(t, site.Log(), "cursor damaged")
}

// stateUnwritable has every write to a file fail, as on a full disk.
func stateUnwritable(t *testing.T, bed *rig.Bed) {
	a := newApp(t, bed.Session, fleet.OneReplica, 100)
	site := startSite(t, bed, rig.Options{Sources: rig.FleetSources(a.keyspace)})
	limit := func(bytes uint64) {
		require.NoError(t, unix.Prlimit(site.Daemon().PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	limit(0)
	for range 2 {
		a.write(t, 300, a.anything)
		rig.MustEventually(t, func() error { return site.Equal(t.Context()) })
		rig.MustEventually(t, func() error {
			code, body, err := site.Get(t.Context(), "/readyz")
			if err == nil && (code == http.StatusOK || !strings.Contains(body, "file too large")) {
				err = fmt.Errorf("/readyz says %d %s", code, body)
			}
			return err
		})
	}
	limit(unix.RLIM_INFINITY)
	site.MustCatchUp(t)
	site.Kill()
	a.write(t, 100, a.anything)
	site.MustStart(t)
	site.MustConverge(t)
}

func stoppedWithWork(t *testing.T, bed *rig.Bed) {
	a := newApp(t, bed.Session, fleet.OneReplica, 100)
	site := startSite(t, bed, rig.Options{Sources: rig.FleetSources(a.keyspace)})
	require.NoError(t, site.Pause())
	a.write(t, 1000, a.anything)
	require.NoError(t, site.Daemon().Signal(unix.SIGTERM))
	require.NoError(t, site.Resume())
	code, err := site.Daemon().Wait(t.Context())
	require.NoError(t, err)
	assert.Zero(t, code)
	assert.NoError(t, site.Equal(t.Context()), "SIGTERM drains")

	site.MustStart(t)
	for _, view := range site.MustCatchUp(t).Views {
		assert.Zero(t, view.Changes, "SIGTERM saves the cursor of %s", view.Name)
	}
}
