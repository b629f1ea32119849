package mqtt

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/cubbymq/cubby/internal/exchange"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// willsAtOnce is how many are on their way to mailboxes together.
const willsAtOnce = 256

// willOf refuses a will that could never be published, while there is someone to tell.
func (c *conn) willOf(p *packet.Publish) (*exchange.Message, error) {
	will := messageOf(p, 0)
	if !exchange.IsMailbox(p.Topic) {
		return will, checkForwarded(p)
	}
	to, content, err := outgoingOf(p)
	if err != nil {
		return nil, err
	}
	will.Content = content.Pack() // with its ttl
	return will, c.service.broker.CheckWill(c.working, to.topic, to.outgoing(content, ""))
}

// An executor sends the wills that are for mailboxes. The exchange bounds them, and offers
// each again until it hears that it is done.
type executor struct {
	chore
	mu      sync.Mutex
	waiting map[uint64]exchange.Will
	done    []uint64
}

func newExecutor(s *Service) *executor {
	e := &executor{}
	e.work = func() {
		e.mu.Lock()
		waiting := e.waiting
		e.waiting = nil
		e.mu.Unlock()
		wills := slices.SortedFunc(maps.Values(waiting), func(a, b exchange.Will) int { return cmp.Compare(a.Number, b.Number) })
		for lot := range slices.Chunk(wills, willsAtOnce) {
			done := s.sendWills(lot)
			e.mu.Lock()
			e.done = append(e.done, done...)
			e.mu.Unlock()
		}
	}
	e.start()
	return e
}

// take has wills sent on the side, and returns the numbers of those done since the last call.
func (e *executor) take(wills []exchange.Will) (done []uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(wills) > 0 && e.waiting == nil {
		e.waiting = map[uint64]exchange.Will{}
		e.stir()
	}
	for _, will := range wills {
		e.waiting[will.Number] = will
	}
	done, e.done = e.done, nil
	return done
}

// sendWills returns the numbers of those that need no further try.
func (s *Service) sendWills(wills []exchange.Will) (done []uint64) {
	errs := make([]error, len(wills))
	var sending sync.WaitGroup
	for i, will := range wills {
		sending.Go(func() {
			content, err := will.Content.Unpack()
			to, nameErr := parseDestination(will.Topic)
			if errs[i] = cmp.Or(err, nameErr); errs[i] == nil {
				errs[i] = s.broker.SendWill(s.running, to.topic, to.outgoing(content, requestID(will.Number)))
			}
		})
	}
	sending.Wait()
	for i, err := range errs {
		if isPassing(err) || s.running.Err() != nil {
			continue
		}
		if done = append(done, wills[i].Number); err != nil {
			s.Logger.Warn("a mailbox refused an MQTT will", "topic", wills[i].Topic, "error", err)
		}
	}
	return done
}
