//go:build e2e

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. It is long because it only matters when something is broken.
const patience = 2 * time.Minute

// Set once, by TestMain.
var cacheDir, scratchDir, tarnPath, pythonPath, kafkaAddr string

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	dir, err := os.MkdirTemp("", "tarn-e2e-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	installed, err := output("./install.sh")
	if err != nil {
		return err
	}
	cacheDir, scratchDir = strings.TrimSpace(string(installed)), dir
	tarnPath, pythonPath = filepath.Join(dir, "tarn"), filepath.Join(cacheDir, "venv", "bin", "python")
	if _, err := output("go", "build", "-o", tarnPath, "../cmd/tarn"); err != nil {
		return err
	}
	kafka, addr, err := startKafka(filepath.Join(cacheDir, "kafka", "lib"), dir)
	if err != nil {
		return err
	}
	defer kafka.kill()
	defer spark.stop()
	defer pyiceberg.stop()
	defer hudiSpark.stop()
	defer hudiPython.stop()
	kafkaAddr = addr
	m.Run() // The test binary exits with its result.
	return nil
}

func command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")
	cmd.SysProcAttr = noOrphans()
	return cmd
}

// output runs a command to its end, and returns its standard output.
func output(name string, args ...string) ([]byte, error) { return outputOf(command(name, args...)) }

func outputOf(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return stdout, nil
}

// A process runs in the background, and writes to a log file.
type process struct {
	cmd     *exec.Cmd
	logPath string
	ended   chan struct{}
	err     error // Set before ended is closed.
}

func start(logPath, name string, args ...string) (*process, error) {
	return startCommand(logPath, command(name, args...))
}

// startCommand leaves the command's standard output alone, if it has one.
func startCommand(logPath string, cmd *exec.Cmd) (*process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p := &process{cmd: cmd, logPath: logPath, ended: make(chan struct{})}
	p.cmd.Stderr = log
	if p.cmd.Stdout == nil {
		p.cmd.Stdout = log
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = p.cmd.Wait()
		close(p.ended)
	}()
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.ended
}

// explain adds the end of the process's log to an error.
func (p *process) explain(err error) error {
	if err == nil {
		return nil
	}
	log, readErr := os.ReadFile(p.logPath)
	return errors.Join(err, readErr, fmt.Errorf("log of %s:\n%s", p.cmd, log[max(0, len(log)-4000):]))
}

// await polls until check passes. It fails if the process ends first.
func (p *process) await(check func() error) error {
	for deadline := time.Now().Add(patience); ; {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return p.explain(err)
		}
		select {
		case <-p.ended:
			return p.explain(errors.Join(fmt.Errorf("the process ended: %s", p.cmd.ProcessState), err))
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// killWhen kills the process while a condition holds. It freezes it to be sure of that, since the moment is short.
func (p *process) killWhen(t *testing.T, holds func() bool) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if !holds() {
			continue
		}
		must(t, p.cmd.Process.Signal(syscall.SIGSTOP))
		if time.Sleep(50 * time.Millisecond); holds() {
			p.kill()
			return
		}
		must(t, p.cmd.Process.Signal(syscall.SIGCONT))
	}
	t.Fatal(p.explain(errors.New("the moment to kill the process never came")))
}

// wait waits for the process to end by itself, with status 0.
func (p *process) wait() error {
	select {
	case <-p.ended:
		return p.explain(p.err)
	case <-time.After(patience):
		return p.explain(errors.New("the process did not end"))
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
