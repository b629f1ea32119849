package client

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// pingEvery keeps a consumer present: the broker waits 35 seconds for a call.
const pingEvery = 10 * time.Second

// run keeps a consumer's stream open, and returns why it no longer can.
func (c *Consumer) run(ctx context.Context) error {
	for pace := (pacer{}); ctx.Err() == nil; pace.wait(ctx) {
		began := time.Now()
		err := asError(c.connect(ctx))
		if ctx.Err() != nil {
			break
		}
		if !err.passes() && !c.outwaits(err) && !c.replacedItself(err) {
			return err
		}
		if time.Since(began) > longestPause {
			pace = pacer{}
		}
		c.mu.Lock()
		c.lastErr, c.verdicts.written, c.changes.written = err, 0, 0
		c.mu.Unlock()
	}
	return context.Cause(ctx)
}

// outwaits reports whether to try again after a refusal. While a consumer was away,
// others may have taken its lane or its key's last connection, perhaps only for a
// moment. It does not wait for ever: unseen, it would bring its filter back whenever
// they restarted.
func (c *Consumer) outwaits(refusal *Error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	code := fault.Code(refusal.Code)
	laneTaken := c.joined && (code == fault.FilterConflict || code == fault.TooManyLanes)
	if keyBusy := c.resumed && code == fault.RateLimited; !laneTaken && !keyBusy {
		return false
	}
	if c.shutOutAt.IsZero() {
		c.shutOutAt = time.Now()
	}
	return time.Since(c.shutOutAt) < c.client.rejoinPatience
}

// replacedItself reports whether the stream gave way to an earlier one of this consumer,
// which a frozen node passed on late. That is sure only of a name that nobody else knows.
func (c *Consumer) replacedItself(refusal *Error) bool {
	return refusal.Code == CodeReplaced && c.options.Name == ""
}

// connect runs one stream until it fails.
func (c *Consumer) connect(ctx context.Context) error {
	var writer sync.WaitGroup
	defer writer.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.client.broker.Consume(ctx)
	if err != nil {
		return err
	}
	open := c.openRequest()
	writer.Go(func() { c.write(ctx, stream, open) })
	for err == nil {
		var resp *cubbypb.ConsumeResponse
		if resp, err = stream.Recv(); err != nil {
			break
		}
		switch r := resp.Response.(type) {
		case *cubbypb.ConsumeResponse_Opened:
			c.onOpened(r.Opened)
		case *cubbypb.ConsumeResponse_Deliveries:
			err = c.onDeliveries(r.Deliveries)
		case *cubbypb.ConsumeResponse_Settled:
			err = c.onSettled(r.Settled)
		case *cubbypb.ConsumeResponse_Changed:
			err = c.onChanged(r.Changed)
		case *cubbypb.ConsumeResponse_Revoked:
			err = c.onRevoked(r.Revoked)
		case *cubbypb.ConsumeResponse_Evicted:
			c.onEvicted(r.Evicted.Mailboxes)
		}
	}
	return err
}

func (c *Consumer) openRequest() *cubbypb.ConsumeRequest {
	c.mu.Lock()
	defer c.mu.Unlock()
	open := &cubbypb.Open{
		Member: c.member, Mailboxes: slices.Collect(maps.Keys(c.mailboxes)),
		Resumed: c.resumed, Credit: uint32(c.options.MaxInFlight),
		TagFilter: c.options.TagFilter, SqlFilter: c.options.SQLFilter, Implied: len(c.options.Mailboxes) == 0,
	}
	if !c.joined { // so that a reconnect does not bring back a rule that was deleted
		open.Rule = c.rule
	}
	if !c.resumed {
		open.Start = c.options.Start.encode()
	}
	for _, b := range c.boxes {
		for _, d := range b.held {
			if !d.settled {
				open.Holding = append(open.Holding, d.receipt)
			}
		}
	}
	for _, d := range c.verdicts.items {
		open.Holding = append(open.Holding, d.receipt)
	}
	return &cubbypb.ConsumeRequest{Request: &cubbypb.ConsumeRequest_Open{Open: open}}
}

// write ends when the stream does. It is Recv that learns why.
func (c *Consumer) write(ctx context.Context, stream cubbypb.Broker_ConsumeClient, req *cubbypb.ConsumeRequest) {
	ping := time.NewTicker(pingEvery)
	defer ping.Stop()
	receipts := &cubbypb.Column{}
	for {
		for ; req != nil; req = c.nextRequest(receipts) {
			if stream.Send(req) != nil {
				return
			}
		}
		select {
		case <-c.wake:
			req = c.nextRequest(receipts)
		case <-ping.C:
			req = &cubbypb.ConsumeRequest{}
		case <-ctx.Done():
			return
		}
	}
}

