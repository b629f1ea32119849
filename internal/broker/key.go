package broker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/patch"
	"github.com/cubbymq/cubby/internal/shard"
)

// The limits of keys and tokens.
const (
	MaxGrants       = 100 // and as many groups in each
	DefaultTokenTTL = 15 * time.Minute
	MaxTokenTTL     = day
	DefaultOverlap  = time.Hour
	MaxOverlap      = 30 * day
)

// A KeyPatch makes a key, or changes one.
type KeyPatch struct {
	Description patch.Field[string]
	// Grants replaces the whole list. A grant on a topic that has no Mailbox is for all.
	Grants                    patch.Field[access.Grants]
	RateLimit, MaxConnections patch.Field[int]
}

func (p *KeyPatch) apply(k *access.Key) (err error) {
	p.Description.Apply(&k.Description, "")
	p.Grants.Apply(&k.Grants, nil)
	p.RateLimit.Apply(&k.RateLimit, 0)
	p.MaxConnections.Apply(&k.MaxConnections, 0)
	k.Grants, err = completeGrants(k.Grants)
	return cmp.Or(err,
		checkText(fault.InvalidSetting, "description", k.Description),
		checkCount(fault.InvalidSetting, "rate_limit", k.RateLimit, 0, maxKeyLimit),
		checkCount(fault.InvalidSetting, "max_connections", k.MaxConnections, 0, maxKeyLimit),
	)
}

func completeGrants(given access.Grants) (access.Grants, error) {
	grants := slices.Clone(given)
	for i := range grants {
		g := &grants[i]
		if g.Groups = slices.Clone(g.Groups); g.MQTT == "" {
			g.Mailbox = cmp.Or(g.Mailbox, access.All)
		}
		if err := checkGrant(g); err != nil {
			return nil, fault.New(fault.InvalidGrant, "grant %d: %v", i+1, err)
		}
	}
	return grants, checkCount(fault.InvalidGrant, "the number of grants", len(grants), 1, MaxGrants)
}

func checkGrant(g *access.Grant) error {
	const invalid = fault.InvalidGrant
	for _, name := range g.Groups {
		if err := CheckGroupName(name); err != nil {
			return err
		}
	}
	switch share, _ := exchange.SplitShare(g.MQTT); {
	case g.Rights == 0:
		return fault.New(invalid, "give it rights: %s", strings.Join(access.RightNames, ", "))
	case len(g.Groups) > MaxGrants:
		return fault.New(invalid, "it may name %d groups", MaxGrants)
	case g.MQTT == "" && g.Topic == "", g.MQTT != "" && g.Topic+g.Mailbox != "":
		return fault.New(invalid, "give it either a topic, with any mailbox, or an mqtt filter")
	case share != "" || exchange.IsMailbox(g.MQTT):
		return fault.New(invalid, "an mqtt filter is for ordinary names; give mailboxes as a topic, and shared subscriptions as groups")
	case g.MQTT != "":
		return exchange.CheckFilter(g.MQTT)
	case strings.Contains(strings.TrimSuffix(g.Mailbox, access.All), access.All):
		return fault.New(invalid, "mailbox %s may have a * only at its end", quote(g.Mailbox))
	}
	topic := CheckTopicName(g.Topic)
	if prefix, ok := strings.CutSuffix(g.Topic, access.All); ok {
		topic = topicPrefixes.check(prefix)
	}
	// A FIFO topic's mailboxes may have any name.
	return cmp.Or(topic, checkLabel(invalid, "mailbox", g.Mailbox, MaxMailboxName+len(access.All)))
}

var errOpen = fault.New(fault.Unsupported, "this broker is open, so it has no keys or tokens; start it with CUBBY_ROOT_SECRET set")

func (b *Broker) needToManageKeys(ctx context.Context) error {
	if b.IsOpen() {
		return errOpen
	}
	return b.needEverywhere(ctx, access.Admin)
}

// editKeys stores what plan returns, and returns the key as it then is, if it is there.
func (b *Broker) editKeys(ctx context.Context, action, id string, plan func(*access.Keyring) ([]access.Row, error)) (key access.Key, err error) {
	if err := b.needToManageKeys(ctx); err != nil {
		return key, err
	}
	keys := b.catalog.keys
	err = b.catalog.edit(ctx, func() (*change, error) {
		rows, err := plan(keys)
		return &change{keys: rows}, cmp.Or(keys.Err(), err)
	})
	if err == nil {
		key, _ = keys.Key(id)
		b.audit(ctx, action, "key", id, "grants", fmt.Sprint(key.Grants), "rate_limit", key.RateLimit, "max_connections", key.MaxConnections)
	}
	return key, err
}

