package e2e

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/certtest"
)

const newRootSecret = "another-root-secret-9876543210"

var (
	keyed     = harness.Options{RootSecret: harness.RootSecret}
	ownChats  = harness.Grant{"topic": "chat", "mailbox": "user-42*", "rights": []string{"send", "read", "consume"}}
	otherPath = topicPath + "/mailboxes/user-7"
)

// wantRefused fails unless a node exits with code before it is ready, and gives the cause.
func wantRefused(t *testing.T, p *harness.Process, code int, cause string) {
	t.Helper()
	if wantExit(t, p, code, ""); !strings.Contains(p.Stderr(), cause) {
		t.Errorf("the node said %q, want %q in it", p.Stderr(), cause)
	}
}

func wantTurnedAway(t *testing.T, b *harness.Broker) {
	t.Helper()
	wantRefusal(t, http.StatusUnauthorized, b, http.MethodGet, "/v1/caller", nil)
}

func mint(t *testing.T, b *harness.Broker) harness.Key {
	t.Helper()
	request := object{"ttl": "1h", "grants": []object{ownChats}}
	return harness.Key{Secret: call[struct{ Token string }](t, b, http.MethodPost, "/v1/tokens", request).Token}
}

func rotate(t *testing.T, b *harness.Broker, id, overlap string) harness.Key {
	t.Helper()
	return call[harness.Key](t, b, http.MethodPost, "/v1/keys/"+id+"/rotate", object{"overlap": overlap})
}

// A keyring is keys in every state that a store has to remember.
type keyring struct{ working, ended []harness.Key }

func makeKeys(t *testing.T, b *harness.Broker) keyring {
	t.Helper()
	send(t, b, "from root")
	kept, replaced, revoked := b.CreateKey("kept", ownChats), b.CreateKey("replaced", ownChats), b.CreateKey("revoked", ownChats)
	keys := keyring{working: []harness.Key{kept, mint(t, b.As(kept))}, ended: []harness.Key{replaced, revoked, mint(t, b.As(revoked))}}
	keys.working = append(keys.working, rotate(t, b, "kept", "1h"), rotate(t, b, "replaced", "0s"))
	if err := b.Call(http.MethodDelete, "/v1/keys/revoked", nil, nil); err != nil {
		t.Fatal(err)
	}
	return keys
}

func (k keyring) check(t *testing.T, b *harness.Broker) {
	t.Helper()
	for _, key := range k.working {
		send(t, b.As(key), "from a user")
		wantRefusal(t, http.StatusForbidden, b.As(key), http.MethodPost, otherPath+"/messages", object{"body": "x"})
	}
	for _, key := range append(k.ended, harness.Key{}) {
		wantTurnedAway(t, b.As(key))
	}
}

func TestKeysSurviveAKillAndANewRootSecret(t *testing.T) {
	t.Parallel()
	b := harness.StartWith(t, harness.Options{RootSecret: harness.RootSecret, Authority: certtest.New(t)})
	if !strings.HasPrefix(b.HTTP(), "https://") {
		t.Errorf("the broker says that it is at %s", b.HTTP())
	}
	keys := makeKeys(t, b)
	keys.ended = append(keys.ended, b.Key(), mint(t, b))

	b.Configure(func(o *harness.Options) {
		o.RootSecret, o.Env = newRootSecret, []string{"CUBBY_OLD_ROOT_SECRET=" + harness.RootSecret}
	})
	b.Restart()
	keys.check(t, b)
	if n := strings.Count(b.Log(), `action="rotate root secret"`); n != 1 {
		t.Errorf("the change was logged %d times:\n%s", n, b.Log())
	}

	b.Configure(func(o *harness.Options) { o.Env = nil })
	b.Restart()
	keys.check(t, b)
}

