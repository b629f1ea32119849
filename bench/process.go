package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A process is a server that this program started, and that dies with it.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// launch runs cmd, with its output in the file log, until that shows the text ready.
func launch(ctx context.Context, cmd *exec.Cmd, log, ready string) (*process, error) {
	output, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Dir, cmd.Stderr = filepath.Dir(log), output
	if cmd.Stdout == nil {
		cmd.Stdout = output
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start: %w", err)
	}
	p := &process{cmd: cmd, log: log, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the log says why
		close(p.exited)
	}()
	err = poll(ctx, 3*time.Minute, func() (bool, error) {
		select {
		case <-p.exited:
			return false, errors.New(cmd.ProcessState.String())
		default:
			text, err := os.ReadFile(log)
			return bytes.Contains(text, []byte(ready)), err
		}
	})
	if err != nil {
		p.kill()
		return nil, p.explain(fmt.Errorf("%s did not start: %w", filepath.Base(cmd.Path), err))
	}
	return p, nil
}

// kill is kill -9, and returns when the process is gone.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.exited
}

// terminate asks for a clean stop, and returns when the process has made one.
func (p *process) terminate() error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.exited:
	case <-time.After(patience):
		return fmt.Errorf("still running %s after SIGTERM", patience)
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("after SIGTERM: %s", p.cmd.ProcessState)
	}
	return nil
}

// explain adds the end of the log to an error.
func (p *process) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	text, _ := os.ReadFile(p.log)
	return fmt.Errorf("%w\n%s ends:\n%s", err, filepath.Base(p.log), tail(text))
}

func tail(text []byte) []byte { return text[max(0, len(text)-2000):] }

// memory returns a line of the process's status in MiB: VmRSS is resident now, and VmHWM its peak.
func (p *process) memory(field string) (float64, error) {
	text := procField(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid), field)
	kib, err := strconv.ParseFloat(strings.TrimSuffix(text, " kB"), 64)
	if err != nil {
		return 0, fmt.Errorf("the server has no %s; has it ended?", field)
	}
	return kib / 1024, nil
}

// cpuTime is the user and system time that the processes have used, to the nanosecond.
func cpuTime(processes ...*process) (total time.Duration, err error) {
	for _, p := range processes {
		used, err := cpuClock(p.cmd.Process.Pid)
		if err != nil {
			return 0, fmt.Errorf("cannot read the server's CPU time; has it ended? %w", err)
		}
		total += used
	}
	return total, nil
}

// freeAddresses returns n different loopback addresses on which nothing listens.
func freeAddresses(n int) (addresses []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

// poll waits until done says so. It asks less often as time passes, and is at most 1% or 1 ms late.
func poll(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	for began := time.Now(); time.Since(began) < limit; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, max(time.Millisecond, time.Since(began)/100)); err != nil {
			return err
		}
	}
	return fmt.Errorf("still waiting after %s", limit)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
