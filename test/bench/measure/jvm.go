package measure

import (
	"bufio"
	"context"
	_ "embed" // for the harness
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/test/servers"
)

// Sums prove that two readers saw the same cells.
type Sums struct{ Mutations, Cells, Bytes, Timestamps int64 }

// Round is some passes over one segment.
type Round struct {
	Sums
	Passes      int64
	Wall, CPU   time.Duration
	Allocations uint64
}

// PerSecond is the rate of mutations.
func (r Round) PerSecond(spent time.Duration) float64 {
	return float64(r.Passes*r.Mutations) / spent.Seconds()
}

//go:embed ReadLog.java
var harnessSource []byte

// JVMReader is Cassandra's CommitLogReader, which reads one segment on request.
type JVMReader struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	answers  *bufio.Scanner
}

// StartJVMReader runs the harness on a node's jars, for the table that a CREATE TABLE statement describes.
func StartJVMReader(ctx context.Context, node *servers.Cassandra, flags []string, create string, table schema.TableID, segment string) (*JVMReader, error) {
	source := filepath.Join(node.Dir, "ReadLog.java")
	if err := os.WriteFile(source, harnessSource, 0o644); err != nil {
		return nil, err
	}
	javac := exec.CommandContext(ctx, node.Java+"c", "-proc:none", "-nowarn", "-cp", node.ClassPath, source)
	if output, err := javac.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("javac: %w\n%s", err, output)
	}
	args := []string{"-cp", node.ClassPath + ":" + node.Dir, "ReadLog", create, table.String(), segment}
	r := &JVMReader{cmd: exec.CommandContext(ctx, node.Java, slices.Concat(node.JavaFlags(), flags, args)...)}
	r.cmd.Stderr = os.Stderr
	answers, err := r.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if r.requests, err = r.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	r.answers = bufio.NewScanner(answers)
	return r, r.cmd.Start()
}

// Read passes over the segment for at least so long.
func (r *JVMReader) Read(length time.Duration) (round Round, err error) {
	fmt.Fprintln(r.requests, length.Milliseconds())
	for r.answers.Scan() {
		if figures, ok := strings.CutPrefix(r.answers.Text(), "round "); ok {
			_, err = fmt.Sscan(figures, &round.Passes, &round.Wall, &round.CPU, &round.Mutations, &round.Cells, &round.Bytes, &round.Timestamps)
			return round, err
		}
	}
	return round, errors.New("the Java harness stopped")
}

// PeakMemory is the most resident bytes that the JVM has had.
func (r *JVMReader) PeakMemory() int64 { return servers.PeakMemory(r.cmd.Process.Pid) }

// Stop ends the JVM.
func (r *JVMReader) Stop() {
	_ = r.requests.Close()
	_ = r.cmd.Wait() // Read has reported any failure
}
