package broker_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

func codesOf(results []broker.Sent) []fault.Code {
	return collect(results, func(sent broker.Sent) fault.Code { return fault.CodeOf(sent.Err) })
}

func TestMessageArrivesAsSent(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		content := mailbox.Content{
			ID: "A", Tag: "tag", Keys: []string{"k2", "k1"}, Body: []byte{0, 0xff, '\n'},
			Properties: properties("z", "1", "a", "", "z", "2"),
		}
		want := broker.Message{Mailbox: "m", Content: content}
		r.sendAll(broker.Outgoing{Mailbox: "m", Content: content}, broker.Outgoing{Mailbox: "empty"})
		interrupt()

		stored, err := r.Message(r.ctx, topic, "m", 0)
		r.ok(err)
		for _, got := range []broker.Message{stored, r.readAll("m")[0], r.agents.worker("w", "m").take("A").Message} {
			r.equal("sent at", age(got.SentAt), "0s")
			got.SentAt = time.Time{}
			r.equal("message", got, want)
		}
		r.equal("an empty body", r.readAll("empty")[0].Body, []byte{})
	})
}

func TestSendFillsInIDsAndLeavesItsArgumentAlone(t *testing.T) {
	run(t, func(r *rig) {
		batch := slices.Repeat([]broker.Outgoing{withProperties(text("m", ""), "cubby_offset", "7", "a", "b")}, 3)
		results := r.sendAll(batch...)
		r.equal("offsets", collect(results, func(s broker.Sent) uint64 { return s.Offset }), []int{0, 1, 2})
		ids := collect(results, func(s broker.Sent) string { return s.ID })
		r.wantStored("m", ids...)
		r.equal("distinct ids", len(slices.Compact(append(ids, ""))), 4)
		r.equal("the argument", batch[0], withProperties(text("m", ""), "cubby_offset", "7", "a", "b"))
	})
}

func TestMessageLimits(t *testing.T) {
	sized := func(n int) broker.Outgoing {
		return broker.Outgoing{Mailbox: "m", Content: mailbox.Content{Body: bytes.Repeat([]byte("x"), n)}}
	}
	withCount := func(n int) broker.Outgoing {
		return withProperties(sized(1), slices.Repeat([]string{"k", "v"}, n)...)
	}
	withBytes := func(n int) broker.Outgoing { return withProperties(sized(1), "k", strings.Repeat("v", n-1)) }
	run(t, func(r *rig) {
		const largest = 4<<20 - 4<<10
		r.sendAll(sized(largest), withCount(128), withBytes(16<<10))
		r.refused(r.trySend(sized(largest+1)).Err, fault.MessageTooLarge)
		r.refused(errOf(r.Supersede(r.ctx, topic, "", sized(largest+1))), fault.MessageTooLarge)
		r.refused(r.trySend(withCount(129)).Err, fault.PropertiesTooLarge)
		r.refused(r.trySend(withBytes(16<<10+1)).Err, fault.PropertiesTooLarge)
		r.refused(errOf(r.Send(r.ctx, topic, slices.Repeat([]broker.Outgoing{sized(1)}, 1001))), fault.RequestTooLarge)
		r.refused(errOf(r.Send(r.ctx, topic, slices.Repeat([]broker.Outgoing{sized(largest)}, 5))), fault.RequestTooLarge)

		r.sleep(5 * time.Second)
		r.crash()
		stored := r.readAll("m")
		r.equal("stored", len(stored), 3)
		r.equal("the largest is whole", bytes.Equal(stored[0].Body, sized(largest).Body), true)
	})
}

func TestRefusedSendLeavesNoHoleInItsMailbox(t *testing.T) {
	run(t, func(r *rig) {
		huge := text("m", "B")
		huge.Body = make([]byte, broker.MaxMessageBytes+1)
		got := r.sendBatch(text("m", "A"), huge, text("other", "X"), text("m", "C"))
		r.equal("results", codesOf(got), []fault.Code{"", fault.MessageTooLarge, "", fault.EarlierRefused})

		clash := text("m", "A")
		clash.Body = []byte("different")
		got = r.sendBatch(text("m", "D"), clash, text("m", "E"), text("other", "Y"))
		r.equal("results", codesOf(got), []fault.Code{"", fault.IDConflict, fault.EarlierRefused, ""})

		r.setPolicy(mailbox.Overrides{MaxBytes: patch.Set[int64](1000)})
		huge.Body = make([]byte, 1000)
		got = r.sendBatch(huge, text("m", "F"))
		r.equal("results", codesOf(got), []fault.Code{fault.MailboxFull, fault.EarlierRefused})

		r.wantStored("m", "A", "D")
		r.wantStored("other", "X", "Y")
	})
}

func TestMessageIDIsRememberedForLast32(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.send("m", numbered("x", 32)...)
		interrupt()
		r.equal("the 32nd last", r.trySend(text("m", "x000000")), broker.Sent{ID: "x000000", Duplicate: true})
		r.equal("another mailbox", r.trySend(text("other", "x000000")).Duplicate, false)
		r.equal("within a batch", r.sendAll(text("m", "A"), text("m", "A")), []broker.Sent{
			{ID: "A", Offset: 32}, {ID: "A", Offset: 32, Duplicate: true},
		})
		r.equal("stored", r.mailbox("m").End, 33)
	})
}

