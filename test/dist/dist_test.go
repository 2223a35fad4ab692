//go:build servers && dist

// Package dist_test installs what is committed, as a user would, and runs it outside the checkout.
package dist_test

import (
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/ops"
	"github.com/geotail/geotail/test/rig"
)

const version = "1.2.3"

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin") // dpkg wants them
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s", cmd, output)
	return string(output)
}

func TestInstalled(t *testing.T) {
	// t.TempDir is closed to other users.
	work, err := os.MkdirTemp("", "geotail-dist")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(work)) })
	require.NoError(t, os.Chmod(work, 0o755))
	checkout := strings.TrimSpace(run(t, ".", "git", "rev-parse", "--show-toplevel"))
	run(t, work, "git", "clone", "--quiet", "file://"+checkout, "clone")
	clone, root := filepath.Join(work, "clone"), filepath.Join(work, "root")
	run(t, clone, "make", "build", "dist", "VERSION="+version)
	dist := filepath.Join(clone, "dist")
	run(t, dist, "sha256sum", "--check", "SHA256SUMS")

	unpacked := func(arch string) string { return filepath.Join(work, "geotail_"+version+"_linux_"+arch, "geotail") }
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		run(t, work, "tar", "-xzf", filepath.Join(dist, "geotail_"+version+"_linux_"+arch+".tar.gz"))
		binary, err := elf.Open(unpacked(arch))
		require.NoError(t, err)
		assert.Equal(t, machine, binary.Machine)
		assert.Nil(t, binary.Section(".interp"), "the binary is not static")
		require.NoError(t, binary.Close())
	}

	dpkg := func(args ...string) string {
		return run(t, work, "dpkg", append([]string{"--root", root, "--log", filepath.Join(work, "dpkg.log"), "--force-not-root", "--force-script-chrootless"}, args...)...)
	}
	require.NoError(t, os.MkdirAll(filepath.Join(root, "var/lib/dpkg/updates"), 0o755))
	dpkg("--install", filepath.Join(dist, "geotail_"+version+"_"+runtime.GOARCH+".deb"))
	packaged := filepath.Join(root, "usr/bin/geotail")
	assert.Contains(t, run(t, work, packaged, "version"), "geotail "+version+" ")
	assert.FileExists(t, filepath.Join(root, "usr/lib/systemd/system/geotail.service"))
	assert.Contains(t, run(t, root, "bash", "-c", "source usr/share/bash-completion/completions/geotail && complete -p geotail"), "geotail")
	assert.Contains(t, run(t, work, packaged, "__complete", "doc"), "doctor")

	bed, err := rig.StartBed(t.Context(), rig.BedOptions{NoElasticsearch: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, bed.Set.Close()) })
	for name, binary := range map[string]string{"deb": packaged, "tarball": unpacked(runtime.GOARCH), "clone": filepath.Join(clone, "bin/geotail")} {
		t.Run(name, func(t *testing.T) { mainJob(t, bed, binary) })
	}
	assert.Contains(t, dpkg("--purge", "geotail"), "Switch cdc off")
	assert.NoFileExists(t, packaged)
}

// mainJob goes from no config to answered queries.
func mainJob(t *testing.T, bed *rig.Bed, binary string) {
	keyspace := bed.FleetKeyspace(t)
	site := bed.Site(t, rig.Options{RealCDCRaw: true})
	require.NoError(t, os.Chmod(site.CDCRaw, 0o777))
	user := ops.NewOrdinaryUser(t, site, binary)
	geotail := func(args ...string) string {
		result := user.Run(t, args...)
		require.Zero(t, result.Code, result)
		return result.Stdout
	}
	vehicles := fleet.New(fleet.Config{Seed: 1, Vehicles: 40, Buses: -1, Start: time.Now().Add(-time.Hour)})
	require.NoError(t, errors.Join(vehicles.Register(t.Context(), bed.Session, keyspace), vehicles.WriteN(t.Context(), bed.Session, keyspace, 200)))

	require.NoError(t, os.WriteFile(site.ConfigFile, []byte(geotail("config", "suggest", keyspace+".telemetry")), 0o600))
	geotail("init")
	user.Launch(t)
	geotail("backfill")
	require.NoError(t, vehicles.WriteN(t.Context(), bed.Session, keyspace, 200))
	rig.MustEventually(t, func() error { return site.Equal(t.Context()) })
	assert.Contains(t, geotail("doctor"), "No problems.")
	assert.Eventually(t, func() bool { return strings.Contains(user.Run(t, "status").Stdout, "is running") }, rig.Patience, 100*time.Millisecond)
	assert.Equal(t, 400, strings.Count(geotail("query", "box", "--lat", "-90:90", "--format", "jsonl"), "\n"))
}
