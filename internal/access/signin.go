package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// Credentials are what a caller presents: a key with its secret or a proof of that, or a token.
type Credentials struct {
	// A Key of "" or [TokenUser] says that Secret is a token.
	Key, Secret string
	// Proves, if set, stands in for Secret. It reports whether the caller has the one given.
	Proves func(secret string) bool
	// From is the caller's network address, for the audit log.
	From string
}

// FromHeader returns the credentials in the value of an Authorization header: Basic or Bearer.
// Any other has none.
func FromHeader(value string) (c Credentials) {
	switch scheme, rest, _ := strings.Cut(value, " "); strings.ToLower(scheme) {
	case "bearer":
		c.Secret = strings.TrimSpace(rest)
	case "basic":
		if pair, err := base64.StdEncoding.DecodeString(strings.TrimSpace(rest)); err == nil {
			c.Key, c.Secret, _ = strings.Cut(string(pair), ":")
		}
	}
	return c
}

// errWrong does not tell which keys exist.
var errWrong = fault.New(fault.Unauthenticated, "the key is unknown or revoked, or its secret is wrong")

// SignIn returns the caller that credentials prove. An open broker ignores them.
// No key, secret or token has spaces around it, so those that a file or a paste left are dropped.
func (k *Keyring) SignIn(given Credentials) (*Caller, error) {
	given.Key, given.Secret = plaintext.Trim(given.Key), plaintext.Trim(given.Secret)
	switch err := k.Err(); {
	case err != nil || k.IsOpen():
		return Anyone, err
	case given.Key == "" && given.Secret == "":
		return nil, errAnonymous
	case given.Key == "" || given.Key == TokenUser:
		return k.redeem(given.Secret, given.From)
	}
	proves := given.Proves
	if proves == nil {
		sum := sha256.Sum256([]byte(given.Secret)) // hashed, so that not even its length shows
		proves = func(secret string) bool { own := sha256.Sum256([]byte(secret)); return hmac.Equal(sum[:], own[:]) }
	}
	key := k.find(given.Key)
	if key == nil {
		proves("") // takes as long as for a key that exists
		return nil, errWrong
	}
	for _, secret := range key.state.Load().secrets() {
		if proves(secret) {
			c := &Caller{key: key, secret: secret, from: given.From}
			if key != k.root {
				c.owner = key.id + keyMark
			}
			return c, nil
		}
	}
	return nil, errWrong
}
