package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/certtest"
)

// A logbook is a log that may be read while it is written.
type logbook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// take returns what has been logged since it was last called.
func (l *logbook) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.text.Reset()
	return l.text.String()
}

func TestCertificateIsReplacedOnlyByAWholePair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		authority, folder := certtest.New(t), t.TempDir()
		old, next := authority.Issue(t, "old"), authority.Issue(t, "next")
		chainFile, keyFile := old.Write(t, folder)
		c, err := loadCertificate(chainFile, keyFile, log.logger())
		must(t, err)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go c.follow(ctx)
		time.Sleep(reloadInterval / 2)
		log.take()
		wantAfterAWhile := func(when, name, logged string) {
			t.Helper()
			time.Sleep(10 * reloadInterval)
			said := log.take()
			if got := c.current.Load().Leaf.Subject.CommonName; got != name || !strings.Contains(said, logged) || strings.Count(said, "\n") != 1 {
				t.Errorf("%s: serving %q and logged %q, want %q and one line with %q", when, got, said, name, logged)
			}
		}

		second := bytes.LastIndex(next.Chain, []byte("-----BEGIN"))
		for name, pair := range map[string]certtest.Pair{
			"another's key":         {Chain: next.Chain, Key: old.Key},
			"empty files":           {},
			"half a key":            {Chain: next.Chain, Key: next.Key[:100]},
			"half a certificate":    {Chain: next.Chain[:100], Key: next.Key},
			"half a chain":          {Chain: next.Chain[:second+100], Key: next.Key},
			"a chain and some more": {Chain: next.Chain[:second+3], Key: next.Key},
			"swapped files":         {Chain: next.Key, Key: next.Chain},
		} {
			pair.Write(t, folder)
			wantAfterAWhile(name, "old", "kept the TLS certificate")
		}
		must(t, os.Remove(keyFile))
		wantAfterAWhile("no key", "old", "no such file")

		// A writer that is seen between the two files draws no complaint.
		certtest.Pair{Chain: next.Chain, Key: old.Key}.Write(t, folder)
		time.Sleep(reloadInterval)
		next.Write(t, folder)
		wantAfterAWhile("a whole pair", "next", "loaded the TLS certificate")

		// Kubernetes swaps a link.
		linkedChain, linkedKey := authority.Issue(t, "linked").Write(t, t.TempDir())
		for link, target := range map[string]string{chainFile: linkedChain, keyFile: linkedKey} {
			must(t, os.Remove(link))
			must(t, os.Symlink(target, link))
		}
		wantAfterAWhile("links", "linked", "loaded the TLS certificate")

		stale := authority.Issue(t, "stale")
		stop()
		synctest.Wait()
		time.Sleep(48 * time.Hour)
		stale.Write(t, folder)
		must(t, c.load(c.read()))
		wantAfterAWhile("an expired pair", "stale", "not valid now")
	})
}

func TestBadCertificateStopsTheStartBeforeAnyDataIsMade(t *testing.T) {
	authority, folder := certtest.New(t), t.TempDir()
	chain, _ := authority.Issue(t, "one").Write(t, folder)
	_, otherKey := authority.Issue(t, "other").Write(t, t.TempDir())
	data := filepath.Join(folder, "data")
	for key, cause := range map[string]string{otherKey: "does not match", data + ".pem": "no such file", folder: "not an ordinary file"} {
		_, err := Start(t.Context(), Config{Data: data, HTTP: freePort, TLSCert: chain, TLSKey: key})
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "--tls-key") {
			t.Errorf("with the key %s, Start = %v, want %q", key, err, cause)
		}
	}
	if _, err := os.Stat(data); err == nil {
		t.Error("the data folder was made")
	}
}

func startWithCertificate(t *testing.T, cfg Config) (s *Server, authority *certtest.Authority, folder string) {
	authority, folder = certtest.New(t), t.TempDir()
	cfg.TLSCert, cfg.TLSKey = authority.Issue(t, "first").Write(t, folder)
	return startAllPorts(t, cfg), authority, folder
}

