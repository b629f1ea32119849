package broker_test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

// A connection is a pipeline that numbers its messages as a client does.
type connection struct {
	r               *rig
	line            *broker.Pipeline
	producer, epoch uint64
	next, seen      uint64
}

func (r *rig) connect(producer uint64) *connection {
	r.t.Helper()
	return (&connection{r: r, producer: producer}).reconnect()
}

// reconnect returns the producer's next connection, which begins again at the
// first answer that it has not seen.
func (c *connection) reconnect() *connection {
	c.r.t.Helper()
	line, err := c.r.NewPipeline(c.r.ctx, c.producer, c.epoch+1, c.next)
	c.r.ok(err)
	return &connection{r: c.r, line: line, producer: c.producer, epoch: c.epoch + 1, next: c.seen, seen: c.seen}
}

func (c *connection) seeAnswers() { c.seen = c.next }

// A flight is batches that have started.
type flight struct {
	r       *rig
	batches []*broker.Sending
}

// start sends in batches of a hundred, and waits for none.
func (c *connection) start(messages ...broker.Outgoing) flight {
	c.r.t.Helper()
	f := flight{r: c.r}
	for part := range slices.Chunk(messages, 100) {
		batch := broker.Batch{Topic: topic, Messages: part, Seen: c.seen}
		for range part {
			batch.Numbers = append(batch.Numbers, c.next)
			c.next++
		}
		sending, err := c.line.Start(c.r.ctx, batch)
		c.r.ok(err)
		f.batches = append(f.batches, sending)
	}
	return f
}

// results allows single messages to be refused.
func (f flight) results() (all []broker.Sent) {
	f.r.t.Helper()
	for _, batch := range f.batches {
		results, err := batch.Wait(f.r.ctx)
		f.r.ok(err)
		all = append(all, results...)
	}
	return all
}

func (f flight) wantBroken(codes ...fault.Code) {
	f.r.t.Helper()
	for _, batch := range f.batches {
		f.r.refused(errOf(batch.Wait(f.r.ctx)), codes...)
	}
}

func (c *connection) send(messages ...broker.Outgoing) []broker.Sent {
	c.r.t.Helper()
	results := c.start(messages...).results()
	for _, result := range results {
		c.r.ok(result.Err)
	}
	return results
}

func (c *connection) wantRefused(out broker.Outgoing, code fault.Code) {
	c.r.t.Helper()
	c.r.refused(c.start(out).results()[0].Err, code)
}

// wantRepeated demands that messages get the results that they first got.
func (c *connection) wantRepeated(messages []broker.Outgoing, first []broker.Sent) {
	c.r.t.Helper()
	for i, got := range c.send(messages...) {
		want := first[i]
		want.Duplicate = true
		c.r.equal(fmt.Sprint("the result of resend ", i), describeSent(got), describeSent(want))
	}
}

// bare returns a message with no id, which only its number can tell from a resend.
func bare(name, body string) broker.Outgoing {
	return broker.Outgoing{Mailbox: name, Content: mailbox.Content{Body: []byte(body)}}
}

// series returns messages for the mailbox m.
func series(n int) []broker.Outgoing {
	return collect(numbered("x", n), func(body string) broker.Outgoing { return bare("m", body) })
}

func (r *rig) wantBodies(name string, bodies ...string) {
	r.t.Helper()
	r.equal("stored in "+name, collect(r.readAll(name), func(m broker.Message) string { return string(m.Body) }), bodies)
}

func TestResendsGetTheirFirstResultsAndAreStoredOnce(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){
		"at once":   func(*rig) {},
		"power cut": (*rig).crash,
		"restart":   (*rig).restart,
		"checkpoint and power cut": func(r *rig) {
			before := r.store.checkpoints.Load()
			r.sleep(time.Minute)
			r.equal("a checkpoint was made", r.store.checkpoints.Load() > before, true)
			r.crash()
		},
		"nine minutes": func(r *rig) {
			r.sleep(9 * time.Minute)
			r.send("other", "X")
			r.restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				c, messages := r.connect(7), series(3000)
				first := c.send(messages...)
				meanwhile(r)

				c = c.reconnect()
				c.wantRepeated(messages, first)
				r.equal("the next offset", c.send(bare("m", "new"))[0].Offset, 3000)
				r.wantBodies("m", append(numbered("x", 3000), "new")...)
				r.equal("ids", messageIDs(r.readAll("m")[:3000]), collect(first, func(s broker.Sent) string { return s.ID }))
			})
		})
	}
}

func TestResendsWithIDsOfTheirOwnAreRecognisedToo(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		messages := collect(numbered("x", 200), func(id string) broker.Outgoing { return text("m", id) })
		messages[10].RequestID = "request"
		messages[20] = withProperties(bare("m", "stop"), broker.PropertySupersede, "*")
		c := r.connect(7)
		first := c.send(messages...)
		interrupt()
		c.reconnect().wantRepeated(messages, first)
		r.equal("stored", r.mailbox("m").End, 200)
	})
}

