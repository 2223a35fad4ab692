// Package server is geotail's HTTP side: the query API, the page, metrics and probes.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/query"
	"github.com/geotail/geotail/internal/status"
)

const (
	// maxConnections leaves the daemon its file descriptors, whatever clients do.
	maxConnections = 512
	maxHeaderBytes = 32 << 10
	// patience is how long a client may take to send a request, or to take some more of an answer.
	patience      = 15 * time.Second
	shutdownGrace = 2 * time.Second
)

// Options are what a server is made from. Each function is called only to answer a request.
type Options struct {
	Config  *config.Config
	Log     *zap.Logger
	Targets func(context.Context) ([]query.Target, error)
	// Daemons reports on the daemons that this process knows of.
	Daemons func(context.Context) (status.Cluster, error)
	Ready   func(context.Context) error
	Metrics http.Handler
	// Concurrency is how many scans, and besides them how many lookups, may run at once.
	Concurrency int
}

// Server is bound to its address.
type Server struct {
	// URL is the address of the page.
	URL      string
	listener net.Listener
	http     *http.Server
}

// Listen binds the configured address.
func Listen(options Options) (*Server, error) {
	tlsConfig, err := options.Config.HTTP.TLS.Config()
	if err != nil {
		return nil, fmt.Errorf("http: %w", err)
	}
	listener, err := net.Listen("tcp", options.Config.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w: set `listen` to a free address", err)
	}
	errorLog, _ := zap.NewStdLogAt(options.Log, zap.DebugLevel) // it fails only for an unknown level
	s := &Server{
		URL: "http://" + listener.Addr().String(), listener: netutil.LimitListener(listener, maxConnections),
		http: &http.Server{
			Handler: newHandler(options), ErrorLog: errorLog, MaxHeaderBytes: maxHeaderBytes,
			ReadHeaderTimeout: patience, WriteTimeout: patience, IdleTimeout: 2 * patience,
		},
	}
	if tlsConfig != nil {
		s.URL, s.listener = "https://"+listener.Addr().String(), tls.NewListener(s.listener, tlsConfig)
	}
	return s, nil
}

// Serve answers requests until ctx ends. Those under way get a moment to finish.
func (s *Server) Serve(ctx context.Context) error {
	failed := make(chan error, 1)
	go func() { failed <- s.http.Serve(s.listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve HTTP: %w", err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if err := s.http.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return s.http.Close()
}
