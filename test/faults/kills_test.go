//go:build servers

package faults_test

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/servers"
)

var soak = flag.Duration("soak", 0, "how long each kill test goes on at least")

// torment kills daemons at random moments, and cuts and slows their links, while the application writes.
func (r *ring) torment(t *testing.T, kills int) {
	random := rand.New(rand.NewPCG(*seed, 2))
	started, done := time.Now(), 0
	for ; done == 0 || time.Since(started) < *soak; done += kills {
		stop := r.keepWriting(t, 200, r.anything)
		for range kills {
			time.Sleep(time.Duration(random.Int64N(int64(time.Second) * 3 / 2 / int64(len(r.sites)))))
			switch link := r.links[random.IntN(len(r.links))]; random.IntN(6) {
			case 0:
				link.Cut()
			case 1:
				link.Delay(time.Duration(random.Int64N(int64(300 * time.Millisecond))))
			default:
				link.Restore()
			}
			site := r.sites[random.IntN(len(r.sites))]
			require.True(t, site.Daemon().Running(), "a daemon ended by itself:\n%s", site.LogTail())
			site.Kill()
			require.NoError(t, site.Launch())
		}
		stop()
		for _, link := range r.links {
			link.Restore()
		}
		r.converge(t)
		t.Logf("seed %d: equal after %d kills and %d writes", *seed, done+kills, r.written.Load())
	}
}

func TestKillsOnThreeNodes(t *testing.T) {
	startRing(t, servers.ClusterOptions{Nodes: 3}, threeReplicas, true).torment(t, 100)
}
