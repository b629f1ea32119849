package access

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
)

// MaxKeys is how many keys a store may have, besides root.
const MaxKeys = 10_000

// A Row is one stored part of a keyring. A nil Value deletes it.
type Row struct {
	ID    string
	Value []byte
}

// vaultID sorts before the id of every key.
const vaultID = ""

// A Keyring is a store's keys. Its edits only plan: each returns rows, which take effect
// when they have been stored and passed to [Keyring.Apply]. Its owner makes one at a time.
type Keyring struct {
	instance                  string
	rootSecret, oldRootSecret string
	root                      *liveKey // nil without a root secret
	rootTokenKey              func() cipherKey

	// locked is set while the store has keys that this node cannot open.
	locked atomic.Pointer[fault.Error]

	mu      sync.RWMutex
	rows    map[string][]byte
	keys    map[string]*liveKey
	dataKey cipherKey
	// underOld says that it was the old root secret that opened the vault.
	underOld bool
}

// NewKeyring returns an empty keyring. With no root secret the broker is open.
func NewKeyring(instance, rootSecret, oldRootSecret string) *Keyring {
	k := &Keyring{instance: instance, rootSecret: rootSecret, oldRootSecret: oldRootSecret, rows: map[string][]byte{}, keys: map[string]*liveKey{}}
	if rootSecret != "" {
		k.root = newLiveKey(Root)
		k.root.become(&keyState{record: record{Key: Key{ID: Root, Grants: unlimited}}, secret: rootSecret})
		k.rootTokenKey = sync.OnceValue(func() cipherKey { return stretch(rootSecret, []byte("tokens of "+instance), stretchRounds) })
	}
	return k
}

// IsOpen reports whether the broker asks nobody for a key.
func (k *Keyring) IsOpen() bool { return k.root == nil }

// Err returns why nobody can be served, or nil.
func (k *Keyring) Err() error { return k.locked.Load().Err() }

var errAnonymous = fault.New(fault.Unauthenticated, "this broker has access control; give a key and its secret, or a token")

// Caller returns whom a context is for. With no caller in it, only an open broker serves it.
func (k *Keyring) Caller(ctx context.Context) (*Caller, error) {
	if err := k.Err(); err != nil || k.IsOpen() {
		return Anyone, err
	}
	c, _ := ctx.Value(contextKey{}).(*Caller)
	if c == nil {
		return nil, errAnonymous
	}
	return c, c.Err()
}

// Diff returns the edits that lead to the stored rows.
func (k *Keyring) Diff(stored []Row) (edits []Row) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	gone := maps.Clone(k.rows)
	for _, row := range stored {
		if delete(gone, row.ID); !bytes.Equal(k.rows[row.ID], row.Value) {
			edits = append(edits, row)
		}
	}
	for id := range gone {
		edits = append(edits, Row{ID: id})
	}
	return edits
}

// Apply takes in rows that have been stored. If they cannot be read, the keyring lets nobody in.
func (k *Keyring) Apply(edits []Row) {
	k.mu.Lock()
	defer k.mu.Unlock()
	ids := make([]string, len(edits))
	for i, row := range edits {
		if ids[i], k.rows[row.ID] = row.ID, row.Value; row.Value == nil {
			delete(k.rows, row.ID)
		}
	}
	var failure error
	if slices.Contains(ids, vaultID) || k.Err() != nil {
		failure, ids = k.openVault(), append(ids, slices.Collect(maps.Keys(k.rows))...)
	}
	for _, id := range ids {
		if id != vaultID {
			failure = cmp.Or(failure, k.load(id))
		}
	}
	k.locked.Store(fault.Flatten(failure))
}

func (k *Keyring) openVault() error {
	known, row := k.dataKey, k.rows[vaultID]
	if k.dataKey, k.underOld = nil, false; row == nil {
		return nil
	}
	var v vault
	var ok bool
	switch {
	case k.IsOpen():
		return fault.New(fault.Unavailable, "the store holds keys, so it is not served without them: set CUBBY_ROOT_SECRET")
	case codec.Decode(row, v.code) != nil:
		return fault.New(fault.Unavailable, "the stored data key is damaged")
	case v.holds(known):
		k.dataKey = known
		return nil
	}
	if k.dataKey, ok = v.unwrap(k.rootSecret); !ok {
		k.dataKey, k.underOld = v.unwrap(k.oldRootSecret)
	}
	if !ok && !k.underOld {
		return fault.New(fault.Unavailable, "CUBBY_ROOT_SECRET does not open the store's keys; to change it, give the one before as CUBBY_OLD_ROOT_SECRET")
	}
	return nil
}

