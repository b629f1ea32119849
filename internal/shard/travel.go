package shard

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
)

// travellers starts, by name, each command that may come from another node. The
// others are for a node's own shards.
var travellers = map[string]func(Port, func(any) error) (Errand, error){}

func travels[C Command[R], R any](C) {
	travellers[NameOf(*new(C))] = func(port Port, decode func(any) error) (Errand, error) {
		var command C
		if err := decode(&command); err != nil {
			return nil, err
		}
		return Start(port, command), nil
	}
}

func init() {
	travels(AwaitSweep{})
	travels(CheckFence{})
	travels(Cursors{})
	travels(Delete{})
	travels(Describe{})
	travels(EndHold{})
	travels(Exhume{})
	travels(Holds{})
	travels(Leave{})
	travels(Letters{})
	travels(Mailboxes{})
	travels(Read{})
	travels(Redeliver{})
	travels(Release{})
	travels(Reoffer{})
	travels(Report{})
	travels(Rewind{})
	travels(Save{})
	travels(Send{})
	travels(SessionConnect{})
	travels(SessionDisconnect{})
	travels(SessionFigures{})
	travels(SessionSubmit{})
	travels(SessionTrade{})
	travels(SessionWatch{})
	travels(Settle{})
	travels(Statuses{})
	travels(Subscribe{})
	travels(Supersedes{})
	travels(Undeliver{})
	travels(Withdraw{})
}

// NameOf returns the name under which a command travels.
func NameOf(command any) string { return reflect.TypeOf(command).Name() }

// OnlyReads reports whether a command is safe to repeat when its answer is lost.
func OnlyReads(command any) bool {
	switch command.(type) {
	case CheckFence, Cursors, Holds, Letters, Mailboxes, Read, Report, Save, Statuses, Supersedes:
		return true
	default:
		return false
	}
}

// Arrive is [Start] for a command from another node, whose fields decode fills in.
func Arrive(s *Shard, name string, decode func(any) error) (Errand, error) {
	start := travellers[name]
	if start == nil {
		return nil, fmt.Errorf("this node's release has no command %q", name)
	}
	return start(s, decode)
}

// What travels once for each message has a layout of its own, to spare it reflection.

func (a *Addressed) code(c *codec.Coder) {
	codec.String(c, &a.Mailbox)
	codec.Uint(c, &a.Number)
	codec.Bytes(c, &a.Content)
	codec.Uint(c, &a.Kind)
	codec.Uint(c, &a.Audience)
	codec.Uint(c, &a.Through)
	codec.Fixed(c, &a.Fingerprint.ID)
	codec.Fixed(c, &a.Fingerprint.Sum)
	codec.String(c, &a.RequestID)
	codec.Flags(c, &a.Exempt, &a.Unique, &a.Tentative)
	codec.Int(c, &a.HoldUntil)
	codec.Optional(c, &a.If, func(c *codec.Coder, conditions *Conditions) { conditions.code(c) })
}

// MarshalBinary returns a as it travels.
func (a *Addressed) MarshalBinary() ([]byte, error) {
	c := codec.NewWriter(make([]byte, 0, len(a.Mailbox)+len(a.Content)+len(a.RequestID)+48))
	a.code(c)
	return c.Buffer(), nil
}

// UnmarshalBinary undoes MarshalBinary.
func (a *Addressed) UnmarshalBinary(data []byte) error {
	return codec.Decode(bytes.Clone(data), a.code)
}

func (s *Sent) code(c *codec.Coder) {
	codec.String(c, &s.ID)
	codec.Uint(c, &s.Offset)
	codec.Bool(c, &s.Duplicate)
	codec.Uint(c, &s.Skipped)
	codec.Slice(c, &s.InFlight, codec.String)
	refusal := fault.Flatten(s.Err)
	codec.Optional(c, &refusal, func(c *codec.Coder, e *fault.Error) {
		codec.String(c, &e.Code)
		codec.String(c, &e.Message)
	})
	if c.Reading() {
		s.Err = refusal.Err()
	}
}

// MarshalBinary returns s as it travels.
func (s *Sent) MarshalBinary() ([]byte, error) { return codec.Encode(s.code), nil }

// UnmarshalBinary undoes MarshalBinary.
func (s *Sent) UnmarshalBinary(data []byte) error { return codec.Decode(data, s.code) }
