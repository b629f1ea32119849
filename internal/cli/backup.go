package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/backup"
)

// A backupReport is what --json prints of a backup that was taken or restored.
type backupReport struct {
	File string `json:"file"`
	backup.Header
	Bytes int64 `json:"bytes"`
}

func backupCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a running broker's data to a file",
		Long: `Copy everything that a running broker or cluster has acknowledged to FILE, or
with - to standard output. The broker goes on serving.

The copy is checked as it arrives, and FILE appears only once it is whole and on
disk. It holds every message, unencrypted. 'cubby restore' loads it.`,
		Example: "  cubby backup monday.cubby\n  cubby backup - | zstd > monday.cubby.zst",
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace FILE if it exists")
	clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		report, err := c.backupTo(interruptible(ctx), args[0], force)
		if errors.Is(err, context.Canceled) {
			return errors.New("interrupted; there is no backup")
		}
		if err != nil {
			return err
		}
		place := report.File
		if place == "-" {
			place, c.out = "standard output", c.err
		}
		return c.result(report, "Backed up %s to %s, %s.", plural(report.Shards, "shard"), place, formatSize(report.Bytes))
	})
	cmd.ValidArgsFunction = nil // the shell completes files
	return cmd
}

func (c *client) backupTo(ctx context.Context, path string, replace bool) (report backupReport, err error) {
	report.File = path
	if path == "-" {
		if isTerminal(os.Stdout) {
			return report, usagef("a backup is not text: send standard output to a file or a pipe")
		}
		err = c.download(ctx, c.out, &report)
	} else {
		err = writeWhole(path, replace, func(file io.Writer) error { return c.download(ctx, file, &report) })
	}
	return report, err
}

// download copies a backup to out, and fails unless it is whole.
func (c *client) download(ctx context.Context, out io.Writer, report *backupReport) error {
	request, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(callTimeout, func() { cancel(fmt.Errorf("nothing came for %v", callTimeout)) })
	defer silence.Stop()
	resp, err := c.open(request, http.MethodGet, "/v1/backup", nil)
	if err != nil {
		return c.unlessSilent(request, err)
	}
	defer resp.Body.Close()
	read := resp.Body.Read

	// Only the wait for the broker is timed, and not that for out.
	body := readerFunc(func(p []byte) (int, error) {
		silence.Reset(callTimeout)
		defer silence.Stop()
		n, err := read(p)
		if err != nil && !errors.Is(err, io.EOF) {
			err = c.unlessSilent(request, c.unreachable(ctx, fmt.Errorf("the backup broke off, and the broker's log may say why: %w", err)))
		}
		return n, err
	})
	r, err := backup.NewReader(io.TeeReader(body, out))
	if err != nil {
		return err
	}
	bar := c.progress(int64(r.Shards))
	defer bar.erase()
	for {
		batch, err := r.Next()
		if errors.Is(err, io.EOF) {
			report.Header, report.Bytes = r.Header, r.Offset()
			return nil
		}
		if err != nil {
			return err
		}
		bar.label(fmt.Sprintf("%9s, shards:", formatSize(r.Offset())))
		bar.show(int64(batch.Table))
	}
}

// unlessSilent replaces the error of a request that was given up for its silence.
func (c *client) unlessSilent(request context.Context, err error) error {
	if cause := context.Cause(request); cause != nil && !errors.Is(cause, context.Canceled) {
		return &unreachableError{server: c.server, cause: cause}
	}
	return err
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }
