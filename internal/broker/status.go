package broker

import (
	"context"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// A Status is what has become of a message for one group.
type Status string

// The statuses.
const (
	StatusQueued     Status = "queued" // also while it awaits a retry
	StatusInFlight   Status = "in_flight"
	StatusAcked      Status = "acked"
	StatusSuperseded Status = "superseded"
	StatusSkipped    Status = "skipped" // by an operator or a start option
	StatusWithdrawn  Status = "withdrawn"
	StatusExpired    Status = "expired"
	StatusFiltered   Status = "filtered"
	StatusDead       Status = "dead"
)

var statuses = [...]Status{
	mailbox.IsQueued: StatusQueued, mailbox.IsInFlight: StatusInFlight, mailbox.IsAcked: StatusAcked, mailbox.IsSuperseded: StatusSuperseded,
	mailbox.IsSkipped: StatusSkipped, mailbox.IsFiltered: StatusFiltered, mailbox.IsDead: StatusDead,
	mailbox.IsWithdrawn: StatusWithdrawn, mailbox.IsExpired: StatusExpired,
}

// Statuses returns, for each of the consecutive messages that [Broker.Read] has returned, its
// status by group. That has the mailbox's groups that the message is for and the caller may see.
// On an unordered topic it has none.
func (b *Broker) Statuses(ctx context.Context, topic, name string, messages []Message) ([]map[string]Status, error) {
	if err := b.need(ctx, access.Read, topic, name, ""); err != nil || len(messages) == 0 {
		return nil, err
	}
	t, err := b.findMailbox(topic, name)
	byMessage := make([]map[string]Status, len(messages))
	for i := range byMessage {
		byMessage[i] = map[string]Status{}
	}
	if err != nil || !t.kind().IsOrdered() {
		return byMessage, err
	}
	from := messages[0].Offset
	history, err := shard.Do(ctx, b.shardOf(name), shard.Statuses{Topic: t.id(), Mailbox: name, From: from, To: from + uint64(len(messages))})
	for id, next := range history.Next {
		g := b.catalog.groupByID(id)
		if g == nil || b.need(ctx, access.Read, topic, name, g.name()) != nil {
			continue
		}
		painted := make([]mailbox.Status, len(messages))
		history.Spans.Paint(id, from, painted)
		for i := range messages {
			m := &messages[i]
			if m.Control == "" && m.Offset >= next && painted[i] != mailbox.IsWithdrawn {
				painted[i] = mailbox.IsQueued
			}
			if painted[i] == mailbox.IsQueued && m.ExpiresAt != 0 && m.ExpiresAt <= now() { // its cursor will find that out
				painted[i] = mailbox.IsExpired
			}
			if m.Offset >= history.First && (m.audience == 0 || m.audience == id) {
				byMessage[i][g.name()] = statuses[painted[i]]
			}
		}
	}
	return byMessage, err
}
