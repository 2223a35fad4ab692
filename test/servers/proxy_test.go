//go:build servers

package servers_test

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/servers"
)

func TestProxy(t *testing.T) {
	set, err := servers.NewSet()
	require.NoError(t, err)
	defer set.Close()
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer echo.Close()
	go func() {
		for conn, err := echo.Accept(); err == nil; conn, err = echo.Accept() {
			go func() { _, _ = io.Copy(conn, conn) }()
		}
	}()
	proxy, err := set.Proxy(echo.Addr().String())
	require.NoError(t, err)

	dial := func() net.Conn {
		conn, err := net.Dial("tcp", proxy.Address())
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	echoes := func(conn net.Conn, patience time.Duration) bool {
		require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
		_, _ = io.WriteString(conn, "ping")
		answer, _ := io.ReadAll(io.LimitReader(conn, 4))
		return string(answer) == "ping"
	}

	conn := dial()
	require.True(t, echoes(conn, time.Minute))
	proxy.Cut()
	require.False(t, echoes(conn, time.Minute))
	require.False(t, echoes(dial(), time.Minute))
	proxy.Restore()
	proxy.Delay(time.Hour)
	require.False(t, echoes(dial(), 100*time.Millisecond))
	proxy.Delay(time.Millisecond)
	require.True(t, echoes(dial(), time.Minute))
}