func TestEveryPortHasTheCertificateAndFollowsItsFiles(t *testing.T) {
	t.Parallel()
	s, authority, folder := startWithCertificate(t, Config{})
	var held []link
	for name, open := range protocols {
		l, err := open(t, s, authority.Trust())
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		held = append(held, l)
	}

	authority.Issue(t, "second").Write(t, folder)
	for _, address := range []string{s.HTTPAddr(), s.GRPCAddr(), s.MQTTAddr()} {
		eventually(t, address+" has the new certificate", func() bool {
			conn, err := tls.Dial("tcp", address, authority.Trust())
			must(t, err)
			defer conn.Close()
			return conn.ConnectionState().PeerCertificates[0].Subject.CommonName == "second"
		})
	}
	for _, l := range held {
		if err := l.use(); err != nil {
			t.Errorf("a connection from before the change: %v", err)
		}
	}
}

func TestCertificateEndsPlaintextUnlessItIsAllowed(t *testing.T) {
	t.Parallel()
	var log logbook
	strict, _, _ := startWithCertificate(t, Config{Logger: log.logger()})
	lax, authority, _ := startWithCertificate(t, Config{AllowPlaintext: true})
	for name, want := range map[string]string{
		"HTTP":       `400 {"type":"about:blank","title":"Bad Request","status":400,"code":"unsupported","detail":"this broker has a certificate and takes no plaintext`,
		"WebSocket":  "400",
		"gRPC":       "Unavailable",
		"MQTT 5":     "(0x87): this broker has a certificate and takes no plaintext",
		"MQTT 3.1.1": "not authorized",
	} {
		if _, err := protocols[name](t, strict, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s in plaintext = %v, want %q", name, err, want)
		}
		for _, secure := range []*tls.Config{nil, authority.Trust()} {
			if _, err := protocols[name](t, lax, secure); err != nil {
				t.Errorf("%s with AllowPlaintext, over TLS %t: %v", name, secure != nil, err)
			}
		}
	}
	if said := log.take(); strings.Count(said, "takes no plaintext") != 3 {
		t.Errorf("logged %q, want one refusal for each port", said)
	}
}

// The addresses here are only judged, never bound.
func TestWarnings(t *testing.T) {
	const secret, outside = "long-enough-0123456789", "192.0.2.1:1"
	for name, c := range map[string]struct {
		cfg           Config
		address, want string
	}{
		"open":                  {Config{}, "127.0.0.1:1", ""},
		"open to all":           {Config{Insecure: true}, outside, "--insecure: anyone"},
		"keys on loopback":      {Config{RootSecret: secret, Insecure: true}, "[::1]:1", ""},
		"short secret":          {Config{RootSecret: "hunter2"}, "127.0.0.1:1", "short enough to guess"},
		"keys without TLS":      {Config{RootSecret: secret}, outside, "in the clear to 192.0.2.1:1: give --tls-cert"},
		"keys on every address": {Config{RootSecret: secret}, "[::]:1", "in the clear"},
		"keys with TLS":         {Config{RootSecret: secret, TLSCert: "c"}, outside, ""},
		"keys with either":      {Config{RootSecret: secret, TLSCert: "c", AllowPlaintext: true}, outside, "drop --allow-plaintext"},
	} {
		got := c.cfg.warnings("", "127.0.0.1:2", c.address)
		if len(got) != min(len(c.want), 1) || !strings.Contains(strings.Join(got, ""), c.want) {
			t.Errorf("%s: warned %q, want %q", name, got, c.want)
		}
	}
}

func TestCertificateIsReadAsWindowsWritesIt(t *testing.T) {
	t.Parallel()
	pair := certtest.New(t).Issue(t, "broker")
	for name, respell := range map[string]func(string) string{
		"joined files with marks": strings.NewReplacer("\n", "\r\n", "-----BEGIN", "\ufeff-----BEGIN").Replace,
		"UTF-16":                  func(text string) string { return "\xff\xfe" + strings.ReplaceAll(text, "", "\x00")[1:] },
	} {
		chain, key := certtest.Pair{Chain: []byte(respell(string(pair.Chain))), Key: []byte(respell(string(pair.Key)))}.Write(t, t.TempDir())
		c, err := loadCertificate(chain, key, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got, want := len(c.current.Load().Certificate), bytes.Count(pair.Chain, []byte("BEGIN")); got != want {
			t.Errorf("%s: the chain has %d certificates, want %d", name, got, want)
		}
	}
}
