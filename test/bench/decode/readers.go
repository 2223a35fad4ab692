package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/test/servers"
)

// sums prove that both readers saw the same cells.
type sums struct{ mutations, cells, bytes, timestamps int64 }

// round is some passes over one segment.
type round struct {
	sums
	passes      int64
	wall, cpu   time.Duration
	allocations uint64
}

func (r round) perSecond(spent time.Duration) float64 {
	return float64(r.passes*r.mutations) / spent.Seconds()
}

// readOurs opens and reads the file in every pass, as Cassandra's reader does.
func readOurs(path string, catalog *schema.Catalog, table *schema.Table, length time.Duration) (r round, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var reader commitlog.Reader
	decoder := commitlog.NewDecoder(catalog, func(t *schema.Table) bool { return t == table })
	visit := func(c *commitlog.Change) error {
		s := r.sums
		s.mutations++
		for i := range c.Cells {
			if cell := &c.Cells[i]; !cell.Deleted { // to Cassandra, clearing a collection is not a cell
				s.cells++
				s.bytes += int64(len(cell.Value))
				s.timestamps += cell.Timestamp
			}
		}
		r.sums = s
		return nil
	}
	pass := func() error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		reader.Reset(file, 0)
		reader.Finish()
		for r.sums = (sums{}); ; {
			entry, err := reader.Next()
			if err != nil {
				if errors.Is(err, io.EOF) {
					return nil
				}
				return err
			}
			if err := decoder.Decode(entry.Mutation, visit); err != nil {
				return err
			}
		}
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start, cpu := time.Now(), threadTime()
	for ; err == nil && time.Since(start) < length; r.passes++ {
		err = pass()
	}
	r.wall, r.cpu = time.Since(start), threadTime()-cpu
	runtime.ReadMemStats(&after)
	r.allocations = after.Mallocs - before.Mallocs
	return r, err
}

func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // this clock always exists on Linux
	return time.Duration(now.Nano())
}

//go:embed ReadLog.java
var harnessSource []byte

func compileHarness(ctx context.Context, node *servers.Cassandra) error {
	source := filepath.Join(node.Dir, "ReadLog.java")
	if err := os.WriteFile(source, harnessSource, 0o644); err != nil {
		return err
	}
	javac := exec.CommandContext(ctx, node.Java+"c", "-proc:none", "-nowarn", "-cp", node.ClassPath, source)
	javac.Stderr = os.Stderr
	return javac.Run()
}

// harness is a JVM that reads one segment on request.
type harness struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	answers  *bufio.Scanner
}

func startHarness(ctx context.Context, node *servers.Cassandra, args ...string) (*harness, error) {
	flags := []string{"-Xms1g", "-Xmx1g", "-XX:+UseSerialGC", "-cp", node.ClassPath + ":" + node.Dir, "ReadLog"}
	h := &harness{cmd: exec.CommandContext(ctx, node.Java, slices.Concat(node.JavaFlags(), flags, args)...)}
	h.cmd.Stderr = os.Stderr
	answers, err := h.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if h.requests, err = h.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	h.answers = bufio.NewScanner(answers)
	return h, h.cmd.Start()
}

func (h *harness) read(length time.Duration) (r round, err error) {
	fmt.Fprintln(h.requests, length.Milliseconds())
	for h.answers.Scan() {
		if figures, ok := strings.CutPrefix(h.answers.Text(), "round "); ok {
			_, err = fmt.Sscan(figures, &r.passes, &r.wall, &r.cpu, &r.mutations, &r.cells, &r.bytes, &r.timestamps)
			return r, err
		}
	}
	return r, errors.New("the Java harness stopped")
}

func (h *harness) stop() {
	_ = h.requests.Close()
	_ = h.cmd.Wait() // read has reported any failure
}
