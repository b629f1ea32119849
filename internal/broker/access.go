package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/cubbymq/cubby/internal/access"
)

// Every exported method that does something for a client finds its caller in the context, and
// checks its rights before it looks anything up, so that a refusal tells nothing.

// SignIn returns the caller that credentials prove, for [access.NewContext].
func (b *Broker) SignIn(given access.Credentials) (*access.Caller, error) {
	return b.catalog.keys.SignIn(given)
}

// IsOpen reports whether the broker asks nobody for a key.
func (b *Broker) IsOpen() bool { return b.catalog.keys.IsOpen() }

// Caller returns whom ctx is for, if its key or token still works.
func (b *Broker) Caller(ctx context.Context) (*access.Caller, error) {
	return b.catalog.keys.Caller(ctx)
}

// scope is that of one mailbox, or with "" of all. The mailboxes of an unordered topic are
// nobody's own, so there it is always all.
func (b *Broker) scope(topic, name, group string) access.Scope {
	if t, _ := b.catalog.topic(topic); name == "" || t != nil && !t.kind().IsOrdered() {
		name = access.All
	}
	return access.Scope{Topic: topic, Mailbox: name, Group: group}
}

// need refuses a caller that has none of the rights on a mailbox or all, for a group, all or none.
func (b *Broker) need(ctx context.Context, anyOf access.Rights, topic, name, group string) error {
	c, err := b.Caller(ctx)
	if err != nil || c == access.Anyone {
		return err
	}
	return c.Need(anyOf, b.scope(topic, name, group))
}

// needSome is need for any part of a topic.
func (b *Broker) needSome(ctx context.Context, anyOf access.Rights, topic, group string) error {
	c, err := b.Caller(ctx)
	if err != nil {
		return err
	}
	return c.NeedSome(anyOf, topic, group)
}

// needEverywhere is need for what concerns the whole broker.
func (b *Broker) needEverywhere(ctx context.Context, anyOf access.Rights) error {
	return b.need(ctx, anyOf, access.All, access.All, access.All)
}

// needToRead is need for a call that costs the shards work, and so counts against the rate limit.
func (b *Broker) needToRead(ctx context.Context, topic, name, group string) error {
	if err := b.need(ctx, access.Read, topic, name, group); err != nil {
		return err
	}
	return b.spend(ctx, access.Calls)
}

// needToInspect is need for a group's settings and figures, which cover every mailbox.
func (b *Broker) needToInspect(ctx context.Context, topic, group string) error {
	return b.need(ctx, access.Read|access.Consume, topic, access.All, group)
}

func (b *Broker) spend(ctx context.Context, meter access.Meter) error {
	c, err := b.Caller(ctx)
	if err != nil {
		return err
	}
	return c.Spend(meter)
}

// audit logs an administrative change that has been made. attrs never have a secret.
func (b *Broker) audit(ctx context.Context, action string, attrs ...any) {
	key, from := "", ""
	if c, _ := b.Caller(ctx); c == access.Executor {
		key = "an MQTT will"
	} else if c != nil { // it may just have revoked its own key
		key, from = c.Key(), c.From()
	}
	b.options.Logger.Info("audit", slices.Concat([]any{"action", action, "by", cmp.Or(key, "anyone"), "from", from}, attrs)...)
}

// audited is audit for a change that was made unless err says otherwise. It returns err.
func (b *Broker) audited(ctx context.Context, err error, action string, attrs ...any) error {
	if err == nil {
		b.audit(ctx, action, attrs...)
	}
	return err
}
