package store

import (
	"context"
	"errors"
	"time"
)

// ErrFenced reports a shard that has been opened again since, by this node or
// another. The call that gets it has changed nothing.
var ErrFenced = errors.New("the shard has another owner")

// A Shared store is one that several nodes use at once, and through which they
// find each other.
//
// Who should own a shard is decided by leases, on the store's clock. Who may
// write is decided by fencing alone: OpenShard waits for the writes of every
// earlier handle, on any node, and makes all its later calls fail with
// [ErrFenced]. That includes reads and empty appends, so a deposed owner can show
// nothing either. OpenShard acts under the term of this Store's latest Claim of
// the shard, or term 0, and fails with ErrFenced if a later term has opened it.
//
// No call waits long for a store that does not answer.
type Shared interface {
	Store

	// Join records a node with a fresh lease. It removes any other node at the same
	// address, since the newcomer could not listen there if that one were alive.
	Join(ctx context.Context, self Node, lease time.Duration) error

	// Renew records self as it is now, with a fresh lease even if the last one has
	// run out, and returns the roster as of then. It forgets nodes that are long dead.
	Renew(ctx context.Context, self Node, lease time.Duration) (Roster, error)

	// Claim gives a node whose lease holds those of the shards that have no owner
	// whose lease holds, each under a new term, and returns the ones that it got. A
	// shard that the node already has gets a new term too.
	Claim(ctx context.Context, node string, shards []int) ([]Tenure, error)

	// Release leaves a shard without an owner, unless its term is over.
	Release(ctx context.Context, tenure Tenure) error

	// Leave removes a node, which frees its shards.
	Leave(ctx context.Context, node string) error
}

// A Node is one run of a broker process.
type Node struct {
	ID string
	// Address is the host:port at which the others reach it, and Key the public key
	// by which they know it.
	Address string
	Key     []byte
	// Version is its release, and Protocol the version of what nodes say to each other.
	Version  string
	Protocol int
	// Leaving says that it is about to stop.
	Leaving bool
	// Unreachable has the ids of the nodes that do not answer it.
	Unreachable []string
	// JoinedAt is set by the store.
	JoinedAt time.Time
}

// A Tenure is one node's time as the owner of a shard.
type Tenure struct {
	Shard int
	Node  string // "" if the shard has no owner whose lease holds
	// Term rises with each claim, from 1.
	Term uint64
}

// A Roster is the state of a cluster at one moment.
type Roster struct {
	// Nodes has those whose leases hold, in the order in which they joined.
	Nodes []Node
	// Tenures has an entry for each shard, in order.
	Tenures        []Tenure
	CatalogVersion uint64
}
