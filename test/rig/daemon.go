package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/servers"
)

// Process is a running geotail. It dies with this program.
type Process struct {
	*servers.Process
	cmd     *exec.Cmd
	started time.Time
	peak    atomic.Int64
}

// SpawnTo starts any command in the background. Output to a nil writer is thrown away.
func (s *Site) SpawnTo(stdout, stderr io.Writer, args ...string) (*Process, error) {
	cmd, err := s.Command(args...)
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	p := &Process{cmd: cmd, started: time.Now()}
	if p.Process, err = servers.StartProcess(cmd); err != nil {
		return nil, err
	}
	go p.watchMemory()
	return p, s.bed.Set.Own(p.Kill)
}

func (p *Process) watchMemory() {
	for ; p.Running(); time.Sleep(50 * time.Millisecond) {
		p.peak.Store(p.PeakMemory())
	}
}

// Spawn starts any command in the background. What it prints goes to the site's LogFile.
func (s *Site) Spawn(args ...string) (*Process, error) {
	log, err := os.OpenFile(s.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	return s.SpawnTo(log, log, args...)
}

// Signal sends a signal.
func (p *Process) Signal(signal syscall.Signal) error { return p.cmd.Process.Signal(signal) }

// Wait returns the exit code. If ctx ends first, it kills the process.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.Exited():
		return p.cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		p.Kill()
		return -1, fmt.Errorf("%s did not end: %w", p.cmd, ctx.Err())
	}
}

// PeakMemory is the most resident bytes that the process has had. Of one that has ended, the last 50 ms may be missed.
func (p *Process) PeakMemory() int64 {
	if !p.Running() {
		return p.peak.Load()
	}
	return max(p.peak.Load(), servers.PeakMemory(p.PID()))
}

// CPUTime is what the process has used so far.
func (p *Process) CPUTime() time.Duration {
	if p.Running() {
		return servers.CPUTime(p.PID())
	}
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// Daemon returns the daemon last started, or nil.
func (s *Site) Daemon() *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.daemon
}

// Launch starts `geotail run`, and does not wait for it.
func (s *Site) Launch(flags ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.daemon != nil && s.daemon.Running() {
		return errors.New("the site's daemon is running already")
	}
	var err error
	s.daemon, err = s.Spawn(append([]string{"run"}, flags...)...)
	return err
}

// Start starts `geotail run`, and waits until its state is running.
func (s *Site) Start(ctx context.Context, flags ...string) error {
	if err := s.Launch(flags...); err != nil {
		return err
	}
	return s.Await(ctx, func(status.Report) error { return nil })
}

// Stop sends the daemon SIGTERM, and fails unless it then exits with 0.
func (s *Site) Stop(ctx context.Context) error {
	if err := s.signal(syscall.SIGTERM); err != nil {
		return err
	}
	code, err := s.Daemon().Wait(ctx)
	if err == nil && code != 0 {
		err = fmt.Errorf("the daemon exited with %d; its log ends:\n%s", code, s.LogTail())
	}
	return err
}

// Kill ends the daemon, if there is one, with SIGKILL.
func (s *Site) Kill() {
	if p := s.Daemon(); p != nil {
		p.Kill()
	}
}

// Pause freezes the daemon until Resume.
func (s *Site) Pause() error { return s.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (s *Site) Resume() error { return s.signal(syscall.SIGCONT) }

func (s *Site) signal(signal syscall.Signal) error {
	p := s.Daemon()
	if p == nil || !p.Running() {
		return fmt.Errorf("the daemon is not running; its log ends:\n%s", s.LogTail())
	}
	return p.Signal(signal)
}

// Log returns all that the site's daemons have printed.
func (s *Site) Log() string {
	log, _ := os.ReadFile(s.LogFile) // there is none before the first start
	return string(log)
}

// LogTail returns the last lines of Log.
func (s *Site) LogTail() string { return servers.Tail(s.Log()) }

// Report returns the report that the daemon last saved, which is what `status --json` prints.
func (s *Site) Report() (status.Report, error) { return status.LoadReport(s.StateDir) }

// Await waits until the running daemon's report passes a check. It gives up if the daemon exits.
func (s *Site) Await(ctx context.Context, check func(status.Report) error) error {
	p := s.Daemon()
	if p == nil {
		return errors.New("the daemon was never started")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return Eventually(ctx, func() error {
		if !p.Running() {
			cancel(errors.New("the daemon exited"))
			return fmt.Errorf("%s; its log ends:\n%s", p.cmd.ProcessState, s.LogTail())
		}
		switch report, err := s.Report(); {
		case err != nil:
			return err
		case report.Started.Before(p.started.Truncate(time.Millisecond)):
			return errors.New("the report is an earlier daemon's")
		case report.State != status.Running:
			return fmt.Errorf("the daemon is %s: %s", report.State, report.Cause)
		default:
			return check(report)
		}
	})
}

// CatchUp waits until the named views, or all, have no gap and have saved
// their cursors past every write that the node has acknowledged so far.
func (s *Site) CatchUp(ctx context.Context, views ...string) error {
	end, err := logEnd(s.options.Node.CDCRaw)
	if err != nil {
		return err
	}
	return s.Await(ctx, func(report status.Report) error {
		for _, view := range chosen(report.Views, views, func(v status.ViewReport) string { return v.Name }) {
			at, _ := commitlog.ParsePosition(view.Position) // empty until the first save
			if at.Compare(end) < 0 || len(view.Gaps) > 0 {
				return fmt.Errorf("view %s is at %s of %s, with gaps %v and error %q", view.Name, at, end, view.Gaps, view.Error)
			}
		}
		return nil
	})
}

// View returns the named view's part of a report, or zeros.
func View(report status.Report, name string) status.ViewReport {
	for _, view := range report.Views {
		if view.Name == name {
			return view
		}
	}
	return status.ViewReport{}
}

// Get asks the daemon for a path, and returns the status code and the body.
func (s *Site) Get(ctx context.Context, path string) (int, string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+path, nil)
	if err != nil {
		return 0, "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}

// Metrics returns /metrics, keyed as it is printed: `geotail_view_fast_rows_total{view="a"}`.
func (s *Site) Metrics(ctx context.Context) (map[string]float64, error) {
	code, body, err := s.Get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	if code != http.StatusOK {
		return nil, fmt.Errorf("/metrics answered %d: %s", code, body)
	}
	samples := map[string]float64{}
	for line := range strings.Lines(body) {
		if space := strings.LastIndexByte(line, ' '); line[0] != '#' && space > 0 {
			if samples[line[:space]], err = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64); err != nil {
				return nil, fmt.Errorf("/metrics: %w", err)
			}
		}
	}
	return samples, nil
}
