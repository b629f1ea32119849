package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cubbymq/cubby/internal/plaintext"
)

const (
	// reloadInterval is the time between two readings of a certificate's files. Reading
	// them, unlike watching them, follows renames and links and works on any file system.
	reloadInterval = time.Second
	maxPEMBytes    = 1 << 20
)

// A certificate is the one that the user has given, as it last was whole in its files.
type certificate struct {
	chainFile, keyFile string
	log                *slog.Logger
	current            atomic.Pointer[tls.Certificate]
	// judged is the last reading that was loaded or refused.
	judged reading
}

// A reading is what the two files held at one time.
type reading struct{ chain, key, failure string }

func loadCertificate(chainFile, keyFile string, log *slog.Logger) (*certificate, error) {
	c := &certificate{chainFile: chainFile, keyFile: keyFile, log: log}
	if err := c.load(c.read()); err != nil {
		return nil, fmt.Errorf("--tls-cert %q and --tls-key %q: %w", chainFile, keyFile, err)
	}
	return c, nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return c.current.Load(), nil
}

// follow loads the files whenever they have changed and then stayed the same for an interval,
// which lets a writer finish both.
func (c *certificate) follow(ctx context.Context) {
	for last := c.judged; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(reloadInterval):
		}
		now := c.read()
		if now == last && now != c.judged {
			if err := c.load(now); err != nil {
				c.log.Error("kept the TLS certificate, since its files have changed and cannot be used", "cert", c.chainFile, "key", c.keyFile, "error", err)
			}
		}
		last = now
	}
}

func (c *certificate) read() reading {
	chain, chainErr := readPEM(c.chainFile)
	key, keyErr := readPEM(c.keyFile)
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return reading{failure: err.Error()}
	}
	return reading{chain: chain, key: key}
}

func readPEM(name string) (string, error) {
	// A pipe could not be read a second time, and the try could block for ever.
	if info, err := os.Stat(name); err == nil && (!info.Mode().IsRegular() || info.Size() > maxPEMBytes) {
		return "", fmt.Errorf("%s is not an ordinary file of at most 1 MiB", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxPEMBytes))
	if err != nil {
		return "", err
	}
	text, err := plaintext.DecodeLines(data)
	if err != nil {
		return "", fmt.Errorf("%s is not a PEM file: %w", name, err)
	}
	return string(text), nil
}

func (c *certificate) load(r reading) error {
	if c.judged = r; r.failure != "" {
		return errors.New(r.failure)
	}
	pair, err := tls.X509KeyPair([]byte(r.chain), []byte(r.key))
	if err = cmp.Or(err, checkWhole(r.chain)); err != nil {
		return err
	}
	leaf, err := x509.ParseCertificate(pair.Certificate[0])
	if err != nil {
		return err
	}
	c.current.Store(&pair)
	level, what := slog.LevelInfo, "loaded the TLS certificate"
	if now := time.Now(); now.After(leaf.NotAfter) || now.Before(leaf.NotBefore) {
		level, what = slog.LevelWarn, "loaded a TLS certificate that is not valid now"
	}
	c.log.Log(context.Background(), level, what, "subject", leaf.Subject.String(), "names", strings.Join(leaf.DNSNames, ","), "expires", leaf.NotAfter)
	return nil
}

// checkWhole refuses a chain that breaks off after its first certificate, which crypto/tls
// would serve without the rest.
func checkWhole(chain string) error {
	rest, blocks := []byte(chain), 0
	for block, after := pem.Decode(rest); block != nil; block, after = pem.Decode(rest) {
		rest, blocks = after, blocks+1
	}
	if blocks != strings.Count(chain, "-----BEGIN") || bytes.HasPrefix(bytes.TrimSpace(rest), []byte("-")) {
		return errors.New("a certificate of the chain is cut short or damaged")
	}
	return nil
}

// selfSigned makes a certificate that lives in memory only. It encrypts but
// proves nothing, which is all that the stock clients ask for by default.
func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("make a TLS key: %w", err)
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "cubby"},
		NotBefore:   now.AddDate(0, 0, -1), // for clients whose clocks are behind
		NotAfter:    now.AddDate(10, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("make a TLS certificate: %w", err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}
