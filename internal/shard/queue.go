package shard

import (
	"math"
	"strconv"
	"strings"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// An unordered topic has a queue on each shard, or one for each level of priority.
// Queues and tickets have names that lead to their shard like any other:
//
//	q12         a queue: the first of q0, q1, … that is on its shard
//	q12~p7      its sibling for priority 7
//	q12~p7~t40  the ticket numbered 40 of those that a group was dealt from that
const (
	levelMark  = "~p"
	ticketMark = "~t"
)

// Levels is how many priorities there are.
const Levels = 10

// QueueNames returns the name of each shard's queue.
func QueueNames(shards int) []string {
	names := make([]string, shards)
	for n, found := 0, 0; found < shards; n++ {
		name := "q" + strconv.Itoa(n)
		if id := Of(name, shards); names[id] == "" {
			names[id] = name
			found++
		}
	}
	return names
}

// AtLevel returns the name of a queue's sibling for a priority.
func AtLevel(queue string, level int) string {
	if level == 0 {
		return queue
	}
	return queue + levelMark + strconv.Itoa(level)
}

// levelOf returns the priority of a queue or a ticket.
func levelOf(name string) int {
	if _, rest, ok := strings.Cut(name, levelMark); ok && rest != "" && '0' <= rest[0] && rest[0] <= '9' {
		return int(rest[0] - '0')
	}
	return 0
}

func ticketName(queue string, number uint64) string {
	var buffer [48]byte
	return string(strconv.AppendUint(append(append(buffer[:0], queue...), ticketMark...), number, 10))
}

// SplitTicket returns the queue that a ticket was dealt from, and its number, which
// is zero if the name is no ticket's.
func SplitTicket(name string) (queue string, number uint64) {
	queue, digits, _ := strings.Cut(name, ticketMark)
	number, _ = strconv.ParseUint(digits, 10, 63)
	return queue, number
}

// origin returns the topic and the mailbox that b's messages belong to.
func (b *box) origin() (*topic, string) {
	if b.topic.source == nil {
		return b.topic, b.Name
	}
	queue, _ := SplitTicket(b.Name)
	return b.topic.source, queue
}

// rank returns the time by which a cursor takes its turn: since when it has waited,
// less a step for each level of priority.
func (b *box) rank(c *mailbox.Cursor) mailbox.Time {
	if !b.topic.isUnordered() {
		return c.Since
	}
	return c.Since - mailbox.Time(levelOf(b.Name))*priorityStep
}

func (t *topic) isUnordered() bool { return t.Layout == mailbox.Queue || t.Layout == mailbox.Ticket }

// ticketed returns an offset of a queue below which no group has a ticket.
func (t *topic) ticketed(queue string) uint64 {
	lowest, level := uint64(math.MaxUint64), levelOf(queue)
	for _, g := range t.groups {
		if level < len(g.ledgers) {
			lowest = min(lowest, g.ledgers[level].lowest())
		}
	}
	return lowest
}