func TestStoreWithKeysStartsOnlyWithItsRootSecret(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	b := harness.Of(harness.StartNode(t, harness.Options{Data: data, RootSecret: "short"}))
	b.Node().Process().Await("CUBBY_ROOT_SECRET is short")
	key := b.CreateKey("user", ownChats)
	b.Configure(func(o *harness.Options) {
		o.RootSecret, o.Env = harness.RootSecret, []string{"CUBBY_OLD_ROOT_SECRET=short"}
	})
	b.Restart()
	b.Kill()

	const wrong = "CUBBY_ROOT_SECRET does not open the store's keys"
	for cause, options := range map[string]harness.Options{
		"the store holds keys": {},
		"CUBBY_ROOT_SECRET":    {Flags: []string{"--insecure"}},
		wrong:                  {RootSecret: "short"},
		wrong + "; to change":  {RootSecret: newRootSecret, Env: []string{"CUBBY_OLD_ROOT_SECRET=short"}},
	} {
		options.Data = data
		wantRefused(t, harness.Serve(t, options), 1, cause)
	}

	// With its last key gone, the store may be open again.
	b.Restart()
	call[object](t, b.As(key), http.MethodGet, "/v1/caller", nil)
	if err := b.Call(http.MethodDelete, "/v1/keys/user", nil, nil); err != nil {
		t.Fatal(err)
	}
	b.Configure(func(o *harness.Options) { o.RootSecret, o.Env = "", nil })
	b.Restart()
	send(t, b, "from anyone")
}

func TestMisusedSecuritySettingsAreRefused(t *testing.T) {
	t.Parallel()
	for variable, cause := range map[string]string{
		"CUBBY_TLS_CERT=cert.pem":      "--tls-cert and --tls-key go together",
		"CUBBY_TLS_KEY=key.pem":        "--tls-cert and --tls-key go together",
		"CUBBY_ALLOW_PLAINTEXT=true":   "--allow-plaintext needs --tls-cert",
		"CUBBY_OLD_ROOT_SECRET=before": "CUBBY_OLD_ROOT_SECRET needs CUBBY_ROOT_SECRET",
		"CUBBY_REQUEST_TIMEOUT=0s":     "use 1s to 1h",
		"CUBBY_MAX_CONNECTIONS=-1":     "CUBBY_MAX_CONNECTIONS",
	} {
		wantRefused(t, harness.Serve(t, harness.Options{Env: []string{variable}}), 2, cause)
	}
}

func TestNoSecretIsLoggedOrStoredInTheClear(t *testing.T) {
	t.Parallel()
	data, backups := t.TempDir(), t.TempDir()
	n := harness.StartNode(t, harness.Options{Data: data, RootSecret: harness.RootSecret, Flags: []string{"--log-level=debug"}})
	b := harness.Of(n)
	keys := makeKeys(t, b)
	keys.ended = append(keys.ended, harness.Key{ID: "kept", Secret: "a-mistyped-secret"})
	keys.check(t, b)
	call[object](t, b.As(harness.Key{}), http.MethodGet, "/v1/caller?token="+keys.working[1].Secret, nil)
	if p := b.Client("backup", filepath.Join(backups, "backup")); p.Wait() != 0 {
		t.Fatal(p.Stderr())
	}
	n.Kill() // so that the write-ahead log is still there, which is not compressed

	places := map[string][]byte{"the output": []byte(n.Process().Stdout() + n.Log())}
	for _, folder := range []string{data, backups} {
		places[folder] = nil
		err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			places[folder] = append(places[folder], content...)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	for place, content := range places {
		if !bytes.Contains(content, []byte("replaced")) {
			t.Errorf("%s lacks a key's id, so the search proves nothing", place)
		}
		for _, key := range slices.Concat(keys.working, keys.ended, []harness.Key{b.Key()}) {
			for _, form := range []string{key.Secret, base64.StdEncoding.EncodeToString([]byte(key.ID + ":" + key.Secret))} {
				if bytes.Contains(content, []byte(form)) {
					t.Errorf("%s has the secret of %q", place, key.ID)
				}
			}
		}
	}
}
