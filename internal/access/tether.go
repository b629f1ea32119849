package access

import (
	"context"
	"errors"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
)

// A tether ties a connection to its caller's key. The key's mu guards it.
type tether struct {
	caller *Caller
	cut    func(cause error)
	timer  *time.Timer
}

var errNarrowed = fault.New(fault.Unavailable, "the key has lost some of its grants; connect again")

// Watch counts a connection, stream or waiting call against the key's limit, until release
// is called. It calls cut, which must not block, as soon as the key or the token stops working
// or the key loses a grant.
func (c *Caller) Watch(cut func(cause error)) (release func(), err error) {
	k := c.key
	if k == nil {
		return func() {}, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := c.Err(); err != nil {
		return nil, err
	}
	if most := k.state.Load().MaxConnections; most > 0 && len(k.tethers) >= most {
		return nil, fault.New(fault.RateLimited, "key %q is at its max_connections of %d", k.id, most)
	}
	t := &tether{caller: c, cut: cut}
	k.tethers[t] = struct{}{}
	t.review()
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if delete(k.tethers, t); t.timer != nil {
			t.timer.Stop()
		}
	}, nil
}

func (t *tether) review() {
	if t.timer != nil {
		t.timer.Stop()
	}
	switch until, err := t.caller.deadline(); {
	case err != nil:
		t.cut(err)
	case !until.IsZero():
		t.timer = time.AfterFunc(time.Until(until), func() {
			k := t.caller.key
			k.mu.Lock()
			defer k.mu.Unlock()
			if _, held := k.tethers[t]; held {
				t.review()
			}
		})
	}
}

// Tether is Watch for work under a context, which ends with the reason as its cause.
func (c *Caller) Tether(ctx context.Context) (_ context.Context, release func(), err error) {
	if c.key == nil {
		return ctx, func() {}, nil
	}
	ctx, cut := context.WithCancelCause(ctx)
	unwatch, err := c.Watch(cut)
	if err != nil {
		cut(err)
		return nil, nil, err
	}
	return ctx, func() {
		unwatch()
		cut(nil)
	}, nil
}

// Explain replaces the bare error of a context that has ended with the refusal that caused that,
// if there is one, as for a context from [Caller.Tether].
func Explain(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil && errors.Is(err, ctx.Err()) && fault.CodeOf(cause) != fault.Internal {
		return cause
	}
	return err
}
