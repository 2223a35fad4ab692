package cdc

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/sys/unix"
)

func TestBudgetCostsOnlyTheSlowest(t *testing.T) {
	inBothModes(t, func(t *testing.T, b *bench) {
		core, logs := observer.New(zap.WarnLevel)
		b.options.Budget, b.options.Logger = 8*segmentSize, zap.New(core)
		b.completed(1, 5)
		b.open().expect("a", span(1, 5)...)
		require.True(t, b.store.Stats().NearBudget)
		require.Equal(t, 1, logs.FilterMessageSnippet("half of their budget").Len())
		b.expectGaps("slow")

		b.completed(6, 12)
		b.expect("a", span(6, 12)...)
		b.expectRaw()
		require.Len(t, b.kept(), 7)
		b.expect("slow", span(6, 12)...)
		require.False(t, b.store.Stats().NearBudget)
		b.open().expectGaps("slow", CauseBacklog)
		b.expectGaps("a")
	}, "slow")
}

func TestSaveCannotUndoGivingUp(t *testing.T) {
	b := newBench(t)
	b.options.Budget = 2 * segmentSize
	b.segment(1).rows(1).flush()
	cursor := b.open().cursors["a"]
	require.Equal(t, []int{1}, b.drain(cursor))
	b.completed(2, 4)
	b.outwait()
	b.turn()
	require.NoError(t, cursor.Save(cursor.Position(), nil))
	b.expect("a", 4)
	b.expectGaps("a", CauseBacklog)
}

// inOwnProcess reports whether this is a child that runs only t. If not, it runs one.
// A limit on file sizes would otherwise hit the log that go test keeps of opened files.
func inOwnProcess(t *testing.T) bool {
	const marker = "GEOTAIL_TEST_CHILD"
	if os.Getenv(marker) != "" {
		return true
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), marker+"=1")
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name())
	return false
}

// withFullDisk runs do while no file can grow. As on a full disk, files can still be renamed and removed.
func withFullDisk(t *testing.T, do func()) {
	var limit unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Max: limit.Max}))
	defer func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &limit)) }()
	do()
}

func TestFullDiskNeverFillsRawAndTheGapSurvives(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	b := newBench(t, "slow").onOtherVolume()
	b.completed(1, 2)
	b.open().expect("a", 1, 2)
	cursor := b.cursors["a"]
	for n := 3; n < 20; n++ {
		b.completed(n, n)
		withFullDisk(t, func() {
			b.turn()
			require.Equal(t, []int{n}, b.drain(cursor))
			require.Error(t, cursor.Save(cursor.Position(), nil))
		})
		b.expectRaw()
	}
	require.Contains(t, b.store.Stats().Problem, "free space on its volume")
	require.NotEmpty(t, b.cursors["slow"].Gaps())
	b.expectGaps("a")

	withFullDisk(t, func() { b.open().open().turn() })
	b.expectGaps("slow", CauseBacklog)
	b.completed(20, 20)
	b.expect("slow", 20)
	require.Empty(t, b.store.Stats().Problem)
	b.open().expectGaps("slow", CauseBacklog)
}

func TestBrieflyFullDiskLosesNothing(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	b := newBench(t).onOtherVolume()
	b.completed(1, 1)
	b.open().turn()
	b.completed(2, 3)
	withFullDisk(t, b.turn)
	b.expectRaw()
	b.turn()
	b.open().expect("a", 1, 2, 3)
	b.expectGaps("a")
}

func TestOneDaemonAndPrivateFiles(t *testing.T) {
	b := newBench(t)
	b.completed(1, 1)
	b.open().expect("a", 1)
	_, err := Open(b.options)
	require.ErrorContains(t, err, "another geotail is using state_dir")
	require.NoError(t, filepath.WalkDir(b.options.StateDir, func(path string, entry fs.DirEntry, err error) error {
		require.Zero(t, must(entry.Info()).Mode().Perm()&0o077, path)
		return err
	}))

	b.options.StateDir = filepath.Join(b.options.RawDir, "deep", "state")
	_, err = Open(b.options)
	require.ErrorContains(t, err, "lies within cdc_raw")
}

