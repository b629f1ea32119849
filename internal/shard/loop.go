package shard

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

const (
	// longestSleep keeps a jump of the wall clock from delaying timers for long.
	longestSleep = 10 * time.Minute
	// lastOrders is how long a loop that is stopping goes on with the calls that it has.
	lastOrders = 200 * time.Millisecond
)

// A loop is everything that a shard knows between one load and the next
// failure. Only its own goroutine touches it.
type loop struct {
	Config
	journal store.Shard
	inbox   *inbox
	workers sync.WaitGroup
	// live is false while the journal is replayed, and resumed until delivery starts.
	live, resumed bool
	failure       error

	now   mailbox.Time
	meta  meta
	step  mailbox.Step
	coder *codec.Coder // writes the record of batch
	// stepEntry is filled in for each step, since an entry is slow to clear.
	stepEntry entry

	topics map[TopicID]*topic
	groups map[mailbox.GroupID]*group
	// dlqs holds the topics that show dead letters, by the name of their groups.
	dlqs      map[string]*topic
	shelf     shelving
	cache     cache
	rows      rows
	leases    leaseTable
	chores    chores
	bulletin  bulletin
	saver     saver
	producers map[uint64]*producer
	exchange  exchanging
	// admissions is used only in a cluster.
	admissions admissions

	position store.Position
	batch    *batch
	// batchProducers lists those that the batch has accepted messages from.
	batchProducers []*producer
	// open holds the calls that have begun and are waiting for something.
	open map[*call]struct{}
	// stalled queues sends while checkpoints are behind.
	stalled []*call
	// deferred queues what a task wants done once its step is over.
	deferred   []func()
	dispatcher dispatcher
	sweeping   map[*topic]struct{}

	gets           getter
	loads, queries scanner
}

func newLoop(config Config, journal store.Shard) *loop {
	e := &loop{
		Config:     config,
		journal:    journal,
		inbox:      &inbox{wake: make(chan struct{}, 1)},
		now:        mailbox.TimeOf(time.Now()),
		coder:      codec.NewWriter(nil),
		topics:     map[TopicID]*topic{},
		groups:     map[mailbox.GroupID]*group{},
		dlqs:       map[string]*topic{},
		rows:       newRows(),
		bulletin:   newBulletin(),
		producers:  map[uint64]*producer{},
		batch:      newBatch(),
		open:       map[*call]struct{}{},
		sweeping:   map[*topic]struct{}{},
		admissions: newAdmissions(),
	}
	e.chores.agenda, e.shelf = newAgenda(choresKey()), e.newShelving()
	return e
}

// run serves until ctx ends or storage fails, and returns which.
func (e *loop) run(ctx context.Context) error {
	alarm, alarmAt := time.NewTimer(longestSleep), mailbox.Never
	defer alarm.Stop()
	var calls []*call
	var jobs []func()
	for e.failure == nil {
		calls, jobs = e.inbox.take(calls, jobs)
		e.turn(calls, jobs)

		if next := e.nextAlarm(); next <= e.now {
			e.inbox.signal()
		} else if next < alarmAt {
			alarmAt = min(next, e.now.Add(longestSleep))
			alarm.Reset(time.Duration(alarmAt - e.now))
		}
		select {
		case <-e.inbox.wake:
		case <-alarm.C:
			alarmAt = mailbox.Never
		case <-ctx.Done():
			e.windDown()
			return errStopping
		}
	}
	return e.failure
}

// windDown spares the calls that wait for a read or a checkpoint an uncertain outcome.
func (e *loop) windDown() {
	e.inbox.refuse(e.unavailable(errStopping))
	timeout := time.After(lastOrders)
	for e.failure == nil {
		if e.turn(e.inbox.take(nil, nil)); !e.isAtWork() {
			return
		}
		select {
		case <-e.inbox.wake:
		case <-timeout:
			return
		}
	}
}

func (e *loop) isAtWork() bool {
	for c := range e.open {
		if !c.burden.lingers {
			return true
		}
	}
	return len(e.stalled) > 0
}

// turn is one batch: it ends in at most one journal record.
func (e *loop) turn(calls []*call, jobs []func()) {
	e.now = mailbox.TimeOf(time.Now())
	for _, job := range jobs {
		job()
	}
	e.lapseLeases()
	for len(e.stalled) > 0 && !e.isBehind() {
		e.begin(e.stalled[0])
		e.stalled[0], e.stalled = nil, e.stalled[1:]
	}
	for _, c := range calls {
		if c.burden.bytes > 0 && (len(e.stalled) > 0 || e.isBehind()) {
			e.stalled = append(e.stalled, c)
		} else {
			e.begin(c)
		}
	}
	if !e.isBehind() {
		e.doChores()
		e.advanceSweeps()
	}
	e.runDeferred()
	e.dispatch()
	e.tendExchange()
	if e.failure != nil {
		return
	}
	e.flush()
	e.startReads()
	e.startAdmissions()
	e.maybeCheckpoint()
	e.trimCache()
}

func (e *loop) runDeferred() {
	for i := 0; i < len(e.deferred); i++ {
		e.deferred[i]()
	}
	clear(e.deferred)
	e.deferred = e.deferred[:0]
}

// nextAlarm returns when the loop has something to do without being asked.
func (e *loop) nextAlarm() mailbox.Time {
	if e.failure != nil || len(e.deferred) > 0 || len(e.dispatcher.due) > 0 {
		return e.now
	}
	next := min(e.leases.next(), e.saver.next(), e.cache.next(), e.exchange.next())
	if !e.isBehind() {
		next = min(next, e.chores.next(), e.nextSweep())
	}
	return next
}

// tick returns a stamp that is higher than any before it.
func (e *loop) tick() mailbox.Time {
	e.meta.stamp = max(e.meta.stamp+1, e.now)
	return e.meta.stamp
}

// fail stops the loop at the end of this turn.
func (e *loop) fail(err error) {
	if e.failure == nil {
		e.failure = err
	}
}

func (e *loop) begin(c *call) {
	c.pending = 1
	c.starter.start(e)
	if e.finish(c); c.pending > 0 {
		e.open[c] = struct{}{}
	}
}

// finish ends one part of a call.
func (e *loop) finish(c *call) {
	if c.pending--; c.pending > 0 {
		return
	}
	if c.then != nil {
		e.deferred = append(e.deferred, c.then)
		return
	}
	delete(e.open, c)
	e.batch.calls = append(e.batch.calls, c)
}

// background runs work off the loop, and then done on it.
func (e *loop) background(work, done func()) {
	e.workers.Go(func() {
		work()
		e.inbox.post(done)
	})
}

// shutDown answers every call and gives back what the shard had of its host's.
func (e *loop) shutDown(cause error) error {
	refusal := e.unavailable(cause)
	for _, c := range append(e.inbox.close(refusal), e.stalled...) {
		c.answer(refusal)
	}
	if e.Cluster != nil && errors.Is(cause, errStopping) {
		cause = errors.New("the node has given up the shard")
	}
	e.batch.release(cause)
	for c := range e.open {
		if c.burden.lingers { // it only reads
			c.answer(refusal)
		} else {
			c.answer(uncertain(cause))
		}
	}
	e.admissions.cancel()
	e.workers.Wait()
	e.leaveHost()
	return errors.Join(e.lastCheckpoint(), e.journal.Close())
}