func TestPipelineKeepsOrderAndRecognisesResendsThroughATinyCache(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		names, bodies := numbered("m", 300), numbered("x", 8)
		var messages []broker.Outgoing
		for _, body := range bodies {
			messages = append(messages, collect(names, func(name string) broker.Outgoing { return bare(name, body) })...)
		}
		c := r.connect(7)
		first := c.send(messages...)
		r.sleep(10 * time.Second)
		interrupt()
		c.reconnect().wantRepeated(messages, first)
		for _, name := range names {
			r.wantBodies(name, bodies...)
		}
	}, shards(4), memory(16<<10))
}

func TestResendsDoNotBringAnExpiredMailboxBack(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.setPolicy(mailbox.Overrides{Expiration: patch.Set(time.Second)})
		c, messages := r.connect(7), series(2000)
		first := c.send(messages...)
		r.sleep(time.Minute)
		r.wantMailboxes()
		interrupt()
		c.reconnect().wantRepeated(messages, first)
		r.wantMailboxes()
	})
}

func TestResendsAreRecognisedAfterAQuotaTrimmedThem(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.setPolicy(mailbox.Overrides{MaxMessages: patch.Set[int64](500)})
		r.agents.configure(broker.GroupPatch{Window: patch.Set(500)})
		w, c, messages := r.agents.worker("w", "m"), r.connect(7), series(2000)
		var first []broker.Sent
		for part := range slices.Chunk(messages, 500) {
			first = append(first, c.send(part...)...)
			r.ackAll(w.receive(broker.Receive{Max: 500}))
		}
		interrupt()
		c.reconnect().wantRepeated(messages, first)
		r.wantBodies("m", numbered("x", 2000)[1500:]...)
		w.wantNothing()
	})
}

func TestResendStoresWhatAPowerCutLost(t *testing.T) {
	run(t, func(r *rig) {
		c, messages := r.connect(7), series(2000)
		c.send(messages[:500]...)
		c.seeAnswers()
		first := c.send(messages[500:1000]...)
		resume := r.blockSyncs()
		lost := c.start(messages[1000:]...)
		r.sleep(time.Millisecond)
		survivor := r.disk.Crash()
		resume()
		lost.results()
		r.reopenOn(survivor)

		c = c.reconnect()
		c.wantRepeated(messages[500:1000], first)
		r.equal("a lost message is a duplicate", c.send(messages[1000:]...)[0].Duplicate, false)
		r.wantBodies("m", numbered("x", 2000)...)
	})
}

func TestResendIsNotAnsweredBeforeTheFirstSendIsDurable(t *testing.T) {
	run(t, func(r *rig) {
		c := r.connect(7)
		c.send(bare("m", "A"))
		c.seeAnswers()
		resume := r.blockSyncs()
		c.start(bare("m", "B"))
		r.sleep(time.Millisecond)
		resent := c.reconnect().start(bare("m", "B"))
		answer := start(r, func() ([]broker.Sent, error) { return resent.batches[0].Wait(r.ctx) })
		answer.wantWaiting()
		resume()
		r.equal("duplicate", answer.wantResult()[0].Duplicate, true)
		r.wantBodies("m", "A", "B")
	})
}

func TestProducersDoNotShareNumbers(t *testing.T) {
	run(t, func(r *rig) {
		r.connect(7).send(bare("m", "A"))
		other := r.connect(8)
		other.next++ // sent, and lost on the way
		other.reconnect().send(bare("m", "B"))
		r.wantBodies("m", "A", "B")
	})
}

func TestNewEpochFencesTheOld(t *testing.T) {
	run(t, func(r *rig) {
		silent := r.connect(7)
		old := silent.reconnect()
		first := old.send(bare("m", "A"))
		c := old.reconnect()
		c.wantRepeated([]broker.Outgoing{bare("m", "A")}, first)

		old.start(bare("m", "late")).wantBroken(fault.Unavailable)
		silent.start(bare("m", "later")).wantBroken(fault.Unavailable)
		c.send(bare("m", "B"))
		r.wantBodies("m", "A", "B")
	})
}

