package daemon

import (
	"context"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/server"
	"github.com/geotail/geotail/internal/status"
)

// daemonQueries is few, because they share a daemon's memory and connections with delivery.
const daemonQueries = 3

// ListenHTTP binds a daemon's address. Until site returns one, probes and metrics work, and queries do not.
func ListenHTTP(cfg *config.Config, board *status.Board, log *zap.Logger, site func() *Site) (*server.Server, error) {
	return server.Listen(server.Options{
		Config: cfg, Log: log, Concurrency: daemonQueries, Metrics: board.MetricsHandler(),
		Targets: (&freshTargets{site: site}).get,
		Ready:   func(context.Context) error { return board.Ready() },
		Daemons: func(context.Context) (status.Cluster, error) {
			return status.NewCluster([]status.Node{{Report: new(board.Report())}}, time.Now(), time.Minute), nil
		},
	})
}

// ListenQueries binds the address for a process that only answers queries.
func (s *Site) ListenQueries() (*server.Server, error) {
	targets := &freshTargets{site: func() *Site { return s }, readSchema: true}
	return server.Listen(server.Options{
		Config: s.Config, Log: s.Log, Concurrency: 8 * runtime.GOMAXPROCS(0), Targets: targets.get,
		Metrics: promhttp.Handler(), // the process's own: it delivers to no view
		Ready: func(ctx context.Context) error {
			return s.Session.Exec(ctx, cql.Query{Text: "SELECT key FROM system.local", Consistency: cql.LocalOne})
		},
		Daemons: s.Cluster,
	})
}
