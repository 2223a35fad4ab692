// Package ops has what the tests of an operator's work share.
package ops

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

const nobody = 65534

// OrdinaryUser runs a binary with a site's config, and without root's right to ignore permissions.
type OrdinaryUser struct {
	site   *rig.Site
	binary string
}

// NewOrdinaryUser is the present user or, under root, nobody, who then gets the site's files.
func NewOrdinaryUser(t testing.TB, site *rig.Site, binary string) OrdinaryUser {
	if os.Geteuid() == 0 {
		require.NoError(t, errors.Join(os.Chown(site.Dir, nobody, nobody), os.Chown(site.ConfigFile, nobody, nobody)))
	}
	return OrdinaryUser{site, binary}
}

func (u OrdinaryUser) command(args ...string) *exec.Cmd {
	cmd := exec.Command(u.binary, append([]string{"--config", u.site.ConfigFile}, args...)...)
	cmd.Dir, cmd.Env = u.site.Dir, []string{}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// Run runs a command to its end.
func (u OrdinaryUser) Run(t testing.TB, args ...string) rig.Result {
	var stdout, stderr bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	require.NotNil(t, cmd.ProcessState, err)
	return rig.Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Launch starts the daemon, which lasts as long as the test.
func (u OrdinaryUser) Launch(t testing.TB) {
	daemon, err := servers.StartProcess(u.command("run"))
	require.NoError(t, err)
	t.Cleanup(daemon.Kill)
}
