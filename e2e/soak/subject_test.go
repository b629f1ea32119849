//go:build soak

package soak

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A subject is the broker, which is one process after another at the same addresses.
type subject struct {
	t                     *testing.T
	program, plant, image string
	http, grpc, mqtt      string
	log                   *os.File
	skew                  atomic.Int64 // in seconds

	mu  sync.Mutex // held for an order, and for a restart
	cmd *exec.Cmd
	in  *json.Encoder
	out *json.Decoder
}

func startSubject(t *testing.T, plant string) *subject {
	// With a loopback address of its own, nothing takes its ports while it is down.
	anyPort := fmt.Sprintf("127.%d.%d.%d:0", 1+rand.N(250), rand.N(250), 1+rand.N(250))
	s := &subject{t: t, program: buildSubject(t), plant: plant, image: filepath.Join(t.TempDir(), "disk"), http: anyPort, grpc: anyPort, mqtt: anyPort}
	must(t, os.Mkdir(s.image, 0o700))
	var err error
	s.log, err = os.Create(filepath.Join(t.ArtifactDir(), "broker.log"))
	must(t, err)
	t.Cleanup(s.end)
	report, err := s.launch()
	must(t, err)
	s.http, s.grpc, s.mqtt = report.HTTP, report.GRPC, report.MQTT
	return s
}

func (s *subject) launch() (Report, error) {
	s.cmd = exec.Command(s.program, "-http", s.http, "-grpc", s.grpc, "-mqtt", s.mqtt, "-image", s.image,
		"-skew", fmt.Sprint(s.skew.Load()), "-plant", s.plant, "-profile", filepath.Join(s.t.ArtifactDir(), "heap.prof"))
	s.cmd.Stderr = s.log
	in, inErr := s.cmd.StdinPipe()
	out, outErr := s.cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, s.cmd.Start()); err != nil {
		return Report{}, err
	}
	s.in, s.out = json.NewEncoder(in), json.NewDecoder(out)
	return s.exchange(Order{Verb: Count})
}

func (s *subject) exchange(order Order) (report Report, err error) {
	process := s.cmd.Process
	defer time.AfterFunc(patience, func() { _ = process.Kill() }).Stop()
	if err := cmp.Or(s.in.Encode(order), s.out.Decode(&report)); err != nil {
		return report, fmt.Errorf("the broker died or hung, and did not answer %q: %w", order.Verb, err)
	}
	return report, nil
}

func (s *subject) order(verb Verb, n int64) (Report, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.exchange(Order{verb, n})
}

// restart ends the process in the given way, and starts another on what is left of its disk.
func (s *subject) restart(how Verb) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = s.exchange(Order{Verb: how}) // it does not answer
	if err := s.cmd.Wait(); err != nil {
		return fmt.Errorf("after %q the broker ended with %w", how, err)
	}
	_, err := s.launch()
	return err
}

func (s *subject) end() {
	if s.t.Failed() {
		log, _ := os.ReadFile(s.log.Name())
		lines := strings.Split(string(log), "\n")
		s.t.Logf("the end of the broker's log:\n%s", strings.Join(lines[max(len(lines)-40, 0):], "\n"))
	}
	if s.cmd != nil && s.cmd.Process != nil {
		_, _ = s.order(Dump, 0) // these fail if it has ended
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	}
	_ = s.log.Close()
}
