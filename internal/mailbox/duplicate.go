package mailbox

import (
	"encoding/binary"
	"math/bits"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
)

// RequestMemory is how long a request id is remembered.
const RequestMemory = 24 * time.Hour

// A Fingerprint recognises a message when it is sent again.
type Fingerprint struct {
	ID  uint64 // a hash of the message id
	Sum uint64 // a hash of everything that a retry must repeat
}

// fingerprint ignores the order of properties, because some clients keep them
// in a map and may list them differently on a retry.
func fingerprint(m *Content) Fingerprint {
	sum := mix(xxhash.Sum64(m.Body), xxhash.Sum64String(m.Tag))
	var labels uint64
	for _, key := range m.Keys {
		labels += xxhash.Sum64String(key)
	}
	for _, p := range m.Properties {
		labels += mix(xxhash.Sum64String(p.Key), xxhash.Sum64String(p.Value))
	}
	if m.hasEnvelope() {
		sum = mix(sum, xxhash.Sum64(codec.Encode(m.codeEnvelope)))
	}
	return Fingerprint{ID: xxhash.Sum64String(m.ID), Sum: mix(sum, labels)}
}

func mix(a, b uint64) uint64 {
	const odd = 0x9E3779B97F4A7C15
	return bits.RotateLeft64((bits.RotateLeft64(a*odd, 29)^b)*odd, 32)
}

// recentIDs holds the fingerprints of the last messages: eight bytes of each ID
// and four of each Sum. It is a ring, in which the mailbox's nth message has slot
// n mod 32, and it outlasts the messages themselves.
type recentIDs []byte

const (
	recentCount = 32
	recentWidth = 12
)

func (r *recentIDs) set(n uint64, f Fingerprint) {
	at := int(n%recentCount) * recentWidth
	if at == len(*r) {
		*r = append(*r, make([]byte, recentWidth)...)
	}
	binary.LittleEndian.PutUint64((*r)[at:], f.ID)
	binary.LittleEndian.PutUint32((*r)[at+8:], uint32(f.Sum))
}

// Repeats returns the first result of a draft whose id is among the last 32,
// or nil if the id is new.
func (m *Mailbox) Repeats(d *Draft) (*Accepted, error) {
	if d.Unique {
		return nil, nil
	}
	for offset := m.End - uint64(len(m.recent)/recentWidth); offset < m.End; offset++ {
		slot := m.recent[(offset-m.Base)%recentCount*recentWidth:]
		if binary.LittleEndian.Uint64(slot) != d.Fingerprint.ID {
			continue
		}
		if binary.LittleEndian.Uint32(slot[8:]) != uint32(d.Fingerprint.Sum) {
			return nil, conflict("message id", d.Content.ID())
		}
		return &Accepted{Offset: offset, Duplicate: true}, nil
	}
	return nil, nil
}

// A Request is what is remembered of a send that had a request id.
type Request struct {
	ID     string
	At     Time
	Sum    uint64
	Result Accepted
}

// Code is the stored layout of a request.
func (r *Request) Code(c *codec.Coder) {
	codec.String(c, &r.ID)
	codec.Fixed(c, &r.At)
	codec.Fixed(c, &r.Sum)
	codec.String(c, &r.Result.ID)
	codec.Uint(c, &r.Result.Offset)
	codec.Uint(c, &r.Result.Skipped)
	codec.Slice(c, &r.Result.InFlight, codec.String)
}

// Repeats returns the first result of a draft that has r's request id, or nil
// if r is too old to count.
func (r *Request) Repeats(d *Draft, now Time) (*Accepted, error) {
	if r.At.Add(RequestMemory) < now {
		return nil, nil
	}
	if r.Sum != d.Fingerprint.Sum {
		return nil, conflict("request id", r.ID)
	}
	result := r.Result
	result.Duplicate = true
	return &result, nil
}

func conflict(what, id string) error {
	return fault.New(fault.IDConflict,
		"%s %q was already used in this mailbox with another body, properties, group, delay or kind of control; use a new id", what, id)
}