// nextRequest returns a change, a run of equal verdicts, or nil.
func (c *Consumer) nextRequest(receipts *cubbypb.Column) *cubbypb.ConsumeRequest {
	c.mu.Lock()
	defer c.mu.Unlock()
	if changes := c.changes.unwritten(); len(changes) > 0 {
		c.changes.written++
		return &cubbypb.ConsumeRequest{Request: &cubbypb.ConsumeRequest_Change{Change: changes[0].Change}}
	}
	if !c.hasVerdicts() {
		return nil
	}
	due := c.verdicts.unwritten()
	v := due[0].verdict
	receipts.Empty()
	for _, d := range due[:min(len(due), cubbypb.MaxBatch)] {
		if d.verdict != v {
			break
		}
		cubbypb.Add(receipts, d.receipt)
		c.verdicts.written++
	}
	settle := &cubbypb.Settle{Action: v.action, Receipts: receipts, Delay: int64(v.delay), Reason: v.reason}
	return &cubbypb.ConsumeRequest{Request: &cubbypb.ConsumeRequest_Settle{Settle: settle}}
}

func (c *Consumer) hasVerdicts() bool {
	return worthWriting(len(c.verdicts.unwritten()), c.verdicts.written)
}

func (c *Consumer) onOpened(opened *cubbypb.Opened) {
	if opened.Overruled != nil && c.options.OnOverruled != nil {
		c.options.OnOverruled(decodeRule(opened.Overruled))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.resumed {
		close(c.opened)
	}
	// Start is spent even if the consumer waits: all that the topic gets is new to it.
	c.resumed, c.joined = true, !opened.Waiting
	c.lastErr, c.shutOutAt = nil, time.Time{}
}

func (c *Consumer) onDeliveries(batch *cubbypb.Deliveries) error {
	n := len(batch.Attempts)
	if !batch.Stored.Has(n) || !batch.Receipts.Has(n) || !batch.Strands.HasAllOrNone(n) || len(batch.Origins) > n {
		return errMalformed
	}
	deliveries := make([]Delivery, n)
	messages, receipts := batch.Stored.GetMessages().Scan(), batch.Receipts.Strings()
	for i := range deliveries {
		d := &deliveries[i]
		d.decode(&messages, batch.Stored, i)
		d.Attempt, d.consumer, d.receipt = int(batch.Attempts[i]), c, receipts.Next()
		d.offset, d.control = d.Offset, d.Control
	}
	for i, o := range batch.Origins {
		deliveries[i].Origin = &Origin{o.Topic, o.Mailbox, o.Offset, o.Reason, int(o.Attempts), time.Unix(0, o.DeadAt)}
	}
	strands := batch.Strands.Strings()
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range deliveries {
		d := &deliveries[i]
		c.admit(strands.NextOr(d.Mailbox), d)
	}
	c.staff()
	return nil
}

func (c *Consumer) onRevoked(revoked *cubbypb.Revoked) error {
	n := len(revoked.GetReceipts().GetSizes())
	if n == 0 || !revoked.Receipts.Has(n) || !revoked.Strands.Has(n) {
		return errMalformed
	}
	strands, receipts := revoked.Strands.Strings(), revoked.Receipts.Strings()
	c.mu.Lock()
	defer c.mu.Unlock()
	for range n {
		c.lose(strands.Next(), receipts.Next())
	}
	c.staff()
	return nil
}

func (c *Consumer) onSettled(settled *cubbypb.Settled) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if settled.Count > uint32(c.verdicts.written) {
		return errMalformed
	}
	stale := settled.Stale
	for i, d := range c.verdicts.items[:settled.Count] {
		if len(stale) > 0 && stale[0] == uint32(i) {
			stale = stale[1:]
			d.conclude(ErrStale)
		} else {
			d.conclude(nil)
		}
		c.confirmed(d)
	}
	if c.verdicts.confirm(int(settled.Count)); c.hasVerdicts() {
		c.wake.raise()
	}
	return nil
}

func (c *Consumer) onChanged(changed *cubbypb.Changed) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changes.written == 0 {
		return errMalformed
	}
	ch := c.changes.items[0]
	c.changes.confirm(1)
	if changed.Refusal != nil {
		ch.result <- refused(changed.Refusal)
		return nil
	}
	for _, name := range ch.Mailboxes {
		if ch.Remove {
			delete(c.mailboxes, name)
		} else {
			c.mailboxes[name] = struct{}{}
		}
	}
	ch.result <- nil
	return nil
}

func (c *Consumer) onEvicted(names []string) {
	for _, name := range names {
		c.mu.Lock()
		_, listed := c.mailboxes[name]
		delete(c.mailboxes, name)
		c.mu.Unlock()
		if listed && c.options.OnEvicted != nil {
			c.options.OnEvicted(name)
		}
	}
}
