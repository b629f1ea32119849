package mqtt

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// An address is a mailbox, or with [broker.Wildcard] all of a topic's.
type address struct{ topic, mailbox string }

// These are for a FIFO topic's mailboxes, whose names may be any line of text.
var (
	escaper   = strings.NewReplacer("+", "%2B", "#", "%23", "/", "%2F", "%", "%25")
	unescaper = strings.NewReplacer("%2B", "+", "%23", "#", "%2F", "/", "%25", "%")
)

func unescape(level string) string {
	if !strings.Contains(level, "%") { // Replace would copy it
		return level
	}
	return unescaper.Replace(level)
}

func (a address) String() string {
	return exchange.MailboxPrefix + a.topic + "/" + harmless(escaper.Replace(a.mailbox))
}

// A destination is what a name under $cubby/ means in a publish.
type destination struct {
	address
	supersedes bool
	requestID  string
}

func parseDestination(name string) (to destination, err error) {
	var rest string
	var hasMailbox, hasMore bool
	to.topic, rest, hasMailbox = strings.Cut(strings.TrimPrefix(name, exchange.MailboxPrefix), "/")
	to.mailbox, rest, hasMore = strings.Cut(rest, "/")
	order, id, hasID := strings.Cut(rest, "/")
	if !hasMailbox || to.mailbox == "" || hasMore && order != "supersede" || hasID && (id == "" || strings.Contains(id, "/")) {
		return to, fault.New(fault.InvalidTopic, "publish to $cubby/TOPIC/MAILBOX, or to $cubby/TOPIC/MAILBOX/supersede[/REQUEST_ID]")
	}
	to.mailbox, to.supersedes, to.requestID = unescape(to.mailbox), hasMore, id
	return to, nil
}

// outgoing gives the message fallback as its request id, unless it has one.
func (to destination) outgoing(content mailbox.Content, fallback string) broker.Outgoing {
	m := broker.Outgoing{Mailbox: to.mailbox, RequestID: to.requestID, Content: content}
	if !hasProperty(&content, broker.PropertyRequestID) {
		m.RequestID = cmp.Or(m.RequestID, fallback)
	}
	if to.supersedes {
		m.Properties = append(m.Properties, mailbox.Property{Key: broker.PropertySupersede, Value: broker.Wildcard})
	}
	return m
}

func hasProperty(content *mailbox.Content, key string) bool {
	return slices.ContainsFunc(content.Properties, func(p mailbox.Property) bool { return p.Key == key })
}

// A source is what a filter under $cubby/ means: a group's messages if it has one, or else
// notices of supersedes, or else a live reader.
type source struct {
	address
	group, lane string
	notices     bool
}

// isForMailboxes reports whether a filter is for [parseSource].
func isForMailboxes(filter string) bool {
	_, rest := exchange.SplitShare(filter)
	return exchange.IsMailbox(rest)
}

func parseSource(filter string, qos uint8) (from source, err error) {
	if err := exchange.CheckFilter(filter); err != nil {
		return from, err
	}
	share, rest := exchange.SplitShare(filter)
	levels := append(strings.Split(rest, "/"), "", "")
	depth := len(levels) - 2
	from.topic, from.mailbox = levels[1], unescape(levels[2])
	isWildcard := levels[2] == "+" || levels[2] == "#"
	if isWildcard {
		from.mailbox = broker.Wildcard
	}
	switch {
	case from.topic == "+" || levels[2] == broker.Wildcard || from.mailbox == "":
	case share != "" && depth == 3:
		from.group, from.lane, err = broker.SplitLane(share)
		return from, err
	case share == "" && depth == 4 && levels[3] == "control":
		from.notices = true
		return from, nil
	case share == "" && depth == 3 && !isWildcard && qos == 0:
		return from, nil
	}
	return from, fault.New(fault.InvalidTopic, "to consume, subscribe to $share/GROUP/$cubby/TOPIC/MAILBOX, or + for MAILBOX; "+
		"to watch, to $cubby/TOPIC/MAILBOX at QoS 0; to hear of supersedes, to $cubby/TOPIC/MAILBOX/control")
}
