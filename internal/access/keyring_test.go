package access

import (
	"bytes"
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/cubbymq/cubby/internal/fault"
)

// A ring is a keyring that has the key "app".
type ring struct {
	*Keyring
	t      *testing.T
	secret string
}

var chat = on(Send|Read, "chat/*")

// original is made once, since a vault is slow by design.
var original = sync.OnceValue(func() ring {
	k := NewKeyring("instance", "first", "")
	rows, secret, _ := k.Create(Key{ID: "app", Grants: Grants{chat}})
	k.Apply(rows)
	return ring{Keyring: k, secret: secret}
})

func run(t *testing.T, story func(*ring)) {
	t.Parallel()
	r := &ring{NewKeyring("instance", "first", ""), t, original().secret}
	r.dataKey = original().dataKey
	r.Apply(original().stored())
	synctest.Test(t, func(t *testing.T) {
		r.t = t
		story(r)
	})
}

func (r ring) stored() (rows []Row) {
	for _, id := range slices.Sorted(maps.Keys(r.rows)) {
		rows = append(rows, Row{id, r.rows[id]})
	}
	return rows
}

func (r *ring) want(what string, err error, code fault.Code) {
	r.t.Helper()
	if fault.CodeOf(err) != code {
		r.t.Fatalf("%s: got %q (%v), want %q", what, fault.CodeOf(err), err, code)
	}
}

func (r *ring) store(rows []Row, err error) {
	r.t.Helper()
	r.want("plan", err, "")
	r.Apply(rows)
}

func (r *ring) edit(change func(*Key)) {
	r.store(r.Edit("app", func(k *Key) error { change(k); return nil }))
}

func (r *ring) rotate(overlap time.Duration) (secret string) {
	rows, secret, err := r.Rotate("app", overlap)
	r.store(rows, err)
	return secret
}

func (r *ring) try(key, secret string) error {
	_, err := r.SignIn(Credentials{Key: key, Secret: secret})
	return err
}

func (r *ring) signIn(key, secret string) *Caller {
	r.t.Helper()
	c, err := r.SignIn(Credentials{Key: key, Secret: secret})
	r.want("sign in", err, "")
	return c
}

func (r *ring) mint(secret string, ttl time.Duration, grants ...Grant) string {
	r.t.Helper()
	token, err := r.Mint(r.signIn("app", secret), grants, time.Now().Add(ttl))
	r.want("mint", err, "")
	return token
}

// connect returns the way to ask why a connection has been cut.
func (r *ring) connect(key, secret string) func() error {
	r.t.Helper()
	ctx, release, err := r.signIn(key, secret).Tether(context.Background())
	r.want("connect", err, "")
	r.t.Cleanup(release)
	return func() error {
		synctest.Wait()
		return context.Cause(ctx)
	}
}

func TestSignInTellsNothingOfWhichKeysExist(t *testing.T) {
	run(t, func(r *ring) {
		wrong := r.try("app", r.secret+"x")
		r.want("a wrong secret", wrong, fault.Unauthenticated)
		for _, given := range [][2]string{{"app", ""}, {"app", "first"}, {"App", r.secret}, {"nobody", ""}, {Root, r.secret}, {Root, ""}} {
			if err := r.try(given[0], given[1]); err == nil || err.Error() != wrong.Error() {
				t.Errorf("%q: got %v, want %v", given, err, wrong)
			}
		}
		_, err := r.Caller(context.Background())
		r.want("no caller", err, fault.Unauthenticated)
	})
}

func TestFromHeader(t *testing.T) {
	basic := base64.StdEncoding.EncodeToString([]byte("app:a:b"))
	for header, want := range map[string]string{
		"Basic " + basic: "app a:b", "bASIC  " + basic: "app a:b", "Bearer abc": " abc", "Basic !": " ", "Digest abc": " ", "": " ",
	} {
		if c := FromHeader(header); c.Key+" "+c.Secret != want {
			t.Errorf("%q gives %q and %q, want %q", header, c.Key, c.Secret, want)
		}
	}
}

func TestATokenThatLacksOnlyItsKeysGroupsIsToldSo(t *testing.T) {
	run(t, func(r *ring) {
		ofAgents := on(Read, "chat/*")
		ofAgents.Groups = []string{"agents"}
		r.edit(func(k *Key) { k.Grants = Grants{ofAgents} })
		for name, isTold := range map[string]bool{"chat/a": true, "other/a": false} {
			_, err := r.Mint(r.signIn("app", r.secret), Grants{on(Read, name)}, time.Now().Add(time.Hour))
			if r.want(name, err, fault.Forbidden); strings.Contains(err.Error(), `"groups"`) != isTold {
				t.Errorf("%s: got %v", name, err)
			}
		}
	})
}

