package access

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"

	"github.com/cubbymq/cubby/internal/codec"
)

const (
	// stretchRounds makes guessing a root secret from a backup or a token slow.
	stretchRounds = 600_000
	// maxRounds keeps a damaged row from stalling a start.
	maxRounds = 100 * stretchRounds
	keyBytes  = 32
)

// A vault is the data key, as it is stored. There is one while the store has keys, whose
// secrets the data key seals. They cannot be hashed, since RocketMQ's signature needs them.
type vault struct {
	salt    []byte
	rounds  int
	wrapped []byte
	// proof opens with the data key, which lets a node that has it follow a new root secret.
	proof []byte
}

func (v *vault) code(c *codec.Coder) {
	codec.Bytes(c, &v.salt)
	if codec.Int(c, &v.rounds); v.rounds < 1 || v.rounds > maxRounds {
		c.Fail()
	}
	codec.Bytes(c, &v.wrapped)
	codec.Bytes(c, &v.proof)
}

func wrap(dataKey cipherKey, rootSecret string) Row {
	v := vault{salt: randomBytes(16), rounds: stretchRounds, proof: dataKey.seal(nil, "proof")}
	v.wrapped = stretch(rootSecret, v.salt, v.rounds).seal(dataKey, "data key")
	return Row{vaultID, codec.Encode(v.code)}
}

func (v *vault) unwrap(rootSecret string) (cipherKey, bool) {
	if rootSecret == "" {
		return nil, false
	}
	return stretch(rootSecret, v.salt, v.rounds).open(v.wrapped, "data key")
}

func (v *vault) holds(dataKey cipherKey) (ok bool) {
	if dataKey != nil {
		_, ok = dataKey.open(v.proof, "proof")
	}
	return ok
}

func stretch(secret string, salt []byte, rounds int) cipherKey {
	return must(pbkdf2.Key(sha256.New, secret, salt, rounds, keyBytes))
}

// A cipherKey is a key for AES-256-GCM. What it seals opens only under the same label.
type cipherKey []byte

func (k cipherKey) aead() cipher.AEAD {
	return must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(k))))
}

func (k cipherKey) seal(plain []byte, label string) []byte {
	return k.aead().Seal(nil, nil, plain, []byte(label))
}

func (k cipherKey) open(sealed []byte, label string) ([]byte, bool) {
	plain, err := k.aead().Open(nil, nil, sealed, []byte(label))
	return plain, err == nil
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // it never fails
	return b
}

// must is for calls that fail only on a size that is a constant here.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
