package access

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/cubbymq/cubby/internal/codec"
)

// Reserved ids.
const (
	// Root is the key whose secret is the root secret. It may do everything.
	Root = "root"
	// TokenUser is the user name that says that the password is a token.
	TokenUser = "token"
)

// A Key is all that may be shown of one.
type Key struct {
	ID, Description string
	Grants          Grants
	// RateLimit is for each [Meter], a second. Both limits are for one node, and 0 is none.
	RateLimit, MaxConnections int
	CreatedAt                 time.Time
	// RotatedAt and OldSecretUntil are zero until it has been rotated.
	RotatedAt, OldSecretUntil time.Time
}

// A record is a key as it is stored.
type record struct {
	Key
	sealed, oldSealed []byte
}

func (r *record) code(c *codec.Coder) {
	codec.String(c, &r.ID)
	codec.String(c, &r.Description)
	r.Grants.code(c)
	codec.Int(c, &r.RateLimit)
	codec.Int(c, &r.MaxConnections)
	for _, t := range []*time.Time{&r.CreatedAt, &r.RotatedAt, &r.OldSecretUntil} {
		var nanoseconds int64
		if !t.IsZero() {
			nanoseconds = t.UnixNano()
		}
		if codec.Int(c, &nanoseconds); c.Reading() && nanoseconds != 0 {
			*t = time.Unix(0, nanoseconds).UTC()
		}
	}
	codec.Bytes(c, &r.sealed)
	codec.Bytes(c, &r.oldSealed)
}

func (r *record) row() Row { return Row{r.ID, codec.Encode(r.code)} }

// A liveKey is a key in use on this node.
type liveKey struct {
	id    string
	state atomic.Pointer[keyState]

	mu      sync.Mutex
	tethers map[*tether]struct{}
}

// A keyState is replaced, never changed. A revoked key has the zero one.
type keyState struct {
	record
	secret, oldSecret string
	limiters          *[meters]*rate.Limiter
}

func newLiveKey(id string) *liveKey {
	k := &liveKey{id: id, tethers: map[*tether]struct{}{}}
	k.state.Store(&keyState{})
	return k
}

// become changes the key, and cuts the connections that rest on what it has lost.
func (k *liveKey) become(next *keyState) {
	k.mu.Lock()
	defer k.mu.Unlock()
	before := k.state.Load()
	if next.limiters = before.limiters; next.RateLimit != before.RateLimit {
		next.limiters = newLimiters(next.RateLimit)
	}
	k.state.Store(next)
	narrowed := next.Grants.exceeding(before.Grants) >= 0
	for t := range k.tethers {
		if t.review(); narrowed && t.caller.token == nil {
			t.cut(errNarrowed)
		}
	}
}

// secrets returns those that work now.
func (s *keyState) secrets() []string {
	switch {
	case s.secret == "":
		return nil
	case time.Now().Before(s.OldSecretUntil):
		return []string{s.secret, s.oldSecret}
	default:
		return []string{s.secret}
	}
}
