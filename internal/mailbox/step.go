package mailbox

// A Step is one visit to a mailbox. The caller fills in the first fields, calls
// rules, and then stores Events and acts on Effects.
//
// A rule that returns false needs a message that is not in memory. The caller
// loads the one at Missing and calls the rule again; whatever it emitted before
// that stands.
type Step struct {
	Box   *Mailbox
	Topic Topic
	// Now is the clock, from which deadlines are counted. Stamp is about the
	// same, but higher than that of any earlier step, and marks what happens.
	Now, Stamp Time

	Events  []Event
	Effects Effects
	Missing uint64
}

// Topic is what the rules need to know of a mailbox's topic.
type Topic struct {
	Policy    Policy
	HasGroups bool
	Layout    Layout
	// Ticketed is, for a queue, an offset below which no group has a ticket.
	Ticketed uint64
}

// A Layout says what a topic's mailboxes are for. Its number is stored.
type Layout uint8

// The layouts.
const (
	Lasting  Layout = iota // ordered, and there until it expires
	Fleeting               // ordered, and dropped once it has no message left
	Queue                  // dealt out in no order, and never dropped
	Ticket                 // one message that was dealt from a queue
)

// Effects is what applying events means outside the mailbox.
type Effects struct {
	Counts []Count
	// Ended lists the leases that are over.
	Ended []EndedLease
	// Pages are to be stored. Those with an End up to Forgotten, unless that is 0, are to go.
	Pages     []Page
	Forgotten uint64
}

// An EndedLease gives its holder room for another message.
type EndedLease struct {
	Group   GroupID
	Control bool
	Lease
	// Revoked is set if the holder may not know that the lease is over.
	Revoked *Revocation
}

// A Revocation names a lease that was taken from its holder.
type Revocation struct {
	Mailbox        string
	Offset, Serial uint64
	// Lapsed says that it ran out, or went back with an earlier one that did.
	Lapsed bool
}

// Begin readies s for another visit, keeping its buffers.
func (s *Step) Begin(box *Mailbox, topic Topic, now, stamp Time) {
	clear(s.Events)
	s.Box, s.Topic, s.Now, s.Stamp = box, topic, now, stamp
	s.Events, s.Effects.Counts, s.Effects.Ended = s.Events[:0], s.Effects.Counts[:0], s.Effects.Ended[:0]
	s.Effects.Pages, s.Effects.Forgotten = nil, 0
}

func (s *Step) emit(e Event) {
	s.Events = append(s.Events, e)
	s.Apply(&s.Events[len(s.Events)-1])
}

// message returns the message at offset, or notes that it is missing.
func (s *Step) message(offset uint64) (*Message, bool) {
	run := s.Box.Log.From(offset)
	if run == nil {
		s.Missing = offset
		return nil, false
	}
	return &run[0], true
}