func TestTokenHasOnlyWhatItWasGiven(t *testing.T) {
	run(t, func(r *ring) {
		key, hour := r.signIn("app", r.secret), time.Now().Add(time.Hour)
		for _, beyond := range []Grant{on(Consume, "chat/a"), on(Admin, "chat/a"), on(Read, "chat*/a"), {MQTT: "a", Rights: Read}} {
			_, err := r.Mint(key, Grants{chat, beyond}, hour)
			r.want(beyond.String(), err, fault.Forbidden)
		}
		alice := r.signIn("", r.mint(r.secret, time.Hour, on(Read, "chat/alice")))
		r.want("its own", alice.Need(Read, Scope{"chat", "alice", ""}), "")
		r.want("its key's mailbox", alice.Need(Read, Scope{"chat", "bob", ""}), fault.Forbidden)
		r.want("its key's right", alice.Need(Send, Scope{"chat", "alice", ""}), fault.Forbidden)
		_, err := r.Mint(alice, nil, hour)
		r.want("a token's token", err, fault.Forbidden)

		renewed, bob := r.signIn(TokenUser, r.mint(r.secret, time.Minute, on(Read, "chat/alice"))), r.signIn("", r.mint(r.secret, time.Hour, on(Read, "chat/bob")))
		if name := alice.Own("w"); name != renewed.Own("w") || name == bob.Own("w") || name == key.Own("w") {
			t.Errorf("names: %s, renewed %s, another's %s, the key's %s", name, renewed.Own("w"), bob.Own("w"), key.Own("w"))
		}
	})
}

func TestAlteredTokensAreRefused(t *testing.T) {
	run(t, func(r *ring) {
		token := r.mint(r.secret, time.Hour, on(Read, "chat/alice"))
		content := claims{jwt.RegisteredClaims{Subject: "app"}, Grants{chat}, time.Now().Add(time.Hour).UnixMilli()}
		unsigned, _ := jwt.NewWithClaims(jwt.SigningMethodNone, content).SignedString(jwt.UnsafeAllowNoneSignatureType)
		keyless, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, content).SignedString(r.signingKey(nil, ""))
		foreign, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, content).SignedString(NewKeyring("another", "first", "").signingKey(nil, r.secret))
		for what, text := range map[string]string{
			"unsigned": unsigned, "signed with no secret": keyless, "another store's": foreign, "a secret": r.secret,
			"other claims": keyless[:strings.LastIndex(keyless, ".")] + token[strings.LastIndex(token, "."):], "cut short": token[:len(token)-4],
		} {
			r.want(what, r.try("", text), fault.Unauthenticated)
		}
	})
}

func TestTokenAndItsConnectionEndOnTime(t *testing.T) {
	run(t, func(r *ring) {
		token := r.mint(r.secret, 1500*time.Millisecond)
		cut := r.connect("", token)
		time.Sleep(1499 * time.Millisecond)
		r.want("just before", cut(), "")
		time.Sleep(time.Millisecond)
		r.want("its connection", cut(), fault.Unauthenticated)
		r.want("the token", r.try("", token), fault.Unauthenticated)
	})
}

func TestRotationOverlaps(t *testing.T) {
	run(t, func(r *ring) {
		oldToken := r.mint(r.secret, 24*time.Hour)
		byOld, byOldToken := r.connect("app", r.secret), r.connect("", oldToken)
		second := r.rotate(time.Hour)
		byNew, byNewToken := r.connect("app", second), r.connect("", r.mint(second, 24*time.Hour))
		wantOld := func(code fault.Code) {
			r.t.Helper()
			r.want("the old secret", r.try("app", r.secret), code)
			r.want("its token", r.try("", oldToken), code)
			r.want("its connection", byOld(), code)
			r.want("its token's connection", byOldToken(), code)
			r.want("the new one's connection", byNew(), "")
			r.want("the new token's connection", byNewToken(), "")
		}
		time.Sleep(time.Hour - time.Millisecond)
		wantOld("")
		time.Sleep(time.Millisecond)
		wantOld(fault.Unauthenticated)

		third := r.rotate(time.Hour)
		fourth := r.rotate(time.Hour)
		r.want("two rotations ago", byNew(), fault.Unauthenticated)
		r.want("one rotation ago", r.try("app", third), "")
		r.rotate(0)
		r.want("no overlap", r.try("app", fourth), fault.Unauthenticated)
		r.want("no secret", r.try("app", ""), fault.Unauthenticated)
	})
}