// load revokes a key that is gone or cannot be read.
func (k *Keyring) load(id string) error {
	state, ok := k.unseal(k.rows[id])
	if !ok {
		if live := k.keys[id]; live != nil {
			live.become(&keyState{})
			delete(k.keys, id)
		}
		if k.rows[id] != nil {
			return fault.New(fault.Unavailable, "the stored key %q is damaged", id)
		}
		return nil
	}
	if k.keys[id] == nil {
		k.keys[id] = newLiveKey(id)
	}
	k.keys[id].become(state)
	return nil
}

func (k *Keyring) unseal(row []byte) (*keyState, bool) {
	state := &keyState{}
	if k.dataKey == nil || codec.Decode(row, state.code) != nil {
		return nil, false
	}
	secret, ok := k.dataKey.open(state.sealed, state.ID)
	oldSecret, _ := k.dataKey.open(state.oldSealed, state.ID) // there is none before a rotation
	state.secret, state.oldSecret = string(secret), string(oldSecret)
	return state, ok
}

func (k *Keyring) find(id string) *liveKey {
	if id == Root {
		return k.root
	}
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.keys[id]
}

// Keys returns the stored keys, by id.
func (k *Keyring) Keys() map[string]Key {
	k.mu.RLock()
	defer k.mu.RUnlock()
	keys := make(map[string]Key, len(k.keys))
	for id, live := range k.keys {
		keys[id] = live.state.Load().Key
	}
	return keys
}

func (k *Keyring) record(id string) (record, error) {
	switch live := k.find(id); {
	case id == Root:
		return record{}, fault.New(fault.InvalidGrant, "key %q is not stored: it may do everything, and its secret is CUBBY_ROOT_SECRET", Root)
	case live == nil:
		return record{}, fault.New(fault.KeyNotFound, "there is no key %.140q", id)
	default:
		return live.state.Load().record, nil
	}
}

// Key returns a stored key.
func (k *Keyring) Key(id string) (Key, error) {
	r, err := k.record(id)
	return r.Key, err
}

// Create plans a new key, and returns its secret.
func (k *Keyring) Create(key Key) (edits []Row, secret string, err error) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	dataKey := k.dataKey
	switch {
	case k.keys[key.ID] != nil:
		return nil, "", fault.New(fault.KeyExists, "key %q exists already; edit it, rotate it, or use another id", key.ID)
	case len(k.keys) >= MaxKeys:
		return nil, "", fault.New(fault.TooManyKeys, "the broker already has %d keys; revoke some, or give out tokens instead", MaxKeys)
	case dataKey == nil:
		dataKey = randomBytes(keyBytes)
		edits = append(edits, wrap(dataKey, k.rootSecret))
	}
	secret, key.CreatedAt = newSecret(), time.Now().UTC()
	r := record{Key: key, sealed: dataKey.seal([]byte(secret), key.ID)}
	return append(edits, r.row()), secret, nil
}

// newSecret has a prefix so that a scanner can spot one that has leaked.
func newSecret() string { return "cubby_" + rand.Text() }

// Edit plans a change to a key's settings.
func (k *Keyring) Edit(id string, change func(*Key) error) ([]Row, error) {
	r, err := k.record(id)
	if err == nil {
		err = change(&r.Key)
	}
	return []Row{r.row()}, err
}

// Rotate plans a new secret for a key. The one that it has, and its tokens, work for overlap.
func (k *Keyring) Rotate(id string, overlap time.Duration) (edits []Row, secret string, err error) {
	r, err := k.record(id)
	if err != nil {
		return nil, "", err
	}
	k.mu.RLock()
	defer k.mu.RUnlock()
	secret, r.RotatedAt = newSecret(), time.Now().UTC()
	r.oldSealed, r.sealed = r.sealed, k.dataKey.seal([]byte(secret), id)
	if r.OldSecretUntil = r.RotatedAt.Add(overlap); overlap == 0 { // however far behind a node's clock is
		r.oldSealed, r.OldSecretUntil = nil, time.Time{}
	}
	return []Row{r.row()}, secret, nil
}

// Revoke plans the end of a key. The data key goes with the last.
func (k *Keyring) Revoke(id string) ([]Row, error) {
	_, err := k.record(id)
	k.mu.RLock()
	defer k.mu.RUnlock()
	if len(k.keys) == 1 {
		return []Row{{ID: id}, {ID: vaultID}}, err
	}
	return []Row{{ID: id}}, err
}

// Rewrap plans putting the data key under the root secret, if it is under the old one.
func (k *Keyring) Rewrap() []Row {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if !k.underOld {
		return nil
	}
	return []Row{wrap(k.dataKey, k.rootSecret)}
}
