//go:build servers

package ops_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

// diagnosis is what `doctor --json` prints.
type diagnosis struct {
	OK       bool             `json:"ok"`
	Problems []status.Problem `json:"problems"`
}

func diagnose(t *testing.T, site *rig.Site) diagnosis {
	t.Helper()
	return parseDiagnosis(t, site.Try(t, "doctor", "--json"))
}

func parseDiagnosis(t *testing.T, result rig.Result) (d diagnosis) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &d), result)
	require.Equal(t, d.OK, result.Code == 0, result)
	return d
}

// failing names the checks whose problems must be mended, in doctor's order.
func (d diagnosis) failing() (checks []string) {
	for _, problem := range d.Problems {
		if problem.Level.Fails() {
			checks = append(checks, problem.Check)
		}
	}
	return slices.Compact(checks)
}

// says returns all that one check found.
func (d diagnosis) says(check string) (text string) {
	for _, problem := range d.Problems {
		if problem.Check == check {
			text += problem.String() + "\n"
		}
	}
	return text
}

// awaitProblem waits until the daemon itself reports a problem with this text.
func awaitProblem(t *testing.T, site *rig.Site, check, text string) {
	t.Helper()
	rig.MustEventually(t, func() error {
		report, err := site.Report()
		if err == nil && !strings.Contains(diagnosis{Problems: report.Problems}.says(check), text) {
			err = fmt.Errorf("the daemon is %s, with problems %v", report.State, report.Problems)
		}
		return err
	})
}

// awaitUnready waits until /readyz refuses with this text, while /healthz is content.
func awaitUnready(t *testing.T, site *rig.Site, text string) {
	t.Helper()
	rig.MustEventually(t, func() error {
		code, body, err := site.Get(t.Context(), "/readyz")
		if err == nil && (code != http.StatusServiceUnavailable || !strings.Contains(body, text)) {
			err = fmt.Errorf("/readyz answered %d %s", code, body)
		}
		return err
	})
	code, _, err := site.Get(t.Context(), "/healthz")
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, code)
}

func awaitReady(t *testing.T, site *rig.Site) {
	t.Helper()
	rig.MustEventually(t, func() error {
		code, body, err := site.Get(t.Context(), "/readyz")
		if err == nil && code != http.StatusOK {
			err = fmt.Errorf("/readyz answered %d %s", code, body)
		}
		return err
	})
}

func editConfig(t *testing.T, site *rig.Site, old, replacement string) {
	t.Helper()
	text := readFile(t, site.ConfigFile)
	require.Contains(t, text, old)
	require.NoError(t, os.WriteFile(site.ConfigFile, []byte(strings.Replace(text, old, replacement, 1)), 0o600))
}

// pinger returns a function that writes more pings of one registered fleet.
func pinger(t *testing.T, bed *rig.Bed, keyspace string) func(n int) {
	t.Helper()
	vehicles := fleet.New(fleet.Config{Seed: 1, Vehicles: 40, Buses: -1, Start: time.Now().Add(-time.Hour)})
	require.NoError(t, vehicles.Register(t.Context(), bed.Session, keyspace))
	return func(n int) {
		t.Helper()
		require.NoError(t, vehicles.WriteN(t.Context(), bed.Session, keyspace, n))
	}
}

// inParallel runs tests that share a bed, and returns when all have ended.
func inParallel(t *testing.T, bed *rig.Bed, tests map[string]func(*testing.T, *rig.Bed)) {
	t.Run("with", func(t *testing.T) {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, bed)
			})
		}
	})
}