// CreateKey returns a new key and its secret, which is never shown again.
func (b *Broker) CreateKey(ctx context.Context, id string, settings KeyPatch) (key access.Key, secret string, err error) {
	key, err = b.editKeys(ctx, "create key", id, func(keys *access.Keyring) (rows []access.Row, err error) {
		draft := access.Key{ID: id}
		if id == access.Root || id == access.TokenUser || strings.Trim(id, ".") == "" && id != "" {
			return nil, keyNames.refuse(id, "is reserved")
		}
		if err := cmp.Or(keyNames.check(id), settings.apply(&draft)); err != nil {
			return nil, err
		}
		rows, secret, err = keys.Create(draft)
		return rows, err
	})
	return key, secret, err
}

// EditKey changes a key. If it loses a grant, its connections are cut, so that they ask again.
func (b *Broker) EditKey(ctx context.Context, id string, settings KeyPatch) (access.Key, error) {
	return b.editKeys(ctx, "edit key", id, func(keys *access.Keyring) ([]access.Row, error) {
		return keys.Edit(id, settings.apply)
	})
}

// RotateKey gives a key a new secret. The one before, and the tokens made with that, work
// for overlap.
func (b *Broker) RotateKey(ctx context.Context, id string, overlap time.Duration) (key access.Key, secret string, err error) {
	key, err = b.editKeys(ctx, "rotate key", id, func(keys *access.Keyring) (rows []access.Row, err error) {
		if err := checkDuration(fault.InvalidArgument, "overlap", overlap, 0, MaxOverlap); err != nil {
			return nil, err
		}
		rows, secret, err = keys.Rotate(id, overlap)
		return rows, err
	})
	return key, secret, err
}

// RevokeKey ends a key, its tokens, its connections and its MQTT sessions.
func (b *Broker) RevokeKey(ctx context.Context, id string) error {
	_, err := b.editKeys(ctx, "revoke key", id, func(keys *access.Keyring) ([]access.Row, error) { return keys.Revoke(id) })
	if err != nil {
		return err
	}
	// Nobody could empty their queues, and a full one refuses every publish that it matches.
	end := shard.SessionDisconnect{Disconnect: exchange.Disconnect{Prefixes: access.Prefixes(id)}}
	if _, err := shard.Do(context.WithoutCancel(ctx), b.exchangeShard(), end); err != nil {
		b.options.Logger.Warn("the MQTT sessions of a revoked key remain; to end them, create and revoke it again", "key", id, "error", err)
	}
	return nil
}

// Key returns a key, without its secret.
func (b *Broker) Key(ctx context.Context, id string) (access.Key, error) {
	if err := b.needToManageKeys(ctx); err != nil {
		return access.Key{}, err
	}
	return b.catalog.keys.Key(id)
}

// Keys lists the keys by id, or with a topic, those that have a grant on it. Root is not among them.
func (b *Broker) Keys(ctx context.Context, topic string, page Page) (keys []access.Key, next string, err error) {
	if err := b.needToManageKeys(ctx); err != nil {
		return nil, "", err
	}
	all := b.catalog.keys.Keys()
	maps.DeleteFunc(all, func(_ string, k access.Key) bool {
		return topic != "" && !slices.ContainsFunc(k.Grants, func(g access.Grant) bool { return g.IsOn(topic) })
	})
	return pageOf(all, page, func(k access.Key) access.Key { return k })
}

// MintToken returns a token for part of the caller's grants, or with nil for all of them.
func (b *Broker) MintToken(ctx context.Context, grants access.Grants, ttl time.Duration) (token string, expires time.Time, err error) {
	c, err := b.Caller(ctx)
	if b.IsOpen() {
		err = errOpen
	}
	if err == nil && grants != nil {
		grants, err = completeGrants(grants)
	}
	if err = cmp.Or(err, checkDuration(fault.InvalidArgument, "ttl", ttl, time.Second, MaxTokenTTL)); err != nil {
		return "", expires, err
	}
	if err := c.Spend(access.Calls); err != nil {
		return "", expires, err
	}
	expires = time.Now().Add(ttl).Truncate(time.Millisecond).UTC()
	token, err = b.catalog.keys.Mint(c, grants, expires)
	return token, expires, err
}

// followRootSecret finishes a change of the root secret.
func (b *Broker) followRootSecret(ctx context.Context) error {
	var rows []access.Row
	err := b.catalog.edit(ctx, func() (*change, error) {
		if rows = b.catalog.keys.Rewrap(); rows == nil {
			return nil, nil
		}
		return &change{keys: rows}, nil
	})
	if err == nil && rows != nil {
		b.options.Logger.Info("audit", "action", "rotate root secret", "by", access.Root)
	}
	return err
}
