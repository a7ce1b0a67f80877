//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tarnstream/tarn/internal/sandbox"
)

// An engine is another reader of the tables. It is slow to start, so one process serves all the tests.
type engine struct {
	name    string
	command func() *exec.Cmd

	process *process
	in, out *os.File
	answers *json.Decoder
	catalog map[string]string // To be sent before the next request.
}

var spark = &engine{name: "Spark", command: func() *exec.Cmd { return sparkCommand("spark", "Shell") }}

func sparkCommand(server, class string) *exec.Cmd {
	args := []string{"-Dlog4j2.configurationFile=../bench/spark/log4j2.properties", "-Djava.io.tmpdir=" + scratchDir,
		"-Dspark.sql.warehouse.dir=" + filepath.Join(scratchDir, server)}
	for _, pkg := range []string{"java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"} {
		args = append(args, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
	}
	cmd := java(server, append(args, class)...)
	cmd.Env = append(cmd.Env, "SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_HOSTNAME=localhost")
	return cmd
}

var pyiceberg = &engine{name: "pyiceberg", command: func() *exec.Cmd { return command(pythonPath, "scan_tables.py") }}

// java runs a class that install.sh has compiled. The optimizing compiler would cost more than it saves.
func java(server string, args ...string) *exec.Cmd {
	classpath := filepath.Join(cacheDir, server, "classes") + string(filepath.ListSeparator) + filepath.Join(cacheDir, server, "lib", "*")
	// Spark outgrows the quick compiler's code cache, and the JVM's warnings would land among the answers.
	options := []string{"-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m", "-XX:+UseSerialGC", "-Xlog:disable", "-Xlog:all=warning:stderr"}
	return command("java", append(append(options, "-cp", classpath), args...)...)
}

// use makes later requests go to a catalog. It does not wait for the process to start.
func (e *engine) use(catalog map[string]string) error {
	e.catalog = catalog
	if e.process != nil {
		return nil
	}
	stdin, in, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = stdin.Close() }()
	out, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = stdout.Close() }()
	cmd := e.command()
	cmd.Stdin, cmd.Stdout = stdin, stdout
	e.in, e.out, e.answers = in, out, json.NewDecoder(out)
	e.answers.UseNumber()
	e.process, err = startCommand(filepath.Join(scratchDir, e.name+".log"), cmd)
	return err
}

func (e *engine) stop() {
	if e.process != nil {
		e.process.kill()
		_, _ = e.in.Close(), e.out.Close()
		e.process = nil
	}
}

// ask is for one goroutine at a time.
func (e *engine) ask(request map[string]any) ([]sandbox.Row, error) {
	if e.process == nil {
		return nil, fmt.Errorf("%s is not running", e.name)
	}
	if catalog := e.catalog; catalog != nil {
		e.catalog = nil
		if _, err := e.ask(map[string]any{"catalog": catalog}); err != nil {
			return nil, err
		}
	}
	var answer struct {
		Rows  []sandbox.Row
		Error string
	}
	err := errors.Join(e.out.SetReadDeadline(time.Now().Add(patience)), json.NewEncoder(e.in).Encode(request), e.answers.Decode(&answer))
	if err != nil {
		defer e.stop() // A late answer would be taken for the next request's.
		return nil, e.process.explain(err)
	}
	if answer.Error != "" {
		return nil, fmt.Errorf("%s: %.500s: %s", e.name, fmt.Sprint(request), answer.Error)
	}
	return answer.Rows, nil
}
