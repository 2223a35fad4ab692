//go:build servers

package faults_test

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

var seed = flag.Uint64("seed", 1, "the seed of the writes and the faults")

// maxMemory is the daemon's promised peak, whatever the backlog.
const maxMemory = 100 << 20

func newSet(t *testing.T) *servers.Set {
	t.Helper()
	_, err := rig.Binary()
	require.NoError(t, err)
	set, err := servers.NewSet()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, set.Close()) })
	return set
}

func proxyTo(t *testing.T, set *servers.Set, address string) *servers.Proxy {
	t.Helper()
	proxy, err := set.Proxy(address)
	require.NoError(t, err)
	return proxy
}

func startSite(t *testing.T, bed *rig.Bed, options rig.Options) *rig.Site {
	t.Helper()
	site := bed.Site(t, options)
	site.MustRun(t, "init")
	site.MustStart(t)
	site.MustCatchUp(t)
	return site
}

// awaitView waits until a view's report passes a test.
func awaitView(t *testing.T, site *rig.Site, name string, passes func(status.ViewReport) bool) {
	t.Helper()
	require.NoError(t, site.Await(t.Context(), func(report status.Report) error {
		if view := rig.View(report, name); !passes(view) {
			return fmt.Errorf("the view is at %+v", view)
		}
		return nil
	}))
}

func failsWith(text string) func(status.ViewReport) bool {
	return func(view status.ViewReport) bool { return strings.Contains(view.Error, text) && view.LagSeconds > 0 }
}

func healthy(view status.ViewReport) bool {
	return view.Error == "" && view.LagSeconds == 0 && view.BacklogBytes == 0 && len(view.Gaps) == 0
}

func awaitState(t *testing.T, site *rig.Site, state status.State) {
	t.Helper()
	rig.MustEventually(t, func() error {
		report, err := site.Report()
		if err == nil && report.State != state {
			err = errors.New("the daemon is " + string(report.State))
		}
		return err
	})
}
