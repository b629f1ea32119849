//go:build soak

// Subject is the broker that the soak runs: the real server, on a simulated disk and with a
// clock that can be set. It takes orders on its input, and ends when that does.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/cubbymq/cubby/e2e/soak"
	"github.com/cubbymq/cubby/e2e/soak/hook"
	"github.com/cubbymq/cubby/internal/server"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

var (
	httpAddress = flag.String("http", "", "address to listen on")
	grpcAddress = flag.String("grpc", "", "address to listen on")
	mqttAddress = flag.String("mqtt", "", "address to listen on")
	image       = flag.String("image", "", "folder that has the disk's contents between runs")
	profile     = flag.String("profile", "", "file for a profile of the heap")
	skew        = flag.Int64("skew", 0, "seconds that the clock is ahead")
	plant       = flag.String("plant", "", "a fault for the soak to find: loss or leak")
)

// memory is small, so that the caches are soon full and the backlog is far larger.
const memory = 16 << 20

type subject struct {
	disk        *disk
	server      *server.Server
	failedSyncs atomic.Int64
}

func main() {
	flag.Parse()
	log.Fatal(run())
}

func run() error {
	loaded, err := load(*image)
	if err != nil {
		return err
	}
	s := &subject{disk: &disk{Disk: loaded}}
	hook.Disk = s.disk
	hook.Skew.Store(*skew)
	s.server, err = server.Start(context.Background(), server.Config{
		Data: "/data", HTTP: *httpAddress, GRPC: *grpcAddress, MQTT: *mqttAddress, Shards: 4, Memory: memory,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	})
	if err != nil {
		return err
	}
	s.disk.still.Lock()
	s.disk.lies = *plant == "loss" && len(must(os.ReadDir(*image))) > 0
	s.disk.still.Unlock()

	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var order soak.Order
		if err := in.Decode(&order); err != nil {
			return err
		}
		report := soak.Report{HTTP: s.server.HTTPAddr(), GRPC: s.server.GRPCAddr(), MQTT: s.server.MQTTAddr(), FailedSyncs: s.failedSyncs.Load()}
		if err := s.obey(order, &report); err != nil {
			return err
		}
		if err := out.Encode(report); err != nil {
			return err
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func (s *subject) obey(order soak.Order, report *soak.Report) (err error) {
	switch order.Verb {
	case soak.Stop:
		if err := s.server.Close(); err != nil {
			return err
		}
		fallthrough
	case soak.CutPower:
		return s.die(s.disk.Crash)
	case soak.TearPower:
		return s.die(func() *storetest.Disk { return s.disk.CrashPartly(rand.New(rand.NewPCG(rand.Uint64(), 0))) })
	case soak.FailSyncs:
		s.disk.SetFault(func(op storetest.Op) error {
			if op.Kind != storetest.OpSync || order.N == 0 || rand.N(order.N) > 0 {
				return nil
			}
			s.failedSyncs.Add(1)
			return syscall.EIO
		})
	case soak.SetFree:
		s.disk.SetFree(order.N)
	case soak.SetClock:
		hook.Skew.Store(order.N)
	case soak.Measure:
		if *plant == "leak" {
			s.leak()
		}
		report.Usage, err = s.measure()
	case soak.Dump:
		return errors.Join(pprof.Lookup("goroutine").WriteTo(os.Stderr, 1), pprof.Lookup("heap").WriteTo(must(os.Create(*profile)), 0))
	case soak.Count:
	}
	return err
}

// die stops the disk first. The broker runs on while that is saved, so one that answers
// without waiting for its syncs has time to.
func (s *subject) die(left func() *storetest.Disk) error {
	s.disk.still.Lock()
	if err := save(left(), *image); err != nil {
		return err
	}
	os.Exit(0)
	return nil
}

// leak loses goroutines, their memory, and files.
func (s *subject) leak() {
	for range 5 {
		held := []any{make([]byte, 256<<10), must(os.Open(os.DevNull)), must(s.disk.Open("/data/store.json"))}
		go func() {
			<-make(chan struct{})
			runtime.KeepAlive(held)
		}()
	}
}

func (s *subject) measure() (soak.Usage, error) {
	s.disk.still.Lock()
	defer s.disk.still.Unlock()
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	simulated := s.disk.Memory()
	u := soak.Usage{
		Heap: int64(stats.HeapAlloc) - simulated, Goroutines: int64(runtime.NumGoroutine()),
		Descriptors: int64(len(must(os.ReadDir("/proc/self/fd")))), Handles: s.disk.handles.Load(),
		Disk: s.disk.Used("/data"), Rows: s.disk.Used("/data/rows"),
	}
	_, anonymous, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), "RssAnon:")
	if _, err := fmt.Sscan(anonymous, &u.Resident); err != nil {
		return u, fmt.Errorf("read the resident memory: %w", err)
	}
	u.Resident = u.Resident<<10 - simulated
	err := walk(s.disk.Disk, "/data", func(_ string, isFolder bool) error {
		if !isFolder {
			u.Files++
		}
		return nil
	})
	return u, err
}
