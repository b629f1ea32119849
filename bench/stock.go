package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	stockClientJars = "rocketmq-client-java-5.2.2"
	// On few cores the optimizing compiler takes much of the CPU for minutes, so only
	// a JVM that gets a long warm-up has it.
	quickJIT = "-XX:TieredStopAtLevel=1"
	fullJIT  = "-XX:TieredStopAtLevel=4"
)

// A stockServer is a broker that serves the official Java client.
type stockServer struct {
	scenario      string
	dir, endpoint string
	enter         []string   // runs a command in the server's network namespace, if it has one
	processes     []*process // whose CPU time counts
	helpers       []*process
}

// isNormal reports whether the topic is a normal one, rather than lite.
func (s *stockServer) isNormal() bool { return s.scenario == "stock-normal" }

func (b *bench) installStockClient(ctx context.Context) error {
	if _, err := exec.LookPath("java"); err != nil {
		return errors.New("it needs JDK 17 or later on the PATH")
	}
	return b.installJars(ctx, "client", stockClientJars)
}

// java keeps the program's logs and data in the server's folder.
func (s *stockServer) java(ctx context.Context, jars string, args ...string) *exec.Cmd {
	// The parallel collector is the one that spends least CPU.
	words := slices.Concat(s.enter, []string{"java", "-Xms1g", "-Xmx3g", "-XX:+UseParallelGC", "-XX:-UsePerfData",
		"-XX:-UseDynamicNumberOfCompilerThreads", // see compilerTime
		"-Duser.home=" + s.dir, "-Djava.io.tmpdir=" + s.dir, "-Djdk.net.hosts.file=" + filepath.Join(s.dir, "hosts"),
		"-cp", filepath.Join(jars, "*")}, args)
	return exec.CommandContext(ctx, words[0], words[1:]...)
}

// stockClient makes all of a system's runs on one server, so that the warm-up is paid once.
func stockClient(scenario string) func(context.Context, *bench, []string) error {
	return func(ctx context.Context, b *bench, systems []string) (err error) {
		for i := 0; i < len(systems) && err == nil; i++ {
			err = b.inFolder(systems[i], func(dir string) error {
				return (&stockServer{scenario: scenario, dir: dir}).measure(ctx, b, systems[i])
			})
		}
		return err
	}
}

func (s *stockServer) measure(ctx context.Context, b *bench, name string) error {
	defer func() {
		for _, p := range slices.Concat(s.processes, s.helpers) {
			p.kill()
		}
	}()
	if err := s.start(ctx, b, name); err != nil {
		return err
	}
	return s.drive(ctx, b, name)
}

func (s *stockServer) start(ctx context.Context, b *bench, name string) error {
	// Java looks up the machine's own name, and must find loopback.
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(s.dir, "hosts"), []byte("127.0.0.1 localhost "+host+"\n"), 0o644); err != nil {
		return err
	}
	if name == "rocketmq" {
		return b.startRocketMQ(ctx, s)
	}
	c := &cubby{program: b.cubbyProgram(), dir: s.dir}
	p, err := c.start(ctx)
	if err != nil {
		return err
	}
	if s.endpoint, s.processes = c.grpc, []*process{p}; s.isNormal() {
		_, err = c.call(ctx, http.MethodPut, "", `{"type":"normal"}`)
	}
	return err
}

func (s *stockServer) drive(ctx context.Context, b *bench, name string) error {
	mailboxes, jit, warmUp := b.scaled(1000), quickJIT, b.warmUp
	if s.isNormal() {
		mailboxes, jit = 0, fullJIT
	} else if name == "cubby" {
		warmUp = min(warmUp/4, 15*time.Second) // only the client has code to compile
	}
	cmd := s.java(ctx, b.cache(stockClientJars), jit, "-Drocketmq.log.level=WARN",
		filepath.Join(b.root, "bench", "rocketmq", "client", "StockClient.java"), s.endpoint, topic, group,
		strconv.Itoa(mailboxes), strconv.Itoa(b.stockConsumers), strconv.Itoa(b.stockDepth), strconv.Itoa(bodySize))
	orders, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	answers, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	began := time.Now()
	driver, err := launch(ctx, cmd, filepath.Join(s.dir, "client.log"), "subscribed")
	if err != nil {
		return err
	}
	defer driver.kill()
	lines := bufio.NewScanner(answers)
	ask := func(order string) (arrived int, err error) {
		fmt.Fprintln(orders, order) // if this fails, so does the answer
		for lines.Scan() {
			if _, err := fmt.Sscanf(lines.Text(), "arrived %d", &arrived); err == nil {
				return arrived, nil
			}
		}
		return 0, driver.explain(errors.New("the Java client ended early"))
	}

	note("  %s: subscribed in %s", name, time.Since(began).Round(time.Second))
	if err := sleep(ctx, warmUp); err != nil {
		return err
	}
	for range b.runs {
		cost, err := s.observe(ctx, b.stockFor, ask)
		if err != nil {
			return err
		}
		b.results.record(s.scenario, name, cost.rate(), "msg/s", fmt.Sprintf("%s in %.1f s", commas(cost.messages), cost.elapsed.Seconds()))
		b.results.record(s.scenario+"-cpu", name, cost.microsEach(cost.server), "us/msg", "")
	}
	_, err = ask("check")
	return err
}

// observe measures a stretch of the steady flow: at least d, and until something has arrived.
func (s *stockServer) observe(ctx context.Context, d time.Duration, ask func(string) (int, error)) (cost, error) {
	before, err := ask("count")
	if err != nil {
		return cost{}, err
	}
	compiling := compilerTime(s.processes)
	watch, err := startWatch(func() (time.Duration, error) { return cpuTime(s.processes...) })
	if err := errors.Join(err, sleep(ctx, d)); err != nil {
		return cost{}, err
	}
	var after int
	if err := poll(ctx, patience, func() (ok bool, err error) {
		after, err = ask("count")
		return after > before, err
	}); err != nil {
		return cost{}, err
	}
	cost, err := watch.stop(after - before)
	cost.server -= compilerTime(s.processes) - compiling
	return cost, err
}

// compilerTime is the CPU time of the JIT compilers' threads, which a server that has run for long no longer spends.
func compilerTime(processes []*process) (total time.Duration) {
	for _, p := range processes {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", p.cmd.Process.Pid))
		for _, thread := range threads {
			if strings.Contains(procField(thread+"/status", "Name"), "CompilerThre") {
				text, _ := os.ReadFile(thread + "/schedstat")
				nanoseconds, _, _ := strings.Cut(string(text), " ")
				used, _ := time.ParseDuration(nanoseconds + "ns")
				total += used
			}
		}
	}
	return total
}
