package servers

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// classArchive speeds up starts with the JVM's class-data sharing. The first server
// of a version records the classes it loads and the second turns that list into
// an archive, so a version that is started only once pays nothing.
type classArchive struct {
	jdk       jdk
	classPath string
	home      string // the server's cache directory
	recording string // where this server lists its classes, if it is the first
}

func (a classArchive) name() string { return "classes-" + a.jdk.version }
func (a classArchive) list() string { return filepath.Join(a.home, a.name()+".list") }

// flag returns the JVM flag that records or uses the archive.
func (a classArchive) flag(ctx context.Context) (string, error) {
	if !exists(a.list()) {
		return "-XX:DumpLoadedClassList=" + a.recording, nil
	}
	use := func(dir string) string { return "-XX:SharedArchiveFile=" + filepath.Join(dir, "classes.jsa") }
	dir, err := cached(filepath.Join(filepath.Base(a.home), a.name()), func(dir string) error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		_, err := runTool(exec.CommandContext(ctx, a.jdk.java(),
			"-Xshare:dump", "-XX:SharedClassListFile="+a.list(), use(dir), "-cp", a.classPath))
		return err
	})
	return use(dir), err
}

// keepRecording saves the classes that a running server has listed so far.
func (a classArchive) keepRecording() error {
	if exists(a.list()) {
		return nil
	}
	classes, err := os.ReadFile(a.recording)
	if err != nil {
		return err
	}
	wholeLines := classes[:bytes.LastIndexByte(classes, '\n')+1]
	return renameio.WriteFile(a.list(), wholeLines, 0o644)
}
