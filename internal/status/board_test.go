package status

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// busyBoard has one healthy view and one with every kind of trouble. Its clock reads *now.
func busyBoard(now *time.Time) *Board {
	board := NewBoard()
	board.now, board.started = func() time.Time { return *now }, now.Add(-time.Hour)
	board.SetRelease("1.2.3")
	board.SetState(Running, nil)
	board.View("latest", "latest", "fleet.telemetry").Changes.Add(1_200_000)
	index := board.View("index", "elasticsearch", "fleet.telemetry")
	index.Changes.Add(1)
	index.FastRows.Add(2)
	index.Resyncs.Add(3)
	index.SourceReads.Add(4)
	index.Retries.Add(5)
	index.Receipts.Add(6)
	index.Skipped.Add(7)
	index.Unregistered.Store(8)
	index.Pending.Store(9)
	index.CountDeadLetter("no_position")
	index.CountDeadLetter("no_position")
	index.SetBehindSince(now.Add(-90 * time.Second))
	index.SetError(errors.New("refused\x1b[2J"))
	index.SetNotice("backfill", "incomplete until backfilled")
	board.SetLog(func() LogFigures {
		return LogFigures{
			Log: Log{StoreBytes: 64 << 20, BudgetBytes: 20 << 30, CDCRawBytes: 32 << 20, Problem: "cannot remove a segment"},
			Views: map[string]Progress{"index": {
				BacklogBytes: 2048, Position: "7:100", Gaps: []Gap{{Cause: "budget", Detail: "3 segments", Time: noon}},
			}},
		}
	})
	return board
}

func text(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, write(&out))
	return out.String()
}

func TestLagGrowsUntilCaughtUp(t *testing.T) {
	now := noon
	board := busyBoard(&now)
	index := board.View("index", "elasticsearch", "fleet.telemetry")
	now = now.Add(10 * time.Second)
	index.SetError(errors.New("still refused"))
	views := board.Report().Views
	require.Len(t, views, 2)
	assert.Zero(t, views[0].LagSeconds)
	assert.InDelta(t, 100, views[1].LagSeconds, 1e-9)
	assert.Equal(t, noon, views[1].ErrorSince)

	index.SetBehindSince(time.Time{})
	index.SetError(nil)
	index.SetNotice("backfill", "")
	after := board.Report().Views[1]
	assert.Zero(t, after.LagSeconds)
	assert.Zero(t, after.Error)
	assert.Zero(t, after.ErrorSince)
	assert.Empty(t, after.Notices)
	assert.Len(t, views[1].Notices, 1, "an earlier report does not change")
}

func TestReady(t *testing.T) {
	board := NewBoard()
	assert.EqualError(t, board.Ready(), "starting")
	board.SetState(WaitingForCassandra, errors.New("refused"))
	assert.EqualError(t, board.Ready(), "waiting for Cassandra: refused")
	now := noon
	board = busyBoard(&now)
	assert.EqualError(t, board.Ready(), "cannot remove a segment")
	board.SetLog(nil)
	assert.NoError(t, board.Ready(), "a failing view does not count")
}

func TestProblemsDecideReadiness(t *testing.T) {
	board := NewBoard()
	board.ExpectChecks()
	board.SetState(Running, nil)
	assert.EqualError(t, board.Ready(), "starting: checking the set-up")

	slow := Problem{Check: "freshness", Level: Warning, What: "slow", Fix: "speed it up"}
	off := Problem{Check: "source_cdc", Level: Waiting, What: "k.t has cdc off", Fix: "alter it"}
	wrong := Problem{Check: "cdc_raw", Level: Blocking, What: "no such directory"}
	board.SetChecked(Checked{Problems: []Problem{off, wrong, slow}})
	assert.EqualError(t, board.Ready(), "blocked: no such directory")
	board.SetChecked(Checked{Problems: []Problem{off, slow}})
	assert.EqualError(t, board.Ready(), "healthy, and waiting for cdc to be switched on: k.t has cdc off: alter it")
	assert.Equal(t, WaitingForCDC, board.Report().State)
	board.SetChecked(Checked{Problems: []Problem{slow}})
	assert.NoError(t, board.Ready())
	assert.Contains(t, text(t, board.Report().WriteTable), "\nwarning: slow: speed it up\n")
}

func TestReportTable(t *testing.T) {
	now := noon
	assert.Equal(t, `geotail is running
Figures from 2026-03-01T12:00:00Z, after 1h0m0s up.
cdc_raw holds 32 MiB. The store holds 64 MiB of its 20 GiB budget.

VIEW    KIND           STATE    LAG    BACKLOG  CHANGES    FAST  RESYNCS  SKIPPED  PENDING  DEAD
latest  latest         ok       0s     0 B      1,200,000  0     0        0        0        0
index   elasticsearch  failing  1m30s  2.0 KiB  1          2     3        7        9        2

commit log: cannot remove a segment
index: failing since 2026-03-01T12:00:00Z: refused\x1b[2J
index: gap since 2026-03-01T12:00:00Z (budget): 3 segments
index: incomplete until backfilled
index: entities not in the registry: 8
index: rows set aside: 2 no_position; see `+"`geotail dead-letters`\n", text(t, busyBoard(&now).Report().WriteTable))
}

