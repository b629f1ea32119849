package native

import (
	"slices"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// appendOutgoing decodes n messages, whose bodies share the batch's memory.
func appendOutgoing(to []broker.Outgoing, batch *cubbypb.Messages, n int) ([]broker.Outgoing, error) {
	if err := broker.CheckBatchCount(n); err != nil {
		return nil, err
	}
	if !batch.Has(n) {
		return nil, malformed("its columns do not agree")
	}
	scanner := batch.Scan()
	for range n {
		name, id, body, extras := scanner.Next()
		to = append(to, broker.Outgoing{})
		m := &to[len(to)-1]
		// The broker keeps the name, which must not keep all the others with it.
		m.Mailbox, m.ID, m.Body = strings.Clone(name), id, body
		if extras != nil {
			m.RequestID, m.Tag, m.Keys = extras.RequestId, extras.Tag, extras.Keys
			m.Type, m.Priority = broker.TopicType(extras.TopicType), int(extras.Priority)
			m.Delay, m.DeliverAt = time.Duration(extras.Delay), mailbox.Time(extras.DeliverAt)
			if m.IfIdle, m.Fence = extras.IfIdle, extras.Fence; extras.Ttl != 0 {
				m.TTL = new(time.Duration(extras.Ttl))
			}
			m.Properties = make([]mailbox.Property, 0, len(extras.Properties)/2)
			for pair := range slices.Chunk(extras.Properties, 2) {
				m.Properties = append(m.Properties, mailbox.Property{Key: pair[0], Value: pair[1]})
			}
		}
	}
	return to, nil
}

func newStored() *cubbypb.Stored { return &cubbypb.Stored{Messages: cubbypb.NewMessages()} }

// addStored appends m, and returns about how many bytes that took.
func addStored(to *cubbypb.Stored, m *broker.Message) int {
	var extras *cubbypb.Extras
	if m.Tag != "" || len(m.Keys) > 0 || len(m.Properties) > 0 || m.Control != "" || m.DeliverAt != 0 || m.Priority != 0 || m.ExpiresAt != 0 {
		extras = &cubbypb.Extras{
			Tag: m.Tag, Keys: m.Keys, Control: m.Control, Boundary: m.Boundary,
			DeliverAt: int64(m.DeliverAt), Priority: int64(m.Priority), ExpiresAt: int64(m.ExpiresAt),
		}
		extras.Properties = make([]string, 0, 2*len(m.Properties))
		for _, p := range m.Properties {
			extras.Properties = append(extras.Properties, p.Key, p.Value)
		}
	}
	to.Messages.Add(m.Mailbox, m.ID, m.Body, extras)
	to.Offsets, to.SentAt = append(to.Offsets, m.Offset), append(to.SentAt, m.SentAt.UnixNano())
	return len(m.Mailbox) + len(m.ID) + len(m.Body) + extras.SizeVT() + 24
}

// addDelivery appends d, and returns about how many bytes that took.
func addDelivery(to *cubbypb.Deliveries, d *broker.Delivery) int {
	cubbypb.Add(to.Receipts, d.Receipt)
	to.Attempts = append(to.Attempts, uint32(d.Attempt))
	if !d.Type.IsOrdered() {
		cubbypb.Add(to.Strands, d.Strand)
	}
	if o := d.Origin; o != nil {
		to.Origins = append(to.Origins, &cubbypb.Origin{
			Topic: o.Topic, Mailbox: o.Mailbox, Offset: o.Offset, Reason: o.Reason, Attempts: uint32(o.Attempts), DeadAt: o.DeadAt.UnixNano(),
		})
	}
	return addStored(to.Stored, &d.Message)
}

func rulePatch(r *cubbypb.Rule) *broker.RulePatch {
	if r == nil {
		return nil
	}
	p := &broker.RulePatch{}
	if r.Match != "" {
		p.Match = patch.Set(r.Match)
	}
	if r.Percent != nil {
		p.Percent = patch.Set(*r.Percent)
	}
	if r.Fallback != "" {
		p.Fallback = patch.Set(broker.Fallback(r.Fallback))
	}
	if r.Grace != nil {
		p.Grace = patch.Set(time.Duration(*r.Grace))
	}
	return p
}

func encodeRule(r *broker.Rule) *cubbypb.Rule {
	if r == nil {
		return nil
	}
	return &cubbypb.Rule{Match: r.Match, Percent: new(r.Percent), Fallback: string(r.Fallback), Grace: new(int64(r.Grace))}
}

var positionKinds = map[cubbypb.Position_Kind]mailbox.PositionKind{
	cubbypb.Position_CURSOR: mailbox.AtCursor,
	cubbypb.Position_OLDEST: mailbox.AtOldest,
	cubbypb.Position_END:    mailbox.AtEnd,
	cubbypb.Position_OFFSET: mailbox.AtOffset,
	cubbypb.Position_LAST:   mailbox.AtLast,
	cubbypb.Position_TIME:   mailbox.AtTime,
}

func position(p *cubbypb.Position) (mailbox.Position, error) {
	kind, known := positionKinds[p.GetKind()]
	switch {
	case !known:
		return mailbox.Position{}, fault.New(fault.Unsupported, "this broker knows no position of kind %d", p.GetKind())
	case kind == mailbox.AtTime:
		return mailbox.Position{Kind: kind, Time: time.Unix(p.GetSeconds(), int64(p.GetNanos()))}, nil
	default:
		return mailbox.Position{Kind: kind, N: p.GetN()}, nil
	}
}
