package credit

import (
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// A branch tells its home whom its shards know and what work they have. The home
// answers with loans of its polls' room, which are polls in the branch that do not
// wait. Each way, messages keep their order, and if one is lost both ends start afresh.

// Orders go from a home to a branch.
type Orders struct {
	Traits  []Traits
	Loans   []Loan
	Recalls []uint64 // of loans that are to take no more
}

// Traits are what shards need to know of a consumer.
type Traits struct {
	Consumer, Lane string
	Wildcard       bool
}

// A Loan lets a branch take from a poll.
type Loan struct {
	ID uint64
	Traits
	// Request has in Max the room that is lent, and Bytes is how much more it may take.
	Request Request
	Bytes   int
	// Control allows a control message in place of ordinary ones.
	Control bool
	// Until keeps the loan from work of a lower priority than another node has.
	Until mailbox.Time
}

// A Statement goes from a branch to its home, and has what changed since the last.
type Statement struct {
	Accounts []Account
	Bids     []Bid
	// A loan is closed no later than its first repayment, and in the statement whose
	// accounts first have all that it took.
	Closed  []Closing
	Repaid  []Repayment
	Revoked []Revoked
}

// An Account is what the shards of one node know of a consumer.
type Account struct {
	Consumer string
	// Gone says that they know nothing of it any more.
	Gone             bool
	Lane             string
	Push, Touched    bool
	Leases, Ordinary int
	// Parted counts the ordinary leases of a push consumer that have left with their shards.
	Parted int
	// Polled has the number of leases for each poll ID whose number has changed.
	Polled map[uint64]int
	// Seats is nil unless they have changed.
	Seats map[int]Seat
}

// A Bid stands for all of a node's offers on one board.
type Bid struct {
	Board
	Posted bool
	Since  mailbox.Time
	Prefer string
}

// A Board names the offers of one class for a consumer, for a lane, or for sorting.
type Board struct {
	Class          mailbox.Class
	Consumer, Lane string
}

// A Closing says what a loan took in the end.
type Closing struct {
	Loan           uint64
	Claimed, Bytes int
	Control        bool
	// Expired says that its time ran out while a shard was still at it.
	Expired bool
}

// A Repayment is what came of one of a loan's claims.
type Repayment struct {
	Loan    uint64
	Slot    int
	Handout mailbox.Handout
	Refusal *fault.Error
}

// Revoked is news for [Consumer.NoteRevocation].
type Revoked struct {
	Consumer string
	mailbox.Revocation
}