func TestRequestIDIsRememberedForADayEvenPastExpiry(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		request := func(name string) broker.Outgoing {
			return broker.Outgoing{Mailbox: name, RequestID: "r", Content: mailbox.Content{Body: []byte("pay")}}
		}
		want := r.sendAll(request("m"))[0]
		want.Duplicate = true
		r.send("m", numbered("x", 100)...)
		r.equal("behind 100 others", r.trySend(request("m")), want)
		r.equal("as a property", r.trySend(withProperties(broker.Outgoing{Mailbox: "m", Content: request("m").Content}, "cubby_request_id", "r")), want)
		r.equal("in another mailbox", r.trySend(request("other")).Duplicate, false)

		r.sleep(day - time.Second)
		interrupt()
		r.equal("past expiry", r.trySend(request("m")), want)
		r.wantMailboxes()
		r.sleep(3 * time.Hour)
		r.equal("the next day", r.trySend(request("m")).Duplicate, false)
	})
}

func TestSameIDWithOtherContentIsAConflict(t *testing.T) {
	run(t, func(r *rig) {
		byRequest := text("m", "")
		byRequest.RequestID = "r"
		for _, first := range []broker.Outgoing{text("m", "A"), byRequest} {
			r.sendAll(first)
			otherBody := first
			otherBody.Body = []byte("other")
			r.refused(r.trySend(otherBody).Err, fault.IDConflict)
			r.refused(r.trySend(withProperties(first, "k", "v")).Err, fault.IDConflict)
			r.refused(errOf(r.Supersede(r.ctx, topic, "", first)), fault.IDConflict)
		}
		r.equal("stored", r.mailbox("m").End, 2)
	})
}

func TestOffsetsAreNeverReused(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		r.equal("in a fresh store", r.send("m", "A", "B", "C")[0].Offset, 0)
		r.ok(r.DeleteMailbox(r.ctx, topic, "m"))
		interrupt()
		second := r.send("m", "A")[0].Offset
		r.equal("above the deleted ones", second >= 3, true)

		r.sleep(2 * time.Hour)
		r.wantMailboxes()
		interrupt()
		third := r.send("m", "A")[0].Offset
		r.equal("above the expired one", third > second, true)

		r.ok(r.DeleteTopic(r.ctx, topic, true))
		interrupt()
		r.equal("above the deleted topic's", r.send("m", "A")[0].Offset > third, true)
	})
}

func TestDeletingMailboxRemovesDeadLettersAndRequestIDs(t *testing.T) {
	for name, idle := range map[string]time.Duration{"stored": 0, "expired": 2 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			eachInterruption(t, func(r *rig, interrupt func()) {
				w := r.agents.worker("w", "*")
				out := text("m", "A")
				out.RequestID = "r"
				r.sendAll(out)
				w.take("A").reject("no")
				r.send("m~child", "X")
				w.take("X").reject("no")
				r.sleep(idle)
				r.send("m", "B")
				r.sleep(5 * time.Second)

				r.ok(r.DeleteMailbox(r.ctx, topic, "m"))
				interrupt()
				r.refused(r.DeleteMailbox(r.ctx, topic, "m"), fault.MailboxNotFound)
				r.equal("dead letters", deadIDs(r.agents), []string{"X"})
				r.equal("counted", r.agents.stats().DeadLetters, 1)
				r.equal("lost", r.topicStats().LostToDeletion, 1)
				r.equal("a duplicate", r.trySend(out).Duplicate, false)
				w.consume("A")
			})
		})
	}
}

func TestMQTTPropertiesAreKeptAndTellMessagesApart(t *testing.T) {
	eachInterruption(t, func(r *rig, interrupt func()) {
		for name, set := range map[string]func(*broker.Outgoing){
			"type":        func(m *broker.Outgoing) { m.ContentType = "text/plain" },
			"response":    func(m *broker.Outgoing) { m.ResponseTopic = "replies/7" },
			"correlation": func(m *broker.Outgoing) { m.CorrelationData = []byte{0, 0xff} },
			"text":        func(m *broker.Outgoing) { m.IsText = true },
		} {
			out := text(name, "A")
			set(&out)
			r.sendAll(out)
			interrupt()
			r.equal("the message", r.readAll(name)[0].Content, out.Content)
			r.equal("a repeat is a duplicate", r.sendAll(out)[0].Duplicate, true)
			r.refused(r.trySend(text(name, "A")).Err, fault.IDConflict)
		}
	})
}

func TestMQTTPropertiesThatNoSubscriberCouldTakeAreRefused(t *testing.T) {
	run(t, func(r *rig) {
		try := func(content mailbox.Content) error {
			return r.trySend(broker.Outgoing{Mailbox: "m", Content: content}).Err
		}
		r.refused(try(mailbox.Content{CorrelationData: make([]byte, broker.MaxPropertyBytes+1)}), fault.PropertiesTooLarge)
		r.refused(try(mailbox.Content{ContentType: "a\x00"}), fault.InvalidProperty)
		r.refused(try(mailbox.Content{Properties: []mailbox.Property{{}}}), fault.InvalidProperty)
		r.refused(try(mailbox.Content{Keys: []string{""}}), fault.InvalidMessageKey)
		r.refused(try(mailbox.Content{ResponseTopic: "\xff"}), fault.InvalidProperty)
		r.refused(try(mailbox.Content{ResponseTopic: "replies/#"}), fault.InvalidProperty)
	})
}

func TestForwardedIDAndAttemptAreDropped(t *testing.T) {
	run(t, func(r *rig) {
		r.sendAll(withProperties(text("m", "A"), broker.PropertyID, "other", "kept", "yes", broker.PropertyAttempt, "3"))
		r.equal("the properties", r.readAll("m")[0].Properties, properties("kept", "yes"))
	})
}
