package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// findCheckout works from the checkout's root and from bench/.
func findCheckout() (string, error) {
	for _, root := range []string{".", ".."} {
		if _, err := os.Stat(filepath.Join(root, "bench.mk")); err == nil {
			return filepath.Abs(root)
		}
	}
	return "", errors.New("run this in Cubby's checkout, with make bench")
}

func (b *bench) cache(names ...string) string {
	return filepath.Join(b.root, ".cache", "bench", filepath.Join(names...))
}

// install gets what the chosen scenarios need, before anything is timed.
func (b *bench) install(ctx context.Context) error {
	if err := os.MkdirAll(b.cache(), 0o755); err != nil {
		return err
	}
	steps := map[string]func(context.Context) error{}
	known := map[string]func(context.Context) error{
		"cubby": b.buildCubby, "redis": b.installRedis, "nats": b.installNATS, "rocketmq": b.installRocketMQ,
		"mosquitto": b.installMosquitto,
	}
	for _, f := range b.chosen() {
		for _, name := range f.systems {
			if name, _, _ = strings.Cut(name, "-"); name != "table" {
				steps[name] = known[name]
			}
		}
		if strings.HasPrefix(f.scenarios[0], onPostgres) {
			steps["PostgreSQL"] = b.installPostgres
		}
		if strings.HasPrefix(f.scenarios[0], "stock-") {
			steps["the Java client"] = b.installStockClient
		}
	}
	all, ctx := errgroup.WithContext(ctx)
	for name, step := range steps {
		all.Go(func() error {
			if err := step(ctx); err != nil {
				return fmt.Errorf("cannot install %s: %w", name, err)
			}
			return nil
		})
	}
	return all.Wait()
}

// installOnce fills dir by running cmd, unless an earlier run finished doing so.
func installOnce(dir string, cmd *exec.Cmd) error {
	mark := filepath.Join(dir, ".installed")
	if _, err := os.Stat(mark); err == nil {
		return nil
	}
	if cmd.Err != nil {
		return fmt.Errorf("it needs %s on the PATH; install that, or leave the system out with --system", cmd.Args[0])
	}
	note("Installing %s", dir)
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := runToEnd(cmd); err != nil {
		return err
	}
	return os.WriteFile(mark, nil, 0o644)
}

func runToEnd(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, tail(output))
	}
	return nil
}
