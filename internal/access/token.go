package access

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
)

// maxTokenBytes fits the headers of every protocol.
const maxTokenBytes = 8 << 10

var (
	errExpired  = fault.New(fault.Unauthenticated, "the token has expired")
	errBadToken = fault.New(fault.Unauthenticated, "the token is not one of this broker's, or its key has been revoked or rotated")
	errOutgrown = fault.New(fault.Unauthenticated, "the token has grants that its key has lost")
)

// claims are a token's content. Tokens are not stored.
type claims struct {
	jwt.RegisteredClaims
	Grants Grants `json:"grants"`
	// Until is exp without the rounding to seconds.
	Until int64 `json:"until"`
}

var tokenParser = jwt.NewParser(jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithoutClaimsValidation())

// signingKey follows from the secret, so that a token ends when that does.
func (k *Keyring) signingKey(key *liveKey, secret string) []byte {
	if key == k.root {
		return k.rootTokenKey()
	}
	sum := sha256.Sum256([]byte("tokens of " + k.instance + " " + secret))
	return sum[:]
}

// Mint returns a token for part of a caller's grants, or with none, for all of them.
func (k *Keyring) Mint(c *Caller, grants Grants, expires time.Time) (string, error) {
	if c.token != nil {
		return "", fault.New(fault.Forbidden, "a token cannot mint another; use the key")
	}
	if grants == nil {
		grants = c.Grants()
	}
	if i := c.Grants().exceeding(grants); i >= 0 {
		var hint string
		if c.Grants().forAnyGroup().exceeding(grants[i:i+1]) < 0 {
			hint = `, which are for certain groups only; name those in its "groups"`
		}
		return "", fault.New(fault.Forbidden, "grant %d of the token goes beyond those of key %q%s", i+1, c.Key(), hint)
	}
	content := claims{jwt.RegisteredClaims{Subject: c.Key(), ExpiresAt: jwt.NewNumericDate(expires)}, grants, expires.UnixMilli()}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, content).SignedString(k.signingKey(c.key, c.secret))
	if len(token) > maxTokenBytes {
		return "", fault.New(fault.InvalidGrant, "the token would have %d bytes, and the limit is %d; give it fewer grants", len(token), maxTokenBytes)
	}
	return token, err
}

func (k *Keyring) redeem(token, from string) (*Caller, error) {
	var content claims
	if len(token) > maxTokenBytes {
		return nil, errBadToken
	}
	if _, _, err := tokenParser.ParseUnverified(token, &content); err != nil || len(content.Grants) == 0 {
		return nil, errBadToken
	}
	key := k.find(content.Subject)
	if key == nil {
		return nil, errBadToken
	}
	for _, secret := range key.state.Load().secrets() {
		_, err := tokenParser.Parse(token, func(*jwt.Token) (any, error) { return k.signingKey(key, secret), nil })
		if errors.Is(err, jwt.ErrTokenSignatureInvalid) {
			continue
		} else if err != nil {
			break
		}
		sum := sha256.Sum256(codec.Encode(content.Grants.code))
		c := &Caller{
			key: key, secret: secret, token: content.Grants, expires: time.UnixMilli(content.Until),
			owner: key.id + tokenMark + hex.EncodeToString(sum[:8]) + keyMark, from: from,
		}
		return c, c.Err()
	}
	return nil, errBadToken
}
