package rig

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/fleet"
)

// Main is a TestMain: it starts a bed, stores it in *bed, and runs the tests.
func Main(m *testing.M, bed **Bed, options BedOptions) {
	var err error
	if *bed, err = StartBed(context.Background(), options); err == nil {
		m.Run()
		err = (*bed).Set.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// MustStartBed is StartBed for one test.
func MustStartBed(t testing.TB, options BedOptions) *Bed {
	t.Helper()
	bed, err := StartBed(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, bed.Set.Close()) })
	return bed
}

var (
	names   atomic.Int32
	notName = regexp.MustCompile(`[^a-z0-9]+`)
)

// Name returns a name, after the test's, that no other call returns. It suits a keyspace, a table or an alias.
func Name(t testing.TB) string {
	name := notName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "_")
	return fmt.Sprintf("t%d_%.24s", names.Add(1), name)
}

// Exec runs one statement.
func (b *Bed) Exec(t testing.TB, statement string, values ...any) {
	t.Helper()
	require.NoError(t, b.Session.Query(statement, values...).ExecContext(t.Context()), statement)
}

// Keyspace creates an empty keyspace with one replica.
func (b *Bed) Keyspace(t testing.TB) string {
	t.Helper()
	name := Name(t)
	b.Exec(t, "CREATE KEYSPACE "+name+" WITH replication = "+fleet.OneReplica)
	return name
}

// FleetKeyspace creates a keyspace with one replica, and the fleet's tables.
func (b *Bed) FleetKeyspace(t testing.TB) string {
	t.Helper()
	name := Name(t)
	require.NoError(t, fleet.CreateSchema(t.Context(), b.Session, name, fleet.OneReplica))
	return name
}

// Site is NewSite for one test. If the test fails, it shows the end of the daemon's log.
func (b *Bed) Site(t testing.TB, options Options) *Site {
	t.Helper()
	s, err := b.NewSite(options)
	require.NoError(t, err)
	t.Cleanup(func() {
		s.Close()
		if t.Failed() && s.Log() != "" {
			t.Logf("the log of %s ends:\n%s", s.URL, s.LogTail())
		}
	})
	return s
}

// Try is Run, within Patience.
func (s *Site) Try(t testing.TB, args ...string) Result {
	t.Helper()
	ctx, cancel := patient(t.Context())
	defer cancel()
	result, err := s.Run(ctx, args...)
	require.NoError(t, err, result)
	return result
}

// MustRun runs a command that must succeed, and returns its standard output.
func (s *Site) MustRun(t testing.TB, args ...string) string {
	t.Helper()
	result := s.Try(t, args...)
	require.Zero(t, result.Code, "geotail %s: %s", strings.Join(args, " "), result)
	return result.Stdout
}

// MustStart is Start.
func (s *Site) MustStart(t testing.TB, flags ...string) {
	t.Helper()
	require.NoError(t, s.Start(t.Context(), flags...))
}

// MustStop is Stop, within Patience.
func (s *Site) MustStop(t testing.TB) {
	t.Helper()
	ctx, cancel := patient(t.Context())
	defer cancel()
	require.NoError(t, s.Stop(ctx))
}

// MustCatchUp is CatchUp. It returns the report as it then is.
func (s *Site) MustCatchUp(t testing.TB, views ...string) status.Report {
	t.Helper()
	require.NoError(t, s.CatchUp(t.Context(), views...))
	report, err := s.Report()
	require.NoError(t, err)
	return report
}

// MustConverge is Converge.
func (s *Site) MustConverge(t testing.TB, views ...string) {
	t.Helper()
	require.NoError(t, s.Converge(t.Context(), views...))
}

// MustEventually is Eventually.
func MustEventually(t testing.TB, check func() error) {
	t.Helper()
	require.NoError(t, Eventually(t.Context(), check))
}
