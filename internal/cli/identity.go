package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"

	native "github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// An identity is how a command signs in, and whom it trusts. Credentials have no flags,
// which other users of the machine could read.
type identity struct {
	key, secret string // a token is the secret of access.TokenUser
	caFile      string
	trust       *tls.Config
}

// connect gets c ready to call its server.
func (c *client) connect() (err error) {
	if c.key, c.secret, err = readCredentials(); err != nil {
		return err
	}
	if c.trust, err = readAuthorities(c.caFile); err != nil {
		return err
	}
	c.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.trust.Clone()}
	return nil
}

func readCredentials() (key, secret string, err error) {
	key, keyErr := variable("CUBBY_KEY")
	secret, secretErr := variable("CUBBY_SECRET")
	token, tokenErr := variable("CUBBY_TOKEN")
	switch err := cmp.Or(keyErr, secretErr, tokenErr); {
	case err != nil:
		return "", "", err
	case token != "" && key+secret != "":
		return "", "", usagef("set either CUBBY_TOKEN, or CUBBY_KEY and CUBBY_SECRET, and not both")
	case token != "":
		return access.TokenUser, token, nil
	case (key == "") != (secret == ""):
		return "", "", usagef("set both CUBBY_KEY and CUBBY_SECRET, or neither")
	default:
		return key, secret, nil
	}
}

func readAuthorities(path string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path == "" {
		return config, nil
	}
	text, err := os.ReadFile(path)
	if err == nil {
		text, err = plaintext.DecodeLines(text)
	}
	if err != nil {
		return nil, usagef("--ca-file: %w", err)
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
		return nil, usagef("--ca-file: %s has no certificate in PEM form", path)
	}
	return config, nil
}

func (id *identity) sign(req *http.Request) {
	if id.key != "" {
		req.SetBasicAuth(id.key, id.secret)
	}
}

// nativeOptions has the Go client connect as c does.
func (c *client) nativeOptions() (options []native.Option) {
	if strings.HasPrefix(c.server, "https://") {
		options = append(options, native.WithTLS(c.trust))
	}
	switch c.key {
	case "":
		return options
	case access.TokenUser:
		return append(options, native.WithToken(func(context.Context) (string, error) { return c.secret, nil }))
	default:
		return append(options, native.WithKey(c.key, c.secret))
	}
}

// advise words a refusal of the caller in the terms of the command line.
func (id *identity) advise(problem *wire.Problem) error {
	switch {
	case problem.Code == fault.Forbidden:
		return fmt.Errorf("not allowed: %w", problem)
	case problem.Code != fault.Unauthenticated:
		return problem
	case id.key == "":
		problem.Detail = "this broker has access control; set CUBBY_KEY and CUBBY_SECRET, or CUBBY_TOKEN"
		return fmt.Errorf("not signed in: %w", problem)
	case id.key == access.TokenUser:
		return fmt.Errorf("not signed in: %w; check CUBBY_TOKEN", problem)
	default:
		return fmt.Errorf("not signed in: %w; check CUBBY_KEY and CUBBY_SECRET", problem)
	}
}
