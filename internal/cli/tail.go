package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/mailbox"
)

const (
	reconnectPause = 250 * time.Millisecond
	// maxEventBytes fits the largest message with every byte of it escaped.
	maxEventBytes = 8 * broker.MaxMessageBytes
)

// A follower is one run of the tail command.
type follower struct {
	*client
	path string        // of the mailbox
	from wire.Position // moves past whatever has been reported

	lost           bool // the user has been told so
	count, printed int  // a count of 0 is no limit
}

func tailCommand() *cobra.Command {
	var (
		f        follower
		noFollow bool
	)
	cmd := &cobra.Command{
		Use:   "tail TOPIC MAILBOX",
		Short: "Follow a mailbox without consuming it",
		Long: `Print a mailbox's stored messages and then each new one, without consuming any.
A mailbox that does not exist yet is waited for.

If the broker goes away, tail waits for it and goes on where it stopped. Offsets
that are no longer stored are reported on standard error.`,
		Example: `  cubby tail chat user-42
  cubby tail chat user-42 --from last:10
  cubby tail chat user-42 --no-follow --json > history.jsonl`,
	}
	positionFlag(cmd, &f.from, "from", "oldest", "`position` to start at")
	parsedFlag(cmd, &f.count, "count", "", atLeast(1), "exit after this `number` of messages")
	cmd.Flags().BoolVar(&noFollow, "no-follow", false, "exit after the stored messages")
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		f.client, f.path = c, mailboxPath(args[0], args[1])
		if noFollow {
			return f.readStored(ctx)
		}
		return unlessFinished(f.follow(interruptible(ctx)))
	})
}

func (f *follower) finished() bool { return f.count > 0 && f.printed >= f.count }

func (f *follower) moveTo(offset uint64) { f.from = wire.Position(strconv.FormatUint(offset, 10)) }

func (f *follower) route(name string) string {
	return f.path + "/" + name + "?from=" + url.QueryEscape(string(f.from))
}

func (f *follower) show(m wire.Message) error {
	f.printed++
	f.moveTo(m.Offset + 1)
	return f.message(m, wire.Delivery{Message: m})
}

func (f *follower) showGap(gap wire.Gap) {
	f.moveTo(gap.To)
	if gap.From < gap.To {
		f.note("Gap: #%d to #%d are not stored.", gap.From, gap.To-1)
	} else {
		f.note("Gap: the mailbox has no #%d; going on from #%d.", gap.From, gap.To)
	}
}

func (f *follower) readStored(ctx context.Context) error {
	for {
		var page wire.MessageList
		if err := f.get(ctx, f.route("messages"), &page); err != nil {
			return err
		}
		if page.Gap != nil {
			f.showGap(*page.Gap)
		}
		for _, m := range page.Messages {
			if err := f.show(m); err != nil || f.finished() {
				return err
			}
		}
		if page.Next == nil {
			return nil
		}
		f.moveTo(*page.Next)
	}
}

// follow waits for a broker only after it has reached it once, so that a wrong
// address is an error rather than silence.
func (f *follower) follow(ctx context.Context) error {
	if err := f.pin(ctx); err != nil {
		return err
	}
	for reached := false; ; reached = true {
		connected, err := f.stream(ctx)
		passing := errors.As(err, new(*unreachableError)) || codeOf(err).Kind() == fault.KindUnavailable || codeOf(err) == fault.RateLimited
		if !passing || (!connected && !reached) {
			return err
		}
		// A stream also ends with its token, so only the next try tells what has happened.
		if !connected && !f.lost {
			f.lost = true
			f.note("Lost the broker; waiting for it.")
		}
		if err := sleep(ctx, reconnectPause); err != nil {
			return err
		}
	}
}

// pin turns a position that counts from the end into an offset. Otherwise a
// second connection would skip what was sent since the first.
func (f *follower) pin(ctx context.Context) error {
	at, err := wire.ParsePosition(string(f.from))
	if err != nil || (at.Kind != mailbox.AtEnd && at.Kind != mailbox.AtLast) {
		return err
	}
	var box wire.Mailbox
	switch err := f.get(ctx, f.path, &box); {
	case codeOf(err) == fault.MailboxNotFound:
		f.from = "oldest"
	case err != nil:
		return err
	default:
		f.moveTo(box.NextOffset - min(at.N, box.Messages))
	}
	return nil
}

// stream reads Server-Sent Events until it has finished or the connection ends.
func (f *follower) stream(ctx context.Context) (connected bool, err error) {
	resp, err := f.open(ctx, http.MethodGet, f.route("events"), nil)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if f.lost {
		f.lost = false
		f.note("The broker is back.")
	}
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, maxEventBytes)
	var (
		name string
		data []byte
	)
	for !f.finished() {
		if !lines.Scan() {
			return true, f.unreachable(ctx, cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
		}
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		switch {
		case string(field) == "event":
			name = string(bytes.TrimSpace(value))
		case string(field) == "data":
			data = append(data, value...)
		case len(lines.Bytes()) == 0: // only a blank line shows that the event came whole
			if err := f.event(name, data); err != nil {
				return true, err
			}
			name, data = "", data[:0]
		}
	}
	return true, nil
}

func (f *follower) event(name string, data []byte) error {
	switch {
	case name == "gap":
		var gap wire.Gap
		if err := json.Unmarshal(data, &gap); err != nil {
			return fmt.Errorf("read a gap event: %w", err)
		}
		f.showGap(gap)
	case name == "" && len(data) > 0:
		var m wire.Message
		if err := json.Unmarshal(data, &m); err != nil {
			return fmt.Errorf("read an event: %w", err)
		}
		return f.show(m)
	}
	return nil
}
