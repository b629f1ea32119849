// Chat is a page with streaming replies that can be stopped and steered, and that
// outlive a reload and the death of a worker.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/cubbytest"
)

var (
	address = flag.String("broker", "", "the gRPC `address` of a broker; without it a temporary one is started")
	port    = flag.Int("port", 8090, "the page's port on 127.0.0.1, or 0 for any")
	pace    = flag.Duration("pace", 150*time.Millisecond, "how long the scripted model takes over a token")
	name    = flag.String("worker", "", "be only a worker with this `name`; needs -broker")
	tied    = flag.Bool("tied", false, "end when standard input closes")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if *name != "" && *address == "" {
		log.Fatal("-worker needs -broker")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if *tied {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
	}
	err := run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if *address == "" {
		b, err := cubbytest.New()
		if err != nil {
			return err
		}
		defer b.Close()
		*address = b.GRPC
	}
	c, err := client.New(*address)
	if err != nil {
		return err
	}
	defer c.Close()
	if *name != "" {
		return worker{c, fmt.Sprintf("%s (pid %d)", *name, os.Getpid()), script{*pace}.next}.run(ctx)
	}

	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		return err
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, name := range []string{"worker-1", "worker-2"} {
		workers.Go(func() {
			if err := spawn(ctx, name); err != nil && ctx.Err() == nil {
				log.Printf("%s: %v. To replace it: go run ./examples/chat -broker %s -worker %[1]s", name, err, *address)
			}
		})
	}

	server := &http.Server{Handler: web{c}.handler(), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	log.Printf("Open http://%s", listener.Addr())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// spawn runs a worker as a process of its own, until ctx ends. The pipe to it closes
// however this process ends, so it is never left behind.
func spawn(ctx context.Context, name string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, "-worker", name, "-broker", *address, "-pace", pace.String(), "-tied")
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Stderr, cmd.Cancel, cmd.WaitDelay = os.Stderr, pipe.Close, 10*time.Second
	return cmd.Run()
}
