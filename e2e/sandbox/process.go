package sandbox

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	readyTimeout  = 3 * time.Minute
	readyInterval = 50 * time.Millisecond
	logTailLines  = 15
)

// process is one run of a program. A nil process is one that is not running.
type process struct {
	name, logPath string
	cmd           *exec.Cmd
	exited        chan struct{}
	exitErr       error // set before exited is closed
}

// launch starts a program, by the name or path that [Program] takes, with only the given environment,
// so that the caller's kubeconfig and proxy settings cannot reach it.
func (c *Cluster) launch(name, program string, args, env []string) (*process, error) {
	path, err := Program(program)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.LogDir(), 0o700); err != nil {
		return nil, err
	}
	p := &process{name: name, logPath: c.logPath(name), exited: make(chan struct{})}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	p.cmd = exec.CommandContext(context.Background(), path, args...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = c.Dir, log, log
	p.cmd.Env = append([]string{"HOME=" + c.Dir, "TMPDIR=" + c.Dir}, env...)
	p.cmd.SysProcAttr = dieWithParent()
	started := make(chan error)
	go func() {
		// To the kernel the parent is this thread, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			p.exitErr = p.cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.processes = append(slices.DeleteFunc(c.processes, func(old *process) bool { return !old.running() }), p)
	return p, nil
}

func (p *process) running() bool {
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

func (p *process) kill() {
	if p.running() {
		_ = p.cmd.Process.Kill() // fails only if it has just exited
		<-p.exited
	}
}

func (p *process) terminate(ctx context.Context) error {
	if !p.running() {
		return nil
	}
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		if p.exitErr != nil {
			return p.failure(fmt.Errorf("did not stop cleanly: %w", p.exitErr))
		}
		return nil
	case <-ctx.Done():
		p.kill()
		return p.failure(fmt.Errorf("was still running after SIGTERM: %w", ctx.Err()))
	}
}

// await polls until ready passes, and gives up at once if the process exits.
func (p *process) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	var cause error
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		select {
		case <-p.exited:
			return p.failure(fmt.Errorf("ended before it was ready (%s)", p.cmd.ProcessState))
		case <-ctx.Done():
			return p.failure(fmt.Errorf("did not become ready: %w", cause))
		case <-time.After(readyInterval):
		}
	}
}

func (p *process) failure(err error) error {
	log, _ := os.ReadFile(p.logPath)
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return fmt.Errorf("%s %w\n%s ends with:\n%s", p.name, err, p.logPath, strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
}

func httpOK(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("GET %s: %s", url, response.Status)
		}
		return nil
	}
}
