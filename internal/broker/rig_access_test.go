package broker_test

import (
	"bytes"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/patch"
)

const rootSecret = "the first root secret"

// guarded turns access control on. The rig's own calls are then root's.
func guarded() option {
	return func(_ *testing.T, c *config) { c.rootSecret, c.log = rootSecret, &logBook{} }
}

// A logBook is a log that a test can read.
type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

// take returns what has been logged since the last call.
func (l *logBook) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text.Next(l.text.Len()))
}

// on is a grant on "topic/mailbox".
func on(rights access.Rights, where string, groups ...string) access.Grant {
	topic, name, _ := strings.Cut(where, "/")
	return access.Grant{Topic: topic, Mailbox: name, Groups: groups, Rights: rights}
}

func granting(grants ...access.Grant) broker.KeyPatch {
	return broker.KeyPatch{Grants: patch.Set(access.Grants(grants))}
}

// as returns the rig of another caller, which lasts until the broker restarts.
func (r *rig) as(key, secret string) *rig {
	r.t.Helper()
	caller, err := r.SignIn(access.Credentials{Key: key, Secret: secret, From: "here"})
	r.ok(err)
	other := *r
	other.ctx = access.NewContext(r.t.Context(), caller)
	other.agents = other.group("agents")
	return &other
}

func (r *rig) newKey(id string, grants ...access.Grant) (secret string) {
	r.t.Helper()
	_, secret, err := r.CreateKey(r.ctx, id, granting(grants...))
	r.ok(err)
	return secret
}

// asNewKey also makes sure of the topic.
func (r *rig) asNewKey(id string, grants ...access.Grant) *rig {
	r.t.Helper()
	r.configure(broker.TopicPatch{})
	return r.as(id, r.newKey(id, grants...))
}

func (r *rig) asToken(ttl time.Duration, grants ...access.Grant) *rig {
	r.t.Helper()
	token, _, err := r.MintToken(r.ctx, grants, ttl)
	r.ok(err)
	return r.as("", token)
}

func (r *rig) editKey(id string, change broker.KeyPatch) {
	r.t.Helper()
	r.ok(errOf(r.EditKey(r.ctx, id, change)))
}
