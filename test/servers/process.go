package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 3 * time.Minute
	pollInterval = 50 * time.Millisecond
	logTailLines = 40
)

// Process is a child that cannot outlive this program.
type Process struct {
	pid    int
	exited chan struct{}
	err    error // set before exited is closed
}

// StartProcess starts cmd in a process group of its own.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// Changing user clears the death signal, but Go sets it after Credential.
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	// Its own group keeps Ctrl-C from it, so the parent chooses the order of stopping.
	cmd.SysProcAttr.Setpgid = true

	p := &Process{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The signal comes when the forking thread ends, so keep that thread to ourselves.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- err
			return
		}
		p.pid = cmd.Process.Pid
		started <- nil
		p.err = cmd.Wait()
		close(p.exited)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.pid }

// Exited is closed once the process has ended, and its command's ProcessState is set.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Running reports whether the process, which may be nil, has yet to end.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Kill ends the process's group with SIGKILL and waits for it.
func (p *Process) Kill() {
	if p.Running() {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
		<-p.exited
	}
}

// runTool runs a command to its end and returns all that it printed.
func runTool(cmd *exec.Cmd) (string, error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	p, err := StartProcess(cmd)
	if err != nil {
		return "", err
	}
	<-p.exited
	if p.err != nil {
		return output.String(), fmt.Errorf("%s: %w\n%s", cmd.Path, p.err, Tail(output.String()))
	}
	return output.String(), nil
}

// server is the life cycle that Cassandra and Elasticsearch share.
type server struct {
	// LogFile holds what the server printed since it last started.
	LogFile string

	name    string
	mu      sync.Mutex
	process *Process
}

// launch starts cmd and waits until ready succeeds.
func (s *server) launch(ctx context.Context, cmd *exec.Cmd, ready func(context.Context) error) error {
	p, err := s.spawn(cmd)
	if err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(fmt.Errorf("it exited (%s)", cmd.ProcessState))
		case <-ctx.Done():
		}
	}()
	if err := poll(ctx, ready); err != nil {
		p.Kill()
		return fmt.Errorf("start %s: %w\nits log ends:\n%s", s.name, err, s.LogTail())
	}
	return nil
}

func (s *server) spawn(cmd *exec.Cmd) (*Process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process.Running() {
		return nil, errors.New("it is running already")
	}
	log, err := os.Create(s.LogFile)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	s.process, err = StartProcess(cmd)
	return s.process, err
}

func (s *server) current() *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process
}

// PID is the id of the process last started, or 0 before the first start.
func (s *server) PID() int {
	if p := s.current(); p != nil {
		return p.pid
	}
	return 0
}

// Stop shuts the server down cleanly and waits for it.
func (s *server) Stop(ctx context.Context) error {
	p := s.current()
	if !p.Running() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	_ = syscall.Kill(p.pid, syscall.SIGTERM) // fails only if it has just exited
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("stop %s: %w\nits log ends:\n%s", s.name, ctx.Err(), s.LogTail())
	}
}

// Kill ends the server with SIGKILL and waits for it.
func (s *server) Kill() { s.current().Kill() }

// LogTail returns the last lines of the server's log.
func (s *server) LogTail() string {
	log, err := os.ReadFile(s.LogFile)
	if err != nil {
		return err.Error()
	}
	return Tail(string(log))
}

// Tail returns the last lines of a log.
func Tail(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-logTailLines):], "\n")
}

// poll repeats check until it succeeds, for at most startTimeout.
func poll(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; last check: %w", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}
