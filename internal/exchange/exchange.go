// Package exchange is the rules of ordinary MQTT: sessions, their subscriptions and queues,
// retained messages and wills. It has no I/O, clock, lock or goroutine.
//
// An [Exchange] keeps all but the queues in memory, and mirrors every change in rows, from
// which the next one is restored. One shard runs it, and makes each call's rows durable
// together before it answers.
package exchange

import (
	"encoding/binary"
	"fmt"

	"github.com/google/btree"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// The limits.
const (
	MaxName          = 1024 // of a topic, a filter or a client id, in bytes
	MaxSessions      = 1_000_000
	MaxSubscriptions = 10_000 // of a session
	MaxQueued        = 100_000
	MaxQueuedBytes   = 256 << 20
	// MaxSpan is how far delivery may run ahead of a session's oldest unsettled message.
	MaxSpan = 4096

	// maxCopiedBytes is the most that one message may add to all queues together.
	maxCopiedBytes = 128 << 20
	// maxEffort is that at which a call stops, to let the shard do other things. Copying a byte
	// counts one, and looking at a retained message counts overhead.
	maxEffort = 16 << 20
	// maxHeldBytes bounds each of the kinds of thing that stay in memory.
	maxHeldBytes = 128 << 20
	// overhead is about the memory that any of them takes besides its text.
	overhead = 128
)

// The first byte of a row's key. Restoring depends on their order.
const (
	totalsRow       = 'a'
	sessionRow      = 'b' // session
	shareRow        = 'c' // share
	subscriptionRow = 'd' // session, filter
	inboundRow      = 'e' // session, packet id
	loanRow         = 'f' // session, offset
	retainedRow     = 'g' // topic
	willRow         = 'h' // number
	chunkRow        = 'z' // session or share, first offset
)

// Resident is the key below which all rows must be passed to [Exchange.Restore].
var Resident = []byte{chunkRow}

func rowKey(kind byte, numbers ...uint64) []byte {
	key := append(make([]byte, 0, 17), kind)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return key
}

// Rows is where an exchange writes.
type Rows interface {
	// Put keeps value, and deletes the row if that is nil.
	Put(key, value []byte)
	// Clear deletes the rows whose keys start with prefix.
	Clear(prefix []byte)
}

// Totals count the messages that left a queue undelivered, by cause.
type Totals struct {
	// Expired ones outlived their expiry interval, and Abandoned ones their session or share.
	Expired, Abandoned int64
	// Overflowed ones met a limit, and could not be refused: they had QoS 0, or were wills.
	Overflowed int64
	// Declined ones were refused by the client, or too large for it.
	Declined int64
}

func (t *Totals) code(c *codec.Coder) {
	for _, n := range []*int64{&t.Expired, &t.Abandoned, &t.Overflowed, &t.Declined} {
		codec.Int(c, n)
	}
}

// An Exchange is all of a broker's ordinary MQTT.
type Exchange struct {
	rows Rows
	now  mailbox.Time
	// serial is the latest number given to anything. They follow the clock.
	serial uint64

	sessions map[string]*session
	shares   map[string]*share
	routes   route
	retained *btree.BTreeG[Message]
	hosts    map[string]*host
	alarms   *btree.BTreeG[alarm]
	wills    map[uint64]*Will

	totals, savedTotals Totals
	// These are the memory that each kind takes.
	subscriptionBytes, retainedBytes, loanBytes, willBytes int

	// effort is that of the present call.
	effort int
	// changed has the queues whose heads the present call must write.
	changed []*queue
	// byID is used only while restoring.
	byID map[uint64]*session
}

// New returns an empty exchange.
func New(rows Rows, now mailbox.Time) *Exchange {
	return &Exchange{
		rows: rows, now: now,
		sessions: map[string]*session{}, shares: map[string]*share{}, hosts: map[string]*host{},
		wills: map[uint64]*Will{}, byID: map[uint64]*session{},
		retained: btree.NewG(16, func(a, b Message) bool { return a.Topic < b.Topic }),
		alarms:   btree.NewG(16, alarm.before),
	}
}

func (x *Exchange) nextSerial() uint64 {
	x.serial = max(x.serial+1, uint64(x.now))
	return x.serial
}

// begin starts a call, and returns what ends it.
func (x *Exchange) begin(now mailbox.Time) (end func()) {
	x.now, x.effort, x.byID = now, 0, nil
	return x.save
}

func (x *Exchange) touch(q *queue) {
	if !q.changed {
		q.changed, x.changed = true, append(x.changed, q)
	}
}

func (x *Exchange) save() {
	for _, q := range x.changed {
		if q.changed = false; q.owner != nil {
			x.seal(q)
			x.rows.Put(rowKey(q.owner.kind(), q.ID), codec.Encode(q.owner.code))
		}
	}
	clear(x.changed)
	if x.changed = x.changed[:0]; x.totals != x.savedTotals {
		x.savedTotals = x.totals
		x.rows.Put(rowKey(totalsRow), codec.Encode(x.totals.code))
	}
}

// Restore takes in one row, and keeps value. Rows come in the order of their keys.
func (x *Exchange) Restore(key, value []byte) error {
	c := codec.NewReader(value)
	var id uint64
	if key[0] != retainedRow && len(key) >= 9 {
		id = binary.BigEndian.Uint64(key[1:])
		x.serial = max(x.serial, id)
	}
	owner := x.byID[id]
	if owner == nil && key[0] >= subscriptionRow && key[0] <= loanRow {
		return fmt.Errorf("session %d is missing", id)
	}
	switch key[0] {
	case totalsRow:
		x.totals.code(c)
		x.savedTotals = x.totals
	case sessionRow:
		s := newSession(id)
		s.code(c)
		x.restoreSession(s)
	case shareRow:
		g := newShare(id)
		g.code(c)
		x.addShare(g)
	case subscriptionRow:
		var sub Subscription
		sub.code(c)
		x.addSubscription(owner, &sub)
	case inboundRow:
		var packet, serial uint64
		codec.Uint(c, &packet)
		codec.Uint(c, &serial)
		owner.inbound, x.serial = with(owner.inbound, uint16(packet), serial), max(x.serial, serial)
	case loanRow:
		var l loan
		l.code(c)
		x.addLoan(owner, l)
	case retainedRow:
		var m Message
		m.code(c)
		x.retainedBytes += m.size()
		x.retained.ReplaceOrInsert(m)
	case willRow:
		x.wills[id] = &Will{Number: id}
		x.wills[id].code(c)
		x.willBytes += x.wills[id].size()
	default:
		c.Fail()
	}
	return c.End()
}

// with adds to a map that may not have been made yet.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

// Figures describe an exchange.
type Figures struct {
	Sessions, Connected, Retained int
	Totals
}

// Figures returns them as they are now.
func (x *Exchange) Figures() Figures {
	f := Figures{Sessions: len(x.sessions), Retained: x.retained.Len(), Totals: x.totals}
	for _, h := range x.hosts {
		f.Connected += len(h.sessions)
	}
	return f
}
