package rocketmq

import (
	"sync"

	"github.com/cubbymq/cubby/internal/broker"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// inboxSize bounds the notices that wait for one stream. Dropping more is
// safe: the eviction holds regardless, and the broker repeats the notice when
// the client's next full list still names the mailbox.
const inboxSize = 256

// notices routes evictions to the Telemetry streams of lite consumers.
type notices struct {
	mu      sync.Mutex
	inboxes map[broker.Member]*inbox // by members with no lane
}

// post never blocks.
func (n *notices) post(e broker.Eviction) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if box := n.inboxes[broker.Member{Topic: e.Topic, Group: e.Group, Consumer: e.Consumer}]; box != nil {
		select {
		case box.lost <- e.Mailbox:
		default:
		}
	}
}

// An inbox holds the notices for one stream, whose handler owns it.
type inbox struct {
	notices *notices
	member  broker.Member
	lost    chan string // nil until it listens
}

func (n *notices) newInbox() *inbox { return &inbox{notices: n} }

// listen starts collecting notices if the settings are a lite consumer's. No
// other client may get one, because the Go client panics on a notice that it
// does not expect. A consumer's newest stream replaces any older one.
func (box *inbox) listen(clientID string, client *pb.Settings) {
	group, _, err := broker.SplitLane(client.GetSubscription().GetGroup().GetName())
	topics := client.GetSubscription().GetSubscriptions() // a lite consumer has one
	if !isLiteConsumer(client) || err != nil || len(topics) == 0 || box.lost != nil {
		return
	}
	box.lost = make(chan string, inboxSize)
	box.member = broker.Member{Topic: topics[0].GetTopic().GetName(), Group: group, Consumer: clientID}

	n := box.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.inboxes == nil {
		n.inboxes = make(map[broker.Member]*inbox)
	}
	n.inboxes[box.member] = box
}

func (box *inbox) close() {
	n := box.notices
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.inboxes[box.member] == box {
		delete(n.inboxes, box.member)
	}
}
