package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/store"
)

// A holding is a shard that the node has claimed.
type holding struct {
	store.Tenure
	giveUp context.CancelFunc
	// ended is closed once the shard is, and err is then how that went.
	ended chan struct{}
	err   error
}

func (n *Node) poke() {
	select {
	case n.poked <- struct{}{}:
	default:
	}
}

// keepUp does a round on every beat, and whenever something has happened.
func (n *Node) keepUp() {
	beat := time.NewTicker(n.config.Lease / beatsPerLease)
	defer beat.Stop()
	for {
		var retry <-chan time.Time
		if n.lease.trouble.Load() != nil {
			retry = time.After(10 * retryPause)
		}
		select {
		case <-n.running.Done():
			return
		case <-beat.C:
		case <-retry:
		case <-n.poked:
		}
		switch err := n.round(n.running); {
		case err == nil && n.lease.trouble.Swap(nil) != nil:
			n.log.Info("the database answers again")
		case err != nil && n.running.Err() == nil && n.lease.trouble.Swap(&err) == nil:
			n.log.Error("this node cannot renew its lease, and will keep trying", "error", err)
		}
	}
}

// round renews the lease, reads the roster, and takes or gives up shards to match.
func (n *Node) round(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, n.config.Lease)
	defer cancel()
	before, asked, self := n.View(), n.lease.now(), n.self()
	roster, err := n.config.Store.Renew(ctx, self, n.config.Lease)
	if err != nil {
		return err
	}
	for _, other := range roster.Nodes {
		if other.Protocol != protocol && len(before.Nodes) == 0 {
			return fmt.Errorf("node %s at %s runs release %s, which this one cannot work with: stop all nodes of the older release first",
				other.ID, other.Address, other.Version)
		}
	}
	if n.lease.extend(n.running, asked+n.config.Lease) && len(before.Nodes) > 0 {
		n.log.Warn("this node's lease ran out, so it has dropped its shards and starts afresh")
		n.lease.calmUntil, n.lease.expected = n.lease.now()+n.config.Lease, len(before.staying())
		n.excuseContacts()
	}
	v := n.publish(roster)
	moved, err := n.rebalance(ctx, v)
	if moved {
		n.poke()
	}
	if moved || v != before && (self.Leaving || len(self.Unreachable) > 0) {
		n.pokeAll()
	}
	return err
}

// rebalance reports whether it changed the roster.
func (n *Node) rebalance(ctx context.Context, v *View) (moved bool, err error) {
	var wanted []int
	for id, due := range v.shares(n.lease.expects()) {
		tenure, h := v.Tenures[id], n.held[id]
		if h != nil {
			select {
			case <-h.ended:
				delete(n.held, id)
			default:
				// A shard is not given up for a node that has never answered.
				if heir := n.contacts[due]; tenure != h.Tenure || heir == nil || !heir.IsSelf() && heir.hasAnswered.Load() {
					h.giveUp()
				}
				continue
			}
		}
		switch isMine := tenure.Node == n.ID(); {
		case due == n.ID() && (isMine || tenure.Node == ""):
			wanted = append(wanted, id)
		case isMine:
			if err := n.config.Store.Release(ctx, tenure); err != nil {
				return moved, err
			}
			moved = true
		}
	}
	if len(wanted) == 0 {
		return moved, nil
	}
	claimed, err := n.config.Store.Claim(ctx, n.ID(), wanted)
	for _, tenure := range claimed {
		n.hold(tenure)
	}
	return moved || len(claimed) > 0, err
}

func (n *Node) hold(tenure store.Tenure) {
	ctx, giveUp := context.WithCancel(n.lease.unbroken)
	h, s := &holding{Tenure: tenure, giveUp: giveUp, ended: make(chan struct{})}, n.shards[tenure.Shard]
	n.held[tenure.Shard] = h
	n.log.Debug("taking a shard", "shard", tenure.Shard, "term", tenure.Term)
	n.workers.Go(func() {
		defer n.poke()
		defer close(h.ended)
		var residing sync.WaitGroup
		defer residing.Wait()
		residing.Go(func() { n.host.Reside(ctx, tenure) })
		s.Launch()
		<-ctx.Done()
		if h.err = s.Close(); h.err != nil {
			n.log.Warn("a shard's next owner will have its journal to replay", "shard", tenure.Shard, "error", h.err)
		}
	})
}
