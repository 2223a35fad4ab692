// Package servers fetches real Cassandra and Elasticsearch servers and runs them
// on loopback, with no Docker, for tests, benchmarks and the demo. It needs Linux,
// a JDK and Maven, and works as root or as an ordinary user.
//
//	set, err := servers.NewSet()
//	...
//	defer set.Close()
//	node, search, err := set.Pair(ctx, servers.CassandraOptions{}, servers.ElasticsearchOptions{})
//
// Downloads are kept in geotail/ under the user's cache directory. Servers die
// with the process that started them, however it ends. A context given to a
// method bounds that call, not the life of the server.
package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	loopback      = "127.0.0.1"
	setDirPattern = "geotail-set-*"
)

// A Set owns servers, proxies and their files. While any Set is open, other
// processes wait in NewSet, so that servers do not compete for the machine.
type Set struct {
	dir          string
	certificates func() (*Certificates, error)

	mu       sync.Mutex
	cleanups []func()
	closed   bool
}

// NewSet waits for the machine-wide lock and returns an empty Set. Sets in one
// process share the lock.
func NewSet() (*Set, error) {
	if err := machine.acquire(); err != nil {
		return nil, err
	}
	s := &Set{}
	var err error
	if s.dir, err = reachableTempDir("", setDirPattern); err != nil {
		machine.release()
		return nil, err
	}
	s.certificates = sync.OnceValues(func() (*Certificates, error) { return newCertificates(s.dir) })
	return s, nil
}

// Close kills the servers, removes their files and releases the lock. It may be called twice.
func (s *Set) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	defer machine.release()
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	return os.RemoveAll(s.dir)
}

// TempDir makes a directory that Close removes, on the same file system as the servers' data.
func (s *Set) TempDir(prefix string) (string, error) {
	return reachableTempDir(s.dir, prefix+"-")
}

// Certificates returns the files that this Set's TLS servers and their clients use.
func (s *Set) Certificates() (*Certificates, error) { return s.certificates() }

// Pair starts one Cassandra node and one Elasticsearch node at the same time.
func (s *Set) Pair(ctx context.Context, c CassandraOptions, e ElasticsearchOptions) (*Cassandra, *Elasticsearch, error) {
	var (
		node   *Cassandra
		search *Elasticsearch
	)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { node, err = s.Cassandra(ctx, c); return err })
	group.Go(func() (err error) { search, err = s.Elasticsearch(ctx, e); return err })
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	return node, search, nil
}

// Own has Close run cleanup, or runs it now if the Set is closed already.
func (s *Set) Own(cleanup func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		cleanup()
		return errors.New("the set of servers is closed")
	}
	s.cleanups = append(s.cleanups, cleanup)
	return nil
}

// reachableTempDir makes a directory that other users can pass through but not
// list, because under root Elasticsearch runs as nobody.
func reachableTempDir(parent, pattern string) (string, error) {
	dir, err := os.MkdirTemp(parent, pattern)
	if err != nil {
		return "", fmt.Errorf("make a directory for servers: %w", err)
	}
	return dir, os.Chmod(dir, 0o711)
}
