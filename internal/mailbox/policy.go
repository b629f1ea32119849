package mailbox

import (
	"time"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/patch"
)

// A Policy says how long a mailbox and its messages last, and how much it holds.
type Policy struct {
	AutoDelete    bool
	Expiration    time.Duration
	Retention     time.Duration // 0 keeps for ever
	KeepUnsettled time.Duration
	MaxMessages   int64 // 0 is no quota
	MaxBytes      int64 // 0 is no quota
	// Paused holds off all that removes messages by age. No mailbox overrides it.
	Paused bool
}

// Code is the stored layout of a policy.
func (p *Policy) Code(c *codec.Coder) {
	codec.Flags(c, &p.AutoDelete, &p.Paused)
	codec.Int(c, &p.Expiration)
	codec.Int(c, &p.Retention)
	codec.Int(c, &p.KeepUnsettled)
	codec.Int(c, &p.MaxMessages)
	codec.Int(c, &p.MaxBytes)
}

// trims reports whether messages are removed for being old.
func (p *Policy) trims() bool { return p.Retention != 0 && !p.Paused }

// Overrides is a change to a [Policy]. A mailbox keeps the one that it lays
// over its topic's.
type Overrides struct {
	AutoDelete    patch.Field[bool]
	Expiration    patch.Field[time.Duration]
	Retention     patch.Field[time.Duration]
	KeepUnsettled patch.Field[time.Duration]
	MaxMessages   patch.Field[int64]
	MaxBytes      patch.Field[int64]
}

// Apply changes p. A field that is reset takes its value from fallback.
func (o *Overrides) Apply(p *Policy, fallback Policy) {
	o.AutoDelete.Apply(&p.AutoDelete, fallback.AutoDelete)
	o.Expiration.Apply(&p.Expiration, fallback.Expiration)
	o.Retention.Apply(&p.Retention, fallback.Retention)
	o.KeepUnsettled.Apply(&p.KeepUnsettled, fallback.KeepUnsettled)
	o.MaxMessages.Apply(&p.MaxMessages, fallback.MaxMessages)
	o.MaxBytes.Apply(&p.MaxBytes, fallback.MaxBytes)
}

func (o *Overrides) then(next *Overrides) *Overrides {
	return &Overrides{
		AutoDelete:    o.AutoDelete.Then(next.AutoDelete),
		Expiration:    o.Expiration.Then(next.Expiration),
		Retention:     o.Retention.Then(next.Retention),
		KeepUnsettled: o.KeepUnsettled.Then(next.KeepUnsettled),
		MaxMessages:   o.MaxMessages.Then(next.MaxMessages),
		MaxBytes:      o.MaxBytes.Then(next.MaxBytes),
	}
}

func codeOverrides(c *codec.Coder, o *Overrides) {
	codeField(c, &o.AutoDelete, codec.Bool)
	codeField(c, &o.Expiration, codec.Int)
	codeField(c, &o.Retention, codec.Int)
	codeField(c, &o.KeepUnsettled, codec.Int)
	codeField(c, &o.MaxMessages, codec.Int)
	codeField(c, &o.MaxBytes, codec.Int)
}

func codeField[T any](c *codec.Coder, f *patch.Field[T], layout func(*codec.Coder, *T)) {
	codec.Optional(c, &f.Value, layout)
	if c.Reading() {
		f.Given = f.Value != nil
	}
}

// Configure changes the mailbox's overrides.
func (s *Step) Configure(change *Overrides) {
	current := s.Box.Overrides
	if current == nil {
		current = &Overrides{}
	}
	s.emit(Event{Kind: Configured, Overrides: current.then(change)})
}

// policy returns the policy in force for the mailbox.
func (s *Step) policy() Policy {
	p := s.Topic.Policy
	if s.Box.Overrides != nil {
		s.Box.Overrides.Apply(&p, p)
	}
	return p
}

// Terms are the settings of a group that the rules need.
type Terms struct {
	Window      int
	Lease       time.Duration
	MaxHold     time.Duration
	MaxAttempts int
	Backoff     []time.Duration // never empty; the last one repeats
}

// Code is the stored layout of a group's terms.
func (t *Terms) Code(c *codec.Coder) {
	codec.Int(c, &t.Window)
	codec.Int(c, &t.Lease)
	codec.Int(c, &t.MaxHold)
	codec.Int(c, &t.MaxAttempts)
	codec.Slice(c, &t.Backoff, codec.Int)
}

func (t *Terms) backoff(attempt int) time.Duration {
	return t.Backoff[min(max(attempt, 1), len(t.Backoff))-1]
}
