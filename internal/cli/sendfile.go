package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// maxFileBytes bounds memory, since a file is checked whole before any of it is sent.
const maxFileBytes = 256 << 20

func (c *client) sendFile(ctx context.Context, topic, path string) error {
	input, name, err := openInput(path)
	if err != nil {
		return err
	}
	defer input.Close()
	data, err := io.ReadAll(io.LimitReader(input, maxFileBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxFileBytes {
		return fmt.Errorf("%s is larger than %s: split it; nothing was sent", name, formatSize(maxFileBytes))
	}
	kind, err := c.topicType(ctx, topic)
	if err != nil {
		return fmt.Errorf("%w; nothing was sent", err)
	}
	entries, err := parseMessages(data, kind)
	if err != nil {
		return fmt.Errorf("%s: %w; nothing was sent", name, err)
	}
	u := upload{client: c, topic: topic, name: name, refusedAt: map[string]int{}}
	return u.run(interruptible(ctx), entries)
}

// An upload sends a file's messages in order, one batch at a time.
type upload struct {
	*client
	topic, name string

	refusedAt                 map[string]int // the line of each mailbox's first refusal
	sent, duplicates, refused int
	forbidden                 error // the first refusal for want of a grant
}

// A lineResult is what --json prints for each message of a file.
type lineResult struct {
	Line    int    `json:"line"`
	Mailbox string `json:"mailbox,omitempty"` // or the queue that it was put in
	wire.BatchResult
}

// run stops for an interrupt only between batches, so that it can say exactly
// how far it got.
func (u *upload) run(ctx context.Context, entries []entry) error {
	total := len(entries)
	for len(entries) > 0 {
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted\n%s; nothing from line %d on was sent", u.summary(), entries[0].line)
		}
		batch := entries[:batchSize(entries)]
		results, err := u.send(context.WithoutCancel(ctx), batch)
		if err != nil {
			return u.explain(err, batch)
		}
		if err := u.record(batch, results); err != nil {
			return err
		}
		entries = entries[len(batch):]
	}
	if err := u.done("%s.", u.summary()); err != nil || u.refused == 0 {
		return err
	}
	failure := fmt.Errorf("%d of %s not sent", u.refused, plural(total, "message"))
	if u.forbidden != nil {
		return fmt.Errorf("%w; %w", failure, u.forbidden)
	}
	return failure
}

// batchSize returns how many of entries fit in one request.
func batchSize(entries []entry) int {
	size := len(`{"messages":[]}` + "\n")
	for i, e := range entries {
		if size += len(e.json) + len(","); i == broker.MaxBatch || (i > 0 && size > broker.MaxRequestBytes) {
			return i
		}
	}
	return len(entries)
}

// send returns a result for each entry. Within a batch the broker refuses what
// follows a refusal in the same mailbox; across batches that is done here, so
// that no mailbox gets a hole.
func (u *upload) send(ctx context.Context, batch []entry) ([]wire.BatchResult, error) {
	results := make([]wire.BatchResult, len(batch))
	var (
		messages []json.RawMessage
		places   []int
	)
	for i, e := range batch {
		if line, held := u.refusedAt[e.mailbox]; held {
			results[i].Error = wire.NewProblem(&fault.Error{Code: fault.EarlierRefused, Message: fmt.Sprintf("held back because line %d was refused", line)})
			continue
		}
		messages, places = append(messages, e.json), append(places, i)
	}
	if len(messages) == 0 {
		return results, nil
	}
	var reply wire.BatchResults
	if err := u.post(ctx, topicPath(u.topic)+"/messages", map[string]any{"messages": messages}, &reply); err != nil {
		return nil, err
	}
	if len(reply.Results) != len(messages) {
		return nil, u.unreachable(ctx, fmt.Errorf("%d results for %d messages", len(reply.Results), len(messages)))
	}
	for i, place := range places {
		results[place] = reply.Results[i]
	}
	return results, nil
}

func (u *upload) record(batch []entry, results []wire.BatchResult) error {
	for i, e := range batch {
		result, mailbox := results[i], e.mailbox
		switch {
		case result.Error != nil && e.mailbox == "": // there is no order to keep
			u.refused++
			u.note("%s: line %d: %s", u.name, e.line, result.Error.Detail)
		case result.Error != nil:
			u.refused++
			if _, known := u.refusedAt[e.mailbox]; !known {
				u.refusedAt[e.mailbox] = e.line
				u.note("%s: line %d: %s; later messages for %s are held back", u.name, e.line, result.Error.Detail, e.mailbox)
			}
		case result.Sent != nil && result.Duplicate:
			u.duplicates++
		default:
			u.sent++
		}
		if result.Error != nil && result.Error.Code == fault.Forbidden && u.forbidden == nil {
			u.forbidden = u.advise(result.Error)
		}
		if result.Sent != nil && result.Place != nil {
			mailbox = cmp.Or(mailbox, result.Mailbox)
		}
		if u.json {
			if err := u.printJSON(lineResult{e.line, mailbox, result}); err != nil {
				return fmt.Errorf("%w\nNothing after line %d was sent", err, batch[len(batch)-1].line)
			}
		}
	}
	return nil
}

func (u *upload) summary() string {
	text := "Sent " + plural(u.sent, "message")
	if u.duplicates > 0 {
		text += " and skipped " + plural(u.duplicates, "duplicate")
	}
	return text
}

// explain adds to the failure of a whole batch where a second try should start.
func (u *upload) explain(err error, batch []entry) error {
	first, last := batch[0].line, batch[len(batch)-1].line
	lost, ok := errors.AsType[*unreachableError](err)
	if (ok && !lost.neverConnected()) || codeOf(err) == fault.OutcomeUnknown {
		return fmt.Errorf("%w\n%s; lines %d to %d may or may not be stored, and later ones were not sent", err, u.summary(), first, last)
	}
	return fmt.Errorf("%w\n%s; nothing from line %d on was sent", err, u.summary(), first)
}
