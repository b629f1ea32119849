package broker_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/backup"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

func (r *rig) backUp() []byte {
	r.t.Helper()
	var file bytes.Buffer
	r.ok(backup.Write(r.ctx, r.Broker, &file))
	return file.Bytes()
}

// restoreAfter stops the broker, and later starts it on a new disk that has only the
// backup, and that lost its power as soon as the restore was done.
func (r *rig) restoreAfter(wait time.Duration, file []byte) {
	r.t.Helper()
	r.shutDown()
	r.sleep(wait)
	from, err := backup.NewReader(bytes.NewReader(file))
	r.ok(err)
	disk := storetest.NewDisk()
	r.ok(errOf(backup.Restore(r.ctx, from, func(_ context.Context, id store.Info) (store.Store, error) {
		return pebblestore.Open("data", pebblestore.Options{FS: disk, Shards: id.Shards, Instance: id.Instance, Memory: 4 << 20, SegmentBytes: 256 << 10})
	})))
	r.reopenOn(disk.Crash())
}

func (r *rig) pauseExpiry(name string, paused bool) {
	r.t.Helper()
	r.ok(errOf(r.PutTopic(r.ctx, name, broker.TopicPatch{ExpiryPaused: patch.Set(paused)})))
}

// aged has, for each way in which age removes messages, a story that ends with one message stored.
var aged = map[string]func(*rig){
	"expiry":    func(r *rig) { r.send("m", "A") },
	"retention": func(r *rig) { r.setPolicy(mailbox.Overrides{AutoDelete: patch.Set(false)}); r.send("m", "A") },
	"a mailbox's own settings": func(r *rig) {
		r.setPolicy(mailbox.Overrides{AutoDelete: patch.Set(false), Retention: patch.Set(time.Duration(0))})
		r.override("m", mailbox.Overrides{AutoDelete: patch.Set(true), Retention: patch.Set(time.Hour)})
		r.send("m", "A")
	},
	"a FIFO topic": func(r *rig) { r.create(broker.FIFO); r.send("m", "A") },
	"a queue":      func(r *rig) { r.create(broker.Normal); r.enqueue("A") },
	"a ticket": func(r *rig) {
		r.create(broker.Normal)
		r.enqueue("A")
		r.agents.worker("w", "*").take("A").nack(time.Hour)
	},
	"a transaction": func(r *rig) { r.sendAll(tentative("A")) },
}

func (r *rig) wantKept(count int64) {
	r.t.Helper()
	stats := r.topicStats()
	r.equal("messages stored or held", stats.Messages+stats.Held, count)
	r.equal("messages lost", stats.LostToExpiry+stats.LostToRetention+stats.AbandonedTransactions > 0, count == 0)
}

func TestAPauseHoldsOffAllThatRemovesByAge(t *testing.T) {
	for name, story := range aged {
		t.Run(name, func(t *testing.T) {
			eachInterruption(t, func(r *rig, interrupt func()) {
				story(r)
				r.pauseExpiry(topic, true)
				interrupt()
				r.sleep(9 * day)
				r.wantKept(1)
				r.pauseExpiry(topic, false)
				interrupt()
				r.sleep(time.Minute)
				r.wantKept(0)
			})
		})
	}
}

func TestAnOldBackupLosesNothingUntilExpiryIsResumed(t *testing.T) {
	for name, story := range aged {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				story(r)
				r.restoreAfter(400*day, r.backUp())
				r.sleep(day)
				r.restart()
				r.wantKept(1)
				r.pauseExpiry(topic, false)
				r.sleep(time.Minute)
				r.wantKept(0)
			}, shards(2))
		})
	}
}

func TestADelayedMessageFallsDueDuringAPause(t *testing.T) {
	run(t, func(r *rig) {
		r.sendAll(delayed("A", time.Hour))
		r.restoreAfter(30*day, r.backUp())
		r.agents.worker("w", "*").wantAll("A")
	})
}

func TestAnOverdueTransactionCanBeCommittedDuringAPause(t *testing.T) {
	run(t, func(r *rig) {
		handle := r.sendAll(tentative("A"))[0].Handle
		r.restoreAfter(30*day, r.backUp())
		r.ok(errOf(r.Commit(r.ctx, topic, handle)))
		r.agents.worker("w", "*").wantAll("A")
	})
}

func TestATopicOfDeadLettersIsPausedAndResumedToo(t *testing.T) {
	run(t, func(r *rig) {
		resume := broker.TopicPatch{ExpiryPaused: patch.Set(false)}
		r.refused(errOf(r.PutTopic(r.ctx, dlq, resume)), fault.InvalidTopic)
		r.send("m", "A")
		r.agents.worker("w", "m").take("A").reject("no")
		r.ok(errOf(r.Receive(r.ctx, broker.Receive{Member: broker.Member{Topic: dlq, Group: "triage"}})))
		r.sleep(time.Second)

		r.restoreAfter(400*day, r.backUp())
		stored := func() int64 {
			r.sleep(time.Hour)
			stats, err := r.TopicStats(r.ctx, dlq)
			r.ok(err)
			return stats.Messages
		}
		r.equal("stubs during the pause", stored(), 1)
		r.refused(errOf(r.PutTopic(r.ctx, dlq, broker.TopicPatch{ExpiryPaused: resume.ExpiryPaused, Description: patch.Set("mine")})), fault.InvalidTopic)
		r.pauseExpiry(dlq, false)
		r.equal("stubs afterwards", stored(), 0)
	})
}

func TestABackupWaitsForACheckpointThatHasEverything(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		resume := r.blockSyncs()
		sending := start(r, func() (broker.Sent, error) { return r.trySend(text("m", "B")), nil })
		export := func() (file []byte, err error) {
			var out bytes.Buffer
			err = backup.Write(r.ctx, r.Broker, &out)
			return out.Bytes(), err
		}
		first := start(r, export) // whose checkpoint is still running when the second asks
		first.wantWaiting()
		later := start(r, func() (broker.Sent, error) { return r.trySend(text("m", "C")), nil })
		later.wantWaiting()
		second := start(r, export)
		second.wantWaiting()
		resume()
		r.ok(errors.Join(sending.wantResult().Err, later.wantResult().Err))
		first.wantResult()
		r.restoreAfter(0, second.wantResult())
		r.wantStored("m", "A", "B", "C")
	})
}

func TestChangesToTheCatalogDuringABackupAreTakenUp(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		r.ok(errOf(r.Send(r.ctx, "doomed", []broker.Outgoing{text("m", "B")})))
		var file bytes.Buffer
		r.ok(backup.Write(r.ctx, r.Broker, writerFunc(func(p []byte) (int, error) {
			if file.Len() == 0 { // the first shard has been read
				r.ok(r.DeleteTopic(r.ctx, "doomed", true))
				r.agents.configure(broker.GroupPatch{Wildcard: patch.Set(true)})
			}
			return file.Write(p)
		})))
		r.restoreAfter(0, file.Bytes())
		r.equal("topics", r.topicNames(10), []string{topic})
		r.agents.worker("w", "*").consume("A")
	}, shards(3))
}

func TestDrainEndsABackup(t *testing.T) {
	run(t, func(r *rig) {
		r.send("m", "A")
		r.refused(r.Export(r.ctx, func(int, []byte, []byte) error {
			r.Drain()
			r.sleep(0)
			return nil
		}), fault.Unavailable)
	})
}

type writerFunc func([]byte) (int, error)

func (write writerFunc) Write(p []byte) (int, error) { return write(p) }
