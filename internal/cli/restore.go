package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/backup"
	"github.com/cubbymq/cubby/internal/server"
	"github.com/cubbymq/cubby/internal/store"
)

type restore struct {
	printer
	into server.Storage
}

type restoreReport struct {
	backupReport
	PausedTopics int `json:"paused_topics"`
}

func restoreCommand() *cobra.Command {
	var r restore
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into a new data folder or database",
		Long: `Load a backup from FILE, or with - from standard input, into a data folder or the
databases of a cluster. They must be new, and no broker may be running on them.
If a restore stops halfway, no broker will serve the store: run it again.

Expiry is paused in every topic, so that the age of the backup removes nothing
before you have looked. 'cubby topic resume --all' resumes it.`,
		Example: `  cubby restore monday.cubby --data ./restored
  cubby restore monday.cubby --store postgres://cubby@db.example/cubby
  zstd -dc monday.cubby.zst | cubby restore - --data ./restored`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			r.into.URLs = strings.Fields(strings.Join(r.into.URLs, " ")) // as serve reads CUBBY_STORE
			switch {
			case (r.into.Data == "") == (len(r.into.URLs) == 0):
				return usagef("give either --data or --store; CUBBY_DATA and CUBBY_STORE count too")
			case r.into.AllowCommitLoss && r.into.Data != "":
				return usagef("--allow-commit-loss needs --store")
			}
			return r.run(interruptible(cmd.Context()), trimmed(cmd, args)[0])
		},
	}
	parsedFlag(cmd, &r.into.Data, "data", "", parseFolder, "new `folder` to restore into")
	cmd.Flags().StringArrayVar(&r.into.URLs, "store", nil, "postgres:// `URL` of a new database to restore into; repeat it as for serve")
	cmd.Flags().BoolVar(&r.into.AllowCommitLoss, "allow-commit-loss", false, "accept a database whose settings would lose commits in a crash")
	cmd.Flags().SortFlags = false
	preferGivenStorage(cmd, "allow-commit-loss")
	cmd.Flags().VisitAll(bindVariable)
	must(cmd.MarkFlagDirname("data"))
	r.attach(cmd)
	return cmd
}

func (r *restore) run(ctx context.Context, path string) error {
	input, name, err := openInput(path)
	if err != nil {
		return err
	}
	defer input.Close()
	if isTerminal(input) {
		return usagef("a backup cannot be typed: name a file, or pipe one in")
	}
	report, err := r.load(ctx, input, name)
	switch unfinished := errors.Is(err, backup.ErrUnfinished); {
	case unfinished && errors.Is(err, context.Canceled):
		return errors.New("interrupted\n" + restoreAgain)
	case unfinished:
		return fmt.Errorf("%w\n%s", err, restoreAgain)
	case err != nil:
		return err
	}
	report.File = path
	err = r.result(report, "Restored %s in %s, as of %s.", plural(report.PausedTopics, "topic"), plural(report.Shards, "shard"), cell(report.TakenAt))
	if report.PausedTopics > 0 {
		r.note("Expiry is paused in every topic. Start the broker, look, and then run: cubby topic resume --all")
	}
	return err
}

const restoreAgain = "No broker will serve the store as it is: run cubby restore again, with a whole backup of the same broker"

func (r *restore) load(ctx context.Context, input *os.File, name string) (report restoreReport, err error) {
	total := int64(-1)
	if info, err := input.Stat(); err == nil && info.Mode().IsRegular() {
		total = info.Size() + 1 // the bar stays while the store is read back
	}
	bar := r.progress(total, countingBytes()...)
	defer bar.erase()
	from, err := backup.NewReader(readerFunc(func(p []byte) (int, error) {
		n, err := input.Read(p)
		report.Bytes += int64(n)
		if bar.show(report.Bytes); errors.Is(err, io.EOF) {
			bar.label("checking")
		}
		return n, err
	}))
	if err != nil {
		return report, fmt.Errorf("%s: %w", name, err)
	}
	report.Header = from.Header
	report.PausedTopics, err = backup.Restore(ctx, from, r.open)
	return report, err
}

func (r *restore) open(ctx context.Context, identity store.Info) (store.Store, error) {
	into := r.into
	into.Instance, into.Shards = identity.Instance, identity.Shards
	into.Logger = slog.New(slog.NewTextHandler(r.err, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return server.OpenStore(ctx, into)
}
