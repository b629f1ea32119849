package rocketmq

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/hex"
	"strings"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/grpcgate"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// signIn checks the signature, which covers the date header alone. The date itself proves
// nothing: most clients put their local time in it. A session token is one of Cubby's tokens.
func (s *Service) signIn(ctx context.Context) (*access.Caller, error) {
	if s.broker.IsOpen() {
		return s.broker.SignIn(access.Credentials{})
	}
	given := access.Credentials{Secret: grpcgate.Header(ctx, "x-mq-session-token"), From: grpcgate.From(ctx)}
	fields, isSigned := strings.CutPrefix(grpcgate.Header(ctx, "authorization"), "MQv2-HMAC-SHA1 ")
	if given.Secret != "" || !isSigned {
		return s.broker.SignIn(given)
	}
	var signature []byte
	for field := range strings.SplitSeq(fields, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
		case "Credential":
			given.Key, _, _ = strings.Cut(value, "/") // the Go client adds a region and a service
		case "Signature":
			signature, _ = hex.DecodeString(value) // a part of one matches nothing
		}
	}
	given.Proves = func(secret string) bool {
		mac := hmac.New(sha1.New, []byte(secret))
		mac.Write([]byte(grpcgate.Header(ctx, "x-mq-date-time")))
		return hmac.Equal(mac.Sum(nil), signature)
	}
	return s.broker.SignIn(given)
}

// turnAway answers any call: each reply of the protocol has its status as field 1.
func (s *Service) turnAway(cause error) (any, error) {
	return &pb.HeartbeatResponse{Status: s.status(cause)}, nil
}