func TestReportJSONIsAContract(t *testing.T) {
	now := noon
	report := busyBoard(&now).Report()
	report.Views = report.Views[1:]
	line := text(t, report.WriteJSON)
	assert.JSONEq(t, `{
		"version": 1, "release": "1.2.3", "time": "2026-03-01T12:00:00Z", "started": "2026-03-01T11:00:00Z", "state": "running",
		"log": {"store_bytes": 67108864, "budget_bytes": 21474836480, "cdc_raw_bytes": 33554432, "cdc_raw_limit_bytes": 0, "problem": "cannot remove a segment"},
		"problems": [],
		"views": [{
			"name": "index", "kind": "elasticsearch", "source": "fleet.telemetry",
			"lag_seconds": 90, "backlog_bytes": 2048, "position": "7:100",
			"gaps": [{"cause": "budget", "detail": "3 segments", "time": "2026-03-01T12:00:00Z"}],
			"changes": 1, "fast_rows": 2, "resyncs": 3, "source_reads": 4, "retries": 5, "receipts": 6, "skipped": 7,
			"dead_letters": {"no_position": 2}, "unregistered": 8, "pending": 9,
			"error": "refused\u001b[2J", "error_since": "2026-03-01T12:00:00Z",
			"notices": {"backfill": "incomplete until backfilled"}
		}]}`, line)
	parsed, err := ParseReport([]byte(line))
	require.NoError(t, err)
	assert.Equal(t, report, parsed)
	_, err = ParseReport([]byte(`{"version": 2, "views": "changed"}`))
	assert.ErrorContains(t, err, "format version 2")
}

func TestMetrics(t *testing.T) {
	now := noon
	response := httptest.NewRecorder()
	busyBoard(&now).MetricsHandler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, response.Code)
	body := response.Body.String()
	for _, metric := range Metrics() {
		assert.Contains(t, body, "# HELP "+metric.Name+" ")
	}
	for name, value := range map[string]string{
		"changes_total": "1", "fast_rows_total": "2", "resyncs_total": "3", "source_reads_total": "4", "retries_total": "5",
		"receipts_total": "6", "skipped_total": "7", "unregistered_entities": "8", "pending_resyncs": "9",
		"lag_seconds": "90", "backlog_bytes": "2048", "gaps": "1", "failing": "1", "dead_letters_total": "2",
	} {
		assert.Contains(t, body, "geotail_view_"+name+`{view="index"} `+value+"\n")
	}
	for _, line := range []string{
		`geotail_state{state="running"} 1`, `geotail_state{state="starting"} 0`, "geotail_log_problem 1",
		`geotail_view_dead_letters_total{view="latest"} 0`,
		`geotail_view_dead_letters_by_cause_total{cause="no_position",view="index"} 2`,
		"# TYPE geotail_view_retries_total counter", "# TYPE geotail_view_gaps gauge", "# TYPE go_goroutines gauge",
	} {
		assert.Contains(t, body, line+"\n")
	}
}

func TestSavedReportTellsWhetherTheDaemonLives(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	_, err := LoadReport(dir)
	require.ErrorIs(t, err, ErrNoReport)

	now := noon
	board := busyBoard(&now)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		board.KeepSaved(ctx, dir, time.Hour, func(err error) { t.Error(err) })
	}()
	require.Eventually(t, func() bool {
		report, err := LoadReport(dir)
		return err == nil && report.State == Running
	}, time.Minute, time.Millisecond)

	// The file still says "running" after this, as it would after kill -9.
	board.View("latest", "latest", "fleet.telemetry").Resyncs.Add(5)
	stop()
	<-done
	report, err := LoadReport(dir)
	require.NoError(t, err)
	assert.EqualValues(t, 5, report.Views[0].Resyncs)
	assert.Contains(t, text(t, report.WriteTable), "geotail is stopped\nThese are its last figures, from 2026-03-01T12:00:00Z.")
	info, err := os.Stat(filepath.Join(dir, reportFile))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
}

func TestClusterNamesNodesWithNoLiveDaemon(t *testing.T) {
	now := noon
	fresh := busyBoard(&now).Report()
	old, stopped := fresh, fresh
	old.Time, stopped.State = noon.Add(-time.Hour), Stopped
	table := text(t, NewCluster([]Node{
		{Address: "10.0.0.4", DC: "west", Rack: "r1"},
		{Address: "10.0.0.2", DC: "east", Rack: "r1", Report: &old},
		{Address: "10.0.0.1", DC: "east", Rack: "r1", Report: &fresh},
		{Address: "10.0.0.3", DC: "east", Rack: "r2", Report: &stopped},
	}, noon.Add(2*time.Second), time.Minute).WriteTable)
	assert.Contains(t, table, `NODE      DC    RACK  DAEMON   HEARD       LAG    BACKLOG  GAPS
10.0.0.1  east  r1    running  2s ago      1m30s  2.0 KiB  1
10.0.0.2  east  r1    silent   1h0m2s ago  -      -        -
10.0.0.3  east  r2    stopped  2s ago      -      -        -
10.0.0.4  west  r1    none     -           -      -        -
`)
	assert.Contains(t, table, "10.0.0.1: index: failing since")
	assert.Equal(t, 3, strings.Count(table, ": no live daemon"))
}
