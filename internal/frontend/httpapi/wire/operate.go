package wire

import "time"

// A Cursor is where one group stands in one mailbox.
type Cursor struct {
	Name       string    `json:"name" doc:"The mailbox, or on an unordered topic a message's ticket, in a group's list; the group, in a mailbox's details."`
	State      string    `json:"state" enum:"idle,ready,in_flight,retrying" doc:"What the mailbox is waiting for."`
	Since      time.Time `json:"since,omitzero" doc:"When it entered that state. Absent if idle."`
	Head       uint64    `json:"head" doc:"The first unsettled offset, or the mailbox's end."`
	Backlog    int64     `json:"backlog" doc:"Unsettled messages, those in flight included."`
	InFlight   int       `json:"in_flight" doc:"Messages leased now."`
	Holder     string    `json:"holder" doc:"The consumer that holds them; empty if there is none or it has no name."`
	Lane       string    `json:"lane" doc:"The holder's lane, or the one that it waits for; empty if that is not known."`
	Attempt    int       `json:"attempt" doc:"Of the head; 0 if it was never delivered."`
	LeaseUntil time.Time `json:"lease_until,omitzero" doc:"Present while in flight."`
	NextRetry  time.Time `json:"next_retry,omitzero" doc:"Present while retrying."`
	Boundary   *uint64   `json:"boundary,omitzero" doc:"Of the latest supersede, if there was one."`
}

// CursorList is the reply of GET G/mailboxes.
type CursorList struct {
	Mailboxes []Cursor `json:"mailboxes" doc:"One page of mailboxes. It may be short, even empty, and still have a next."`
	Page
}

// Release is the request of POST G/release.
type Release struct {
	Mailbox string `json:"mailbox" doc:"The stuck mailbox, or on an unordered topic a ticket."`
	Action  string `json:"action" enum:"retry,skip,dead_letter" doc:"What to do with its first unsettled message."`
}

// Released is the reply to [Release].
type Released struct {
	Offset uint64 `json:"offset" doc:"The message that was acted on."`
}

// Rewind is the request of POST G/rewind.
type Rewind struct {
	Mailbox string   `json:"mailbox" doc:"A mailbox, or * for all of them."`
	To      Position `json:"to,omitempty" doc:"Where the cursor goes; oldest if left out. It never goes below a supersede's boundary."`
}

// A DeadLetter is a message that a group gave up on.
type DeadLetter struct {
	Message
	Reason   string    `json:"reason" doc:"Why."`
	Attempts int       `json:"attempts" doc:"How often it was delivered."`
	DeadAt   time.Time `json:"dead_at" doc:"When the group gave up."`
}

// DeadLetterList is the reply of GET G/dead.
type DeadLetterList struct {
	Messages []DeadLetter `json:"messages" doc:"One page of dead letters."`
	Page
}

// PickDead is the request of POST G/dead/redrive and POST G/dead/purge.
type PickDead struct {
	Mailbox string  `json:"mailbox" doc:"A mailbox, or * for all of them."`
	Offset  *uint64 `json:"offset,omitzero" doc:"One dead letter of that mailbox. Left out, it is all of them."`
}

// Count is the reply to [PickDead].
type Count struct {
	Count int `json:"count" doc:"How many dead letters were affected."`
}