func TestRefusalLeavesNoHoleAndEndsOnceSeen(t *testing.T) {
	invalid := bare("m", "B")
	invalid.Tag = "a|b"
	for name, test := range map[string]struct {
		out  broker.Outgoing
		code fault.Code
		set  func(r *rig, refusing bool)
	}{
		"validation": {invalid, fault.InvalidTag, func(*rig, bool) {}},
		"quota": {bare("m", "B"), fault.MailboxFull, func(r *rig, refusing bool) {
			r.override("m", mailbox.Overrides{MaxMessages: patch.Set(map[bool]int64{true: 1, false: 100}[refusing])})
		}},
		"full disk": {bare("m", "B"), fault.DiskFull, func(r *rig, refusing bool) {
			r.disk.SetFree(map[bool]int64{true: 32 << 20, false: storetest.Capacity}[refusing])
			r.sleep(time.Second)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				c := r.connect(7)
				c.send(bare("m", "A"))
				test.set(r, true)
				results := c.start(test.out, bare("m", "same batch")).results()
				r.refused(results[0].Err, test.code)
				r.refused(results[1].Err, fault.EarlierRefused)
				test.set(r, false)

				c.seen = 1 // all but the refusal
				c.wantRefused(bare("m", "next batch"), fault.EarlierRefused)
				c.send(bare("other", "X"))
				r.connect(8).send(bare("m", "another producer's"))

				c.seeAnswers()
				c.send(bare("m", "B"), bare("m", "C"))
				r.wantBodies("m", "A", "another producer's", "B", "C")
			}, shards(2))
		})
	}
}

func TestRefusalThatWasNeverSeenIsJudgedAgain(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.setPolicy(mailbox.Overrides{MaxMessages: patch.Set[int64](2)})
		c, messages := r.connect(7), series(4)
		r.refused(c.start(messages...).results()[2].Err, fault.MailboxFull)
		r.setPolicy(mailbox.Overrides{MaxMessages: patch.Set[int64](4)})
		interrupt()
		c.reconnect().send(messages...)
		r.wantBodies("m", numbered("x", 4)...)
	})
}

func TestFullDiskStillAnswersResends(t *testing.T) {
	run(t, func(r *rig) {
		c, messages := r.connect(7), series(50)
		first := c.send(messages...)
		r.disk.SetFree(32 << 20)
		r.sleep(time.Second)
		c = c.reconnect()
		c.wantRepeated(messages, first)
		c.wantRefused(bare("m", "new"), fault.DiskFull)
	})
}

func TestFailedSyncBreaksThePipelineAndResendingWorks(t *testing.T) {
	run(t, func(r *rig) {
		c, messages := r.connect(7), series(1000)
		first := c.send(messages[:300]...)
		r.disk.FailSyncs(syscall.EIO)
		c.start(messages[300:900]...).wantBroken(fault.OutcomeUnknown, fault.Unavailable)
		r.disk.SetFault(nil)
		r.recovered()
		c.start(messages[900:]...).wantBroken(fault.Unavailable)

		c = c.reconnect()
		c.wantRepeated(messages[:300], first)
		c.send(messages[300:]...)
		r.crash()
		r.wantBodies("m", numbered("x", 1000)...)
	})
}

// Here the failure is one message's, not its shard's.
func TestFailureToCreateTheTopicBreaksThePipeline(t *testing.T) {
	run(t, func(r *rig) {
		c := r.connect(7)
		r.disk.FailSyncs(syscall.EIO)
		c.start(series(3)...).wantBroken(fault.OutcomeUnknown, fault.Unavailable)
		r.disk.SetFault(nil)
		r.recovered()

		c.reconnect().send(series(3)...)
		r.wantBodies("m", numbered("x", 3)...)
	})
}

func TestOverloadBreaksThePipelineWithoutAHole(t *testing.T) {
	run(t, func(r *rig) {
		c, ids := r.connect(7), numbered("x", 100)
		r.send("m", "first")
		resume := r.blockSyncs()
		messages := collect(ids, func(id string) broker.Outgoing { return padded("m", id, 1<<20) })
		var last flight
		for _, out := range messages {
			last = c.start(out)
			r.sleep(time.Millisecond)
		}
		last.wantBroken(fault.Overloaded)
		resume()
		r.sleep(10 * time.Second)
		c.start(text("m", "small")).wantBroken(fault.Unavailable)

		stored := messageIDs(r.readAll("m"))[1:]
		r.equal("stored", stored, ids[:len(stored)])
	}, memory(1<<20))
}

func TestPipelineRefusesBadNumbers(t *testing.T) {
	run(t, func(r *rig) {
		r.refused(errOf(r.NewPipeline(r.ctx, 0, 1, 0)), fault.InvalidArgument)
		two := series(2)
		for _, batch := range []broker.Batch{
			{},
			{Messages: two, Numbers: []uint64{0}},
			{Messages: two, Numbers: []uint64{1, 1}},
			{Messages: two, Numbers: []uint64{1, 0}},
			{Messages: two, Numbers: []uint64{4, 5}, Seen: 5},
			{Messages: two, Numbers: []uint64{0, broker.MaxUnseen}},
		} {
			batch.Topic = topic
			r.refused(errOf(r.connect(7).line.Start(r.ctx, batch)), fault.InvalidArgument)
		}
		r.equal("topics", r.topicNames(0), []string{})
	})
}
