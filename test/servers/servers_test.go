//go:build servers

package servers_test

import (
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/servers"
)

func TestPair(t *testing.T) {
	ctx := t.Context()
	set, err := servers.NewSet()
	require.NoError(t, err)
	defer set.Close()
	node, search, err := set.Pair(ctx, servers.CassandraOptions{}, servers.ElasticsearchOptions{})
	require.NoError(t, err)

	session, err := node.Session()
	require.NoError(t, err)
	var version, cdc string
	require.NoError(t, session.Query("SELECT release_version FROM system.local").Scan(&version))
	require.Equal(t, servers.Cassandra50, version)
	require.NoError(t, session.Query("SELECT value FROM system_views.settings WHERE name = 'cdc_enabled'").Scan(&cdc))
	require.Equal(t, "true", cdc)
	segments, err := os.ReadDir(node.CDCRaw)
	require.NoError(t, err)
	require.NotEmpty(t, segments)

	_, err = search.Request(ctx, http.MethodPut, "/notes/_doc/1", `{"text": "kept"}`)
	require.NoError(t, err)
	note, err := search.Request(ctx, http.MethodGet, "/notes/_source/1", "")
	require.NoError(t, err)
	require.JSONEq(t, `{"text": "kept"}`, string(note))

	second, err := servers.NewSet()
	require.NoError(t, err, "a second Set in one process shares the lock")
	require.NoError(t, second.Close())
	require.DirExists(t, node.Dir)

	require.NoError(t, set.Close())
	require.NoDirExists(t, node.Dir)
	require.ErrorIs(t, syscall.Kill(node.PID(), 0), syscall.ESRCH)
	_, err = search.Request(ctx, http.MethodGet, "/_cluster/health", "")
	require.Error(t, err)
}
