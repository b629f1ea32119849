package shard

import (
	"math/rand/v2"

	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

const (
	// bulletinLength is how many of its latest supersedes a shard remembers.
	bulletinLength = 2048
	// reminderPage is how many mailboxes one command looks at for unsettled ones.
	reminderPage = 256
)

// A bulletin is the latest supersedes of all topics, numbered, for those who watch.
// It is not stored. A watcher that has missed part of it gets the unsettled ones
// instead, whose mailboxes have a row each so that no others need be read.
type bulletin struct {
	// edition tells it from that of any other loop.
	edition uint64
	entries []posting
	end     uint64 // the number of the next
	// wasUnsettled says that the mailbox of the current step began it with such a row.
	wasUnsettled bool
}

type posting struct {
	topic *topic
	mailbox.Notice
}

func newBulletin() bulletin { return bulletin{edition: rand.Uint64() | 1} }

func (l *bulletin) start() uint64 { return l.end - uint64(len(l.entries)) }

// watchers is the name under which they wait among a topic's readers. No mailbox has it.
func watchers(name string) string { return "/" + name }

func (e *loop) post(b *box, control *mailbox.Message) {
	l := &e.bulletin
	if len(l.entries) == bulletinLength {
		l.entries[0].topic.forgotten = l.start() + 1
		l.entries[0], l.entries = posting{}, l.entries[1:]
	}
	l.entries = append(l.entries, posting{b.topic, mailbox.Notice{Mailbox: b.Name, ID: control.Content.ID(), Offset: control.Offset, Boundary: control.Boundary()}})
	l.end++
	e.wakeReaders(b.topic, watchers(b.Name))
	e.wakeReaders(b.topic, watchers(Wildcard))
}

func (b *box) isUnsettled() bool {
	for range b.UnsettledStops {
		return true
	}
	return false
}

// fileUnsettled keeps b's row true at the end of a step.
func (e *loop) fileUnsettled(b *box) {
	switch is, was := b.isUnsettled(), e.bulletin.wasUnsettled; {
	case is && !was:
		e.putRow(unsettledKey(b.topic.ID).text(b.Name), []byte{1})
	case was && !is:
		e.putRow(unsettledKey(b.topic.ID).text(b.Name), nil)
	}
}

// Supersedes returns notices of those in one mailbox, or with [Wildcard] in any.
type Supersedes struct {
	Topic   TopicID
	Mailbox string
	// From is where the last command left off. Without it, this one only gives a bookmark.
	From Bookmark
	// Wait keeps the command open until it has something to report.
	Wait bool
}

// A Bookmark is a watcher's place in a shard's bulletin.
type Bookmark struct {
	Edition, Number uint64
	// Behind says that it has yet to hear what is unsettled in the mailboxes beyond After.
	Behind bool
	After  string
}

// Notices is the result of [Supersedes].
type Notices struct {
	Notices []mailbox.Notice
	Next    Bookmark
}

func (cmd Supersedes) burden() burden { return burden{lingers: cmd.Wait} }

func (cmd Supersedes) run(e *loop, c *call, result *Notices) {
	t := e.topic(c, cmd.Topic)
	if t == nil {
		return
	}
	l, from := &e.bulletin, cmd.From
	switch {
	case from.Edition == 0:
		result.Next = Bookmark{Edition: l.edition, Number: l.end, Behind: true}
		return
	case from.Edition != l.edition, from.Number < t.forgotten:
		from = Bookmark{Edition: l.edition, Behind: true}
	}
	for _, p := range l.entries[max(from.Number, l.start())-l.start():] {
		if p.topic == t && (cmd.Mailbox == Wildcard || cmd.Mailbox == p.Mailbox) {
			result.Notices = append(result.Notices, p.Notice)
		}
	}
	result.Next = Bookmark{Edition: l.edition, Number: l.end}
	switch {
	case from.Behind && cmd.Mailbox == Wildcard:
		e.remindOfPage(c, t, from.After, result)
	case from.Behind:
		e.remind(c, t, cmd.Mailbox, result)
	case cmd.Wait && len(result.Notices) == 0 && !c.abandoned:
		cmd.From = result.Next
		e.awaitWake(c, t, watchers(cmd.Mailbox), func() { cmd.run(e, c, result) })
	}
}

func (e *loop) remind(c *call, t *topic, name string, result *Notices) {
	e.visit(t, name, task{call: c, run: func(b *box, _ int) bool { return e.step.Remind(&result.Notices) || e.loadMissing(b) }})
}

func (e *loop) remindOfPage(c *call, t *topic, after string, result *Notices) {
	prefix := unsettledKey(t.ID).fork()
	rows := e.rows.view(prefix.spanFrom(prefix.name(after)))
	var names []string
	e.query(c, func(table store.Table) error {
		return rows.scan(table, func(k, _ []byte) bool {
			names = append(names, string(k[len(prefix):]))
			return len(names) < reminderPage
		})
	}, func() {
		if t.retired {
			c.fail(errTopicGone)
			return
		}
		if len(names) == reminderPage {
			result.Next.Behind, result.Next.After = true, names[len(names)-1]
		}
		for _, name := range names {
			e.remind(c, t, name, result)
		}
	})
}
