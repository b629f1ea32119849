package cli

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	native "github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

const (
	defaultHTTP   = "127.0.0.1:8080"
	defaultGRPC   = "127.0.0.1:8081"
	defaultServer = "http://" + defaultHTTP

	// callTimeout bounds every request but an event stream and a backup.
	callTimeout = time.Minute
)

// A client is what a command needs to call a broker and to report.
type client struct {
	server string // base URL
	identity
	transport http.RoundTripper // nil for the default
	printer
}

// clientCommand completes cmd with what all client commands share: --server,
// credentials, --json, and the checking and completion of the arguments in its usage line.
func clientCommand(cmd *cobra.Command, run func(ctx context.Context, c *client, args []string) error) *cobra.Command {
	c := &client{}
	parsedFlag(cmd, &c.server, "server", defaultServer, parseServer, "`URL` of the broker's HTTP API")
	bindVariable(cmd.Flags().Lookup("server"))
	parsedFlag(cmd, &c.caFile, "ca-file", "", anyText, "PEM `file` of the authorities to trust for https, in place of the system's")
	bindVariable(cmd.Flags().Lookup("ca-file"))
	c.attach(cmd)
	cmd.Args = arguments
	cmd.ValidArgsFunction = completeArgument
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := c.connect(); err != nil {
			return err
		}
		return run(cmd.Context(), c, trimmed(cmd, args))
	}
	return cmd
}

// An unreachableError means that no whole answer came, so a change that was
// asked for may or may not have been made.
type unreachableError struct {
	server string
	cause  error
	grpc   bool // server is the gRPC port
}

func (e *unreachableError) Error() string {
	advice := "--server is its HTTP address"
	if e.grpc {
		advice = "--grpc is its gRPC address"
	}
	if errors.As(e.cause, new(*tls.CertificateVerificationError)) {
		return fmt.Sprintf("the certificate of %s is not trusted (%v): --ca-file names the authority that signed it", e.server, e.cause)
	}
	return fmt.Sprintf("no answer from %s (%v): check that the broker runs and that %s", e.server, e.cause, advice)
}

// neverConnected reports that the request certainly did not reach the broker.
func (e *unreachableError) neverConnected() bool {
	failure, ok := errors.AsType[*net.OpError](e.cause)
	return ok && failure.Op == "dial" || errors.As(e.cause, new(*tls.CertificateVerificationError))
}

func (c *client) unreachable(ctx context.Context, cause error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	if wrapper, ok := errors.AsType[*url.Error](cause); ok {
		cause = wrapper.Err
	}
	return &unreachableError{server: c.server, cause: cause}
}

// codeOf returns the cause of a refusal, or "" for any other error.
func codeOf(err error) fault.Code {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem.Code
	}
	if refusal, ok := errors.AsType[*native.Error](err); ok {
		return fault.Code(refusal.Code)
	}
	return ""
}

// open makes a request and returns a successful response, whose body the caller
// closes. A refusal is a [*wire.Problem].
func (c *client) open(ctx context.Context, method, path string, request any) (*http.Response, error) {
	var body bytes.Buffer
	if request != nil {
		if err := newEncoder(&body).Encode(request); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.server+path, &body)
	if err != nil {
		return nil, err
	}
	if request != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	c.sign(req)
	// A redirect could turn a delete on another resource.
	web := http.Client{Transport: c.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := web.Do(req)
	if err != nil {
		return nil, c.unreachable(ctx, err)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer resp.Body.Close()
	var problem wire.Problem
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&problem) != nil || problem.Code == "" || problem.Detail == "" {
		return nil, c.unreachable(ctx, fmt.Errorf("something else answered %s", resp.Status))
	}
	return nil, c.advise(&problem)
}

// newEncoder leaves <, > and & as they are, so raw JSON never grows on its way.
func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// exchange makes a request and decodes its reply, unless reply is nil.
func (c *client) exchange(ctx context.Context, method, path string, request, reply any) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := c.open(ctx, method, path, request)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if reply != nil {
		if err := json.NewDecoder(resp.Body).Decode(reply); err != nil {
			return 0, c.unreachable(ctx, fmt.Errorf("reading the reply: %w", err))
		}
	}
	return resp.StatusCode, nil
}

func (c *client) get(ctx context.Context, path string, reply any) error {
	_, err := c.exchange(ctx, http.MethodGet, path, nil, reply)
	return err
}

func (c *client) post(ctx context.Context, path string, request, reply any) error {
	_, err := c.exchange(ctx, http.MethodPost, path, request, reply)
	return err
}

func (c *client) put(ctx context.Context, path string, request, reply any) error {
	_, err := c.exchange(ctx, http.MethodPut, path, request, reply)
	return err
}

func (c *client) delete(ctx context.Context, path string) error {
	_, err := c.exchange(ctx, http.MethodDelete, path, nil, nil)
	return err
}
