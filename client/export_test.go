package client

import "time"

// WindowMessages is how many sends may be pending.
const WindowMessages = windowMessages

// MaxUntold is how many mailboxes are barred singly.
const MaxUntold = maxUntold

// WithSendPatience shortens the time for which a message is tried.
func WithSendPatience(d time.Duration) Option {
	return option(func(o *options) { o.sendPatience = d })
}

// WithRejoinPatience shortens the time for which a consumer waits for its lane.
func WithRejoinPatience(d time.Duration) Option {
	return option(func(o *options) { o.rejoinPatience = d })
}

// Trouble returns why the consumer has no stream.
func (c *Consumer) Trouble() error { return c.trouble() }

// Mailboxes returns how many strands the consumer keeps state for.
func (c *Consumer) Mailboxes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.boxes)
}

// WithLookUp stands in for DNS.
func WithLookUp(f lookUp) Option {
	return option(func(o *options) { o.lookUp = f })
}

// Trouble returns why the client's sends have no stream.
func (c *Client) Trouble() error { return c.sender.trouble() }

// Name returns the name that the consumer has in its group.
func (c *Consumer) Name() string { return c.member.Consumer }
