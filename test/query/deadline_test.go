//go:build servers

package query

import (
	"bufio"
	"io"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/test/rig"
)

// Wherever a deadline falls, the parts add up to the whole.
func TestPartialAnswersAddUp(t *testing.T) {
	w := theWorld(t)
	for _, view := range w.views() {
		var rows []string
		path, cursor := "/v1/box?lat=-90:90&limit=100000&view="+view, ""
		for timeout := time.Microsecond; ; timeout = timeout * 3 / 2 {
			p := fetch(t, w.Site, path+"&timeout="+strings.ReplaceAll(timeout.String(), "µ", "u")+"&cursor="+cursor).page(t)
			require.Equal(t, p.Partial, p.Cursor != "")
			require.True(t, p.Partial || cursor != "", "no store answers in a microsecond")
			if rows, cursor = append(rows, p.lines()...), p.Cursor; !p.Partial {
				break
			}
		}
		assert.Equal(t, sorted(w.scan(geo.World, math.MinInt64, math.MaxInt64)), numbers(rows))
	}
}

func TestACommandPastItsDeadlineFailsAndSaysHowToGoOn(t *testing.T) {
	w := theWorld(t)
	const timeout = time.Second
	args := []string{"query", "box", "--lat", "-90:90"}
	command, err := w.Command(append(args, "--timeout", timeout.String())...)
	require.NoError(t, err)
	var stderr strings.Builder
	command.Stderr = &stderr
	pipe, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	// The answer is larger than a pipe, so a reader that dawdles holds it up until the deadline.
	stdout := bufio.NewReader(pipe)
	_, _ = stdout.Peek(1)
	time.Sleep(timeout)
	first, err := io.ReadAll(stdout)
	require.NoError(t, err)
	require.Error(t, command.Wait())
	require.Contains(t, stderr.String(), "the answer is partial")

	rest := w.MustRun(t, append(args, "--cursor", cursorIn(stderr.String()))...)
	assert.Equal(t, sorted(w.scan(geo.World, math.MinInt64, math.MaxInt64)), numbers(lines(string(first)+rest)))
}

func TestASlowOrLostIndex(t *testing.T) {
	w := theWorld(t)
	proxy, err := bed.Set.Proxy(bed.Search.Address)
	require.NoError(t, err)
	site := bed.Site(t, rig.Options{Sources: w.sources(), SearchURL: "http://" + proxy.Address()})
	serve(t, site)
	path := "/v1/box?bbox=179,-17,-179,-17&view=" + w.keyspace

	proxy.Delay(time.Second)
	late := get(t, site, path+"&format=csv&timeout=50ms")
	assert.Equal(t, "true", late.header.Get("Geotail-Partial"))
	assert.Equal(t, "v,ts,lat,lon,n\n", late.body)
	assert.True(t, get(t, site, path+"&count&timeout=50ms").page(t).Partial)

	proxy.Cut()
	lost := get(t, site, path)
	assert.Equal(t, http.StatusServiceUnavailable, lost.status)
	assert.Contains(t, lost.body, "reach Elasticsearch")
	assert.Len(t, get(t, site, "/v1/box?bbox=179,-17,-179,-17").page(t).Rows, 2, "the table still answers")

	proxy.Restore()
	assert.Len(t, get(t, site, path+"&cursor="+late.header.Get("Geotail-Next-Cursor")).page(t).Rows, 2)
}
