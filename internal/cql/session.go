// Package cql is the one place that talks to gocql. Values cross it in
// Cassandra's serialized form, the same bytes that the commit log holds, so a
// row is never converted on its way from the log to a view.
package cql

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/apache/cassandra-gocql-driver/v2/gocqlzap"
	"go.uber.org/zap"

	"github.com/geotail/geotail/config"
)

// Session is a token-aware, DC-aware connection pool. It is safe for concurrent use.
type Session struct {
	driver   *gocql.Session
	contacts []string
	localDC  string
	retries  atomic.Int64
}

// Connect makes one attempt to reach the cluster. With no local_dc set, the
// data centre of the contact point that answers is the local one.
func Connect(ctx context.Context, cfg config.Cassandra, log *zap.Logger) (*Session, error) {
	s := &Session{contacts: cfg.Hosts, localDC: cfg.LocalDC}
	var err error
	if s.localDC == "" {
		s.localDC, err = contactDC(ctx, cfg, log)
	}
	if err == nil {
		s.driver, err = open(cfg, log, func(c *gocql.ClusterConfig) {
			c.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(
				gocql.DCAwareRoundRobinPolicy(s.localDC), gocql.ShuffleReplicas())
		})
	}
	if err != nil {
		return nil, fmt.Errorf("connect to Cassandra at %s (port %d): %w", strings.Join(cfg.Hosts, ", "), cfg.Port, err)
	}
	for _, host := range s.driver.GetHosts() {
		if host.DataCenter() == s.localDC {
			return s, nil
		}
	}
	s.Close()
	return nil, fmt.Errorf("no node is in data centre %q: correct cassandra.local_dc, or leave it out", s.localDC)
}

func contactDC(ctx context.Context, cfg config.Cassandra, log *zap.Logger) (string, error) {
	probe, err := open(cfg, log, func(c *gocql.ClusterConfig) {
		c.DisableInitialHostLookup = true
		c.Metadata.CacheMode = gocql.Disabled
		c.NumConns = 1
	})
	if err != nil {
		return "", err
	}
	defer probe.Close()
	var dc string
	err = probe.Query("SELECT data_center FROM system.local").Consistency(gocql.One).ScanContext(ctx, &dc)
	return dc, err
}

func open(cfg config.Cassandra, log *zap.Logger, adjust func(*gocql.ClusterConfig)) (*gocql.Session, error) {
	c := gocql.NewCluster(cfg.Hosts...)
	c.Port = cfg.Port
	c.ProtoVersion = 4
	c.Consistency = gocql.LocalQuorum
	c.Timeout = cfg.Timeout.Std()
	c.ReconnectInterval = time.Second // the default leaves a restarted node unused for a minute
	c.WriteCoalesceWaitTime = 0       // coalescing adds a millisecond to every lone query
	c.Metadata.CacheMode = gocql.KeyspaceOnly
	c.MaxPreparedStmts = 20_000 // the cache holds each statement once per node
	// Failures reach callers as errors; the driver's own account of them is for debugging.
	if log.Core().Enabled(zap.DebugLevel) {
		c.Logger = gocqlzap.NewZapLogger(log)
	}
	if cfg.Username != "" {
		c.Authenticator = gocql.PasswordAuthenticator{Username: cfg.Username, Password: cfg.Password.Reveal()}
	}
	if cfg.TLS != nil {
		tlsConfig, err := cfg.TLS.Config()
		if err != nil {
			return nil, err
		}
		c.SslOpts = &gocql.SslOptions{Config: tlsConfig, EnableHostVerification: true}
	}
	adjust(c)
	return c.CreateSession()
}

// LocalDC names the data centre whose replicas LOCAL_QUORUM counts.
func (s *Session) LocalDC() string { return s.localDC }

// Retries counts the requests that had to be sent again.
func (s *Session) Retries() int64 { return s.retries.Load() }

// Close ends every connection.
func (s *Session) Close() { s.driver.Close() }
