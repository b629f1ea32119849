package client

import (
	"context"
	"encoding/base64"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/cubbymq/cubby/internal/fault"
)

// fetchPatience bounds each call for a token.
const fetchPatience = 30 * time.Second

// WithKey signs in with a key and its secret. The secret can be read on the network
// unless the client also has [WithTLS].
func WithKey(id, secret string) Option {
	return option(func(o *options) { o.identity = &identity{header: basic(id, secret)} })
}

// WithToken signs in with the tokens that fetch returns. It is called, one call at a
// time, when the client first needs a token and whenever the broker stops taking the
// last one. Sends, consumers and readers carry on with the new token; give it the same
// grants, or consumers lose their leases. If that is refused too, they fail with
// [CodeUnauthenticated].
//
// An error from fetch counts as a broker that is out of reach, so it is called again.
// To end the calls that wait for it instead, return an [*Error] with CodeUnauthenticated.
func WithToken(fetch func(ctx context.Context) (string, error)) Option {
	return option(func(o *options) { o.identity = &identity{fetch: fetch, turn: make(chan struct{}, 1)} })
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// An identity puts a key or a token on every call.
type identity struct {
	fetch func(context.Context) (string, error) // nil for a key
	turn  chan struct{}                         // a lock on header, for tokens
	// header is "" while there is no token that may still work.
	header string
}

func (id *identity) dialOptions() []grpc.DialOption {
	if id == nil {
		return nil
	}
	return []grpc.DialOption{grpc.WithUnaryInterceptor(id.call), grpc.WithStreamInterceptor(id.stream)}
}

// A pass is what one call presented.
type pass struct {
	*identity
	presented string
	fresh     bool // fetched for this call
}

func (id *identity) present(ctx context.Context) (context.Context, pass, error) {
	p := pass{identity: id}
	if id.fetch != nil {
		select {
		case id.turn <- struct{}{}:
			defer func() { <-id.turn }()
		case <-ctx.Done():
			return nil, p, noToken(ended(ctx))
		}
		if p.fresh = id.header == ""; p.fresh {
			fetching, cancel := context.WithTimeout(ctx, fetchPatience)
			defer cancel()
			token, err := id.fetch(fetching)
			if err != nil {
				return nil, p, noToken(err)
			}
			id.header = basic("token", token)
		}
	}
	p.presented = id.header
	return metadata.AppendToOutgoingContext(ctx, "authorization", p.presented), p, nil
}

func noToken(cause error) *Error {
	e := gaveUp(fault.Unavailable, "there is no token", cause, nil)
	if final, ok := errors.AsType[*Error](cause); ok && final.Code == CodeUnauthenticated {
		e.Code, e.Message = final.Code, final.Message
	}
	e.turnedAway = true
	return e
}

// judge turns the refusal of a token that may only have grown old into an error that has
// the call tried again, with the next token.
func (p pass) judge(ctx context.Context, err error) error {
	if err == nil || p.fetch == nil {
		return err
	}
	refusal := asError(err)
	if refusal.Code != CodeUnauthenticated {
		return err
	}
	select {
	case p.turn <- struct{}{}:
		if p.header == p.presented {
			p.header = ""
		}
		<-p.turn
	case <-ctx.Done():
	}
	if p.fresh && refusal.turnedAway {
		return refusal
	}
	return &Error{Code: CodeUnavailable, Message: refusal.Message, turnedAway: refusal.turnedAway}
}

func (id *identity) call(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	signed, p, err := id.present(ctx)
	if err != nil {
		return err
	}
	return p.judge(ctx, invoke(signed, method, req, reply, conn, opts...))
}

func (id *identity) stream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	signed, p, err := id.present(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := open(signed, desc, conn, method, opts...)
	if err != nil {
		return nil, err
	}
	return &judgedStream{stream, func(err error) error { return p.judge(ctx, err) }}, nil
}

type judgedStream struct {
	grpc.ClientStream
	judge func(error) error
}

func (s *judgedStream) RecvMsg(m any) error { return s.judge(s.ClientStream.RecvMsg(m)) }