func TestNarrowingCutsOnlyWhatRestsOnTheLostGrant(t *testing.T) {
	run(t, func(r *ring) {
		sends := r.mint(r.secret, time.Hour, on(Send, "chat/a"))
		byKey, bySender, byReader := r.connect("app", r.secret), r.connect("", sends), r.connect("", r.mint(r.secret, time.Hour, on(Read, "chat/a")))
		r.edit(func(k *Key) { k.Description, k.Grants = "wider", Grants{chat, on(Read, "news/*")} })
		r.want("widened", byKey(), "")
		r.edit(func(k *Key) { k.Grants = Grants{on(Read, "chat/*")} })
		r.want("the key, which may come back", byKey(), fault.Unavailable)
		r.want("a token beyond it", bySender(), fault.Unauthenticated)
		r.want("that token again", r.try("", sends), fault.Unauthenticated)
		r.want("a token within it", byReader(), "")
	})
}

func TestRevokedKeyStaysDeadWhenItsIDIsUsedAgain(t *testing.T) {
	run(t, func(r *ring) {
		rows, _, err := r.Create(Key{ID: "other", Grants: Grants{chat}})
		r.store(rows, err)
		token, caller := r.mint(r.secret, time.Hour), r.signIn("app", r.secret)
		byKey, byToken := r.connect("app", r.secret), r.connect("", token)
		r.store(r.Revoke("app"))
		r.want("its connection", byKey(), fault.Unauthenticated)
		r.want("its token's", byToken(), fault.Unauthenticated)

		rows, _, err = r.Create(Key{ID: "app", Grants: Grants{chat}})
		r.store(rows, err)
		r.want("its secret", r.try("app", r.secret), fault.Unauthenticated)
		r.want("its token", r.try("", token), fault.Unauthenticated)
		r.want("its caller", caller.Err(), fault.Unauthenticated)
	})
}

func TestTokensShareTheLimitsOfTheirKey(t *testing.T) {
	run(t, func(r *ring) {
		r.edit(func(k *Key) { k.RateLimit, k.MaxConnections = 2, 1 })
		key, token := r.signIn("app", r.secret), r.signIn("", r.mint(r.secret, time.Hour))
		release, err := key.Watch(func(error) {})
		r.want("the first connection", err, "")
		_, err = token.Watch(func(error) {})
		r.want("the second", err, fault.RateLimited)
		release()
		r.connect("app", r.secret)

		r.want("first", key.Spend(Messages), "")
		r.want("second", token.Spend(Messages), "")
		r.edit(func(k *Key) { k.Description = "this refills nothing" })
		r.want("third", key.Spend(Messages), fault.RateLimited)
		r.want("another meter", key.Spend(Controls), "")
		began := time.Now()
		if r.want("paced", token.Pace(r.t.Context(), Messages), ""); time.Since(began) != time.Second/2 {
			t.Errorf("held back for %v, want 500ms", time.Since(began))
		}
	})
}

func TestStoredKeysOpenOnlyWithTheRootSecret(t *testing.T) {
	run(t, func(r *ring) {
		for _, row := range r.stored() {
			if bytes.Contains(row.Value, []byte(r.secret)) || bytes.Contains(row.Value, r.dataKey) || bytes.Contains(row.Value, []byte("first")) {
				t.Errorf("row %q has a secret in the clear", row.ID)
			}
		}
		reopen := func(from *ring, secret, oldSecret string) *ring {
			next := &ring{NewKeyring("instance", secret, oldSecret), r.t, r.secret}
			next.Apply(next.Diff(from.stored()))
			return next
		}
		r.want("no root secret", reopen(r, "", "").try("", ""), fault.Unavailable)
		r.want("another", reopen(r, "second", "").try(Root, "second"), fault.Unavailable)

		changing := reopen(r, "second", "first")
		r.want("the old root secret", changing.try(Root, "first"), fault.Unauthenticated)
		changing.Apply(changing.Rewrap())
		r.want("under the new one alone", reopen(changing, "second", "").try("app", r.secret), "")
		r.want("under the old one", reopen(changing, "first", "").Err(), fault.Unavailable)
		r.Apply(r.Diff(changing.stored()))
		r.want("a node that has not restarted", r.try("app", r.secret), "")

		r.store(r.Revoke("app"))
		r.want("open again without keys", reopen(r, "", "").try("", ""), "")
	})
}

func TestDamagedKeyLetsNobodyIn(t *testing.T) {
	run(t, func(r *ring) {
		good := r.rows["app"]
		r.Apply([]Row{{"app", good[:len(good)-2]}})
		r.want("damaged", r.try("app", r.secret), fault.Unavailable)
		r.Apply([]Row{{"app", good}})
		r.want("mended", r.try("app", r.secret), "")
	})
}