func TestOtherFormatVersionsAreRefused(t *testing.T) {
	body := []byte("2 {}\n")
	for file, content := range map[string][]byte{"cursors/a.cursor": append(checksum(body), body...), "segments/mark-v2": nil} {
		b := newBench(t).open()
		b.close()
		require.NoError(t, os.WriteFile(filepath.Join(b.options.StateDir, file), content, 0o600))
		_, err := Open(b.options)
		require.ErrorIs(t, err, errOtherVersion)
	}
}

func TestWrongDirectories(t *testing.T) {
	b := newBench(t)
	raw := b.options.RawDir
	parent := filepath.Dir(raw)
	for dir, fix := range map[string]string{
		raw:                             "cdc_enabled: true",
		parent:                          "set cdc_raw to " + raw,
		filepath.Join(parent, "absent"): "no such file or directory: set cdc_raw to the cdc_raw_directory",
	} {
		b.options.RawDir, b.options.StateDir = dir, t.TempDir()
		b.open().turn()
		require.Contains(t, b.store.Stats().Problem, fix)
		require.Contains(t, must(Inspect(dir, b.options.StateDir)).Problem, fix)
	}
}

func TestNeverDeletesFromTheCommitLogItself(t *testing.T) {
	for _, name := range []string{usualCommitLogDir, "log"} {
		b := newBench(t)
		b.options.RawDir = filepath.Join(t.TempDir(), name)
		require.NoError(t, os.Mkdir(b.options.RawDir, 0o700))
		b.segment(1).rows(1)
		b.segment(60_000).rows(2)
		b.open().turn()
		require.Len(t, must(os.ReadDir(b.options.RawDir)), 2)
	}
}

// asOrdinaryUser runs do without root's power over files, which belongs to each thread.
func asOrdinaryUser(t *testing.T, do func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	require.NoError(t, unix.Capget(&header, &held[0]))
	none := held
	none[0].Effective, none[1].Effective = 0, 0
	require.NoError(t, unix.Capset(&header, &none[0]))
	defer func() { require.NoError(t, unix.Capset(&header, &held[0])) }()
	do()
}

func TestNoRightToDelete(t *testing.T) {
	b := newBench(t)
	b.completed(1, 2)
	b.segment(3)
	require.NoError(t, os.Chmod(b.options.RawDir, 0o500))
	asOrdinaryUser(t, func() {
		b.open().expect("a", 1, 2)
		b.open().expect("a")
		require.Contains(t, b.store.Stats().Problem, "give its user write access")
		require.Contains(t, must(Inspect(b.options.RawDir, b.options.StateDir)).Problem, "give its user write access")
	})
	require.NoError(t, os.Chmod(b.options.RawDir, 0o700))
	b.expect("a")
	b.expectRaw(3)
	b.expectGaps("a")
	require.Empty(t, b.store.Stats().Problem)
}

func TestUnreadableSegmentIsNotSkipped(t *testing.T) {
	b := newBench(t)
	path := b.segment(1).rows(1).complete().stem + ".log"
	b.completed(2, 2)
	require.NoError(t, os.Chmod(path, 0))
	asOrdinaryUser(t, func() { b.open().expect("a") })
	require.Contains(t, b.store.Stats().Problem, "the right to read")
	require.NoError(t, os.Chmod(path, 0o600))
	b.expect("a", 1, 2)
}

func TestInspectMatchesStatsAndChangesNothing(t *testing.T) {
	b := newBench(t)
	b.completed(1, 2)
	active := b.segment(3).rows(3)
	require.Equal(t, 3, must(Inspect(b.options.RawDir, b.options.StateDir)).Segments)
	require.NoDirExists(t, b.options.StateDir)

	require.NoError(t, b.open().cursors["a"].OpenGap("cause", "detail"))
	b.turn()
	running, stopped := b.store.Stats(), must(Inspect(b.options.RawDir, b.options.StateDir))
	require.Positive(t, running.Budget)
	stopped.Budget = running.Budget
	require.Equal(t, fmt.Sprint(running), fmt.Sprint(stopped))
	require.EqualValues(t, 2*segmentSize, stopped.Bytes)

	b.close()
	active.complete()
	require.Equal(t, running.Cursor("a").BacklogBytes+8, must(Inspect(b.options.RawDir, b.options.StateDir)).Cursor("a").BacklogBytes)
	b.expectRaw(3)
}
