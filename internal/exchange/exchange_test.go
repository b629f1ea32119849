package exchange

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// A world is an exchange with its rows and its clock.
type world struct {
	failer
	*Exchange
	stored map[string][]byte
	time   mailbox.Time
	tokens uint64
}

func newWorld(t failer) *world {
	w := &world{failer: t, stored: map[string][]byte{}, time: mailbox.Time(time.Hour)}
	w.restart()
	return w
}

func (w *world) Put(key, value []byte) {
	if w.stored[string(key)] = value; value == nil {
		delete(w.stored, string(key))
	}
}

func (w *world) Clear(prefix []byte) {
	maps.DeleteFunc(w.stored, func(key string, _ []byte) bool { return strings.HasPrefix(key, string(prefix)) })
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatalf("%v", err)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) restart() {
	w.Exchange = New(w, w.time)
	for _, key := range slices.Sorted(maps.Keys(w.stored)) {
		if key < string(Resident) {
			w.ok(w.Restore([]byte(key), w.stored[key]))
		}
	}
}

// sleep lets time pass with the host calling as it should.
func (w *world) sleep(d time.Duration) {
	w.time = w.time.Add(d)
	for w.Greet(w.time, &Watch{Host: "host"}); w.Due() <= w.time; {
		w.Tend(w.time)
	}
}

type client struct {
	*world
	ref  Ref
	from uint64
}

func (w *world) connect(name string, req Connect) *client {
	w.tokens++
	req.Ref, req.Host = Ref{name, w.tokens}, "host"
	_, err := w.Connect(w.time, &req)
	w.ok(err)
	return &client{world: w, ref: req.Ref}
}

func (c *client) submit(req Request) error {
	results, err := c.Submit(c.time, c.ref, []Request{req})
	c.ok(err)
	return results[0].Refusal.Err()
}

func (c *client) subscribe(filter string) *client {
	c.ok(c.submit(Request{Verb: Subscribe, Subscription: &Subscription{Filter: filter, QoS: 1}}))
	return c
}

func message(topic, body string) *Message {
	return &Message{Topic: topic, QoS: 1, Content: mailbox.Packed(body)}
}

func (c *client) publish(m *Message) error { return c.submit(Request{Verb: Publish, Message: m}) }

func (c *client) trade(room int, acks ...Ack) []Delivery {
	traded, err := c.Trade(c.time, &Trade{Ref: c.ref, From: c.from, Room: room, Acks: acks}, func(key []byte) []byte { return c.stored[string(key)] })
	c.ok(err)
	c.from = traded.Next
	return traded.Deliveries
}

func (c *client) bodies() (bodies []string) {
	for _, d := range c.trade(100) {
		bodies = append(bodies, string(d.Content))
	}
	return bodies
}

func (c *client) drop() { c.Disconnect(c.time, &Disconnect{Ref: c.ref}) }

func TestTheTreeAndTheRuleMatchAlike(t *testing.T) {
	name := func(levels ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(levels), 1, 4), func(parts []string) string { return strings.Join(parts, "/") })
	}
	rapid.Check(t, func(t *rapid.T) {
		filter := name("a", "b", "", "$s", "+", "#").Filter(func(f string) bool { return CheckFilter(f) == nil }).Draw(t, "filter")
		var tree route
		tree.edit(filter, func(r *route) { r.shares = with(r.shares, nil, struct{}{}) })
		for _, topic := range rapid.SliceOfN(name("a", "b", "", "$s"), 20, 20).Draw(t, "topics") {
			found := 0
			if topic != "" {
				tree.match(topic, func(r *route) { found += len(r.shares) })
				if found > 1 || (found == 1) != matches(filter, topic) {
					t.Fatalf("the tree finds %q for %q %d times", filter, topic, found)
				}
			}
		}
		if tree.edit(filter, func(r *route) { r.shares = nil }); len(tree.next) > 0 {
			t.Fatalf("nodes are left")
		}
	})
}

func TestEveryMessageIsDeliveredInOrderUntilItIsAcked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		durable := Connect{Expiry: Forever}
		sender, c := w.connect("sender", durable), w.connect("c", durable).subscribe("a/#")
		var owed []string // the first of them are in flight
		var flying []Delivery
		sent := 0
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) {
				var batch []Request
				for range rapid.IntRange(1, 5).Draw(t, "n") {
					sent++
					owed, batch = append(owed, strconv.Itoa(sent)), append(batch, Request{Message: message("a", strconv.Itoa(sent))})
				}
				_, err := w.Submit(w.time, sender.ref, batch)
				w.ok(err)
			},
			"take": func(t *rapid.T) {
				room := rapid.IntRange(0, 6).Draw(t, "room")
				got := c.trade(room)
				w.equal("deliveries", len(got), min(room, len(owed)-len(flying)))
				for _, d := range got {
					w.equal("the next", string(d.Content), owed[len(flying)])
					flying = append(flying, d)
				}
			},
			"ack": func(t *rapid.T) {
				if len(flying) > 0 {
					i := rapid.IntRange(0, len(flying)-1).Draw(t, "which")
					c.trade(-1, Ack{flying[i].Offset, Settled}, Ack{flying[i].Offset, Settled})
					flying, owed = slices.Delete(flying, i, i+1), slices.Delete(owed, i, i+1)
				}
			},
			"reconnect": func(*rapid.T) { c, flying = w.connect("c", durable), nil },
			"restart":   func(*rapid.T) { w.restart() },
		})
		w.connect("c", Connect{Clean: true}).drop()
		w.connect("sender", Connect{Clean: true}).drop()
		w.equal("abandoned", w.Figures().Abandoned, len(owed))
		delete(w.stored, string(rowKey(totalsRow)))
		w.equal("rows left", len(w.stored), 0)
	})
}

func TestWillsAndSessionsKeepTheirTimesAcrossARestart(t *testing.T) {
	w := newWorld(t)
	watcher := w.connect("watcher", Connect{Expiry: Forever}).subscribe("#")
	w.connect("late", Connect{Expiry: time.Hour, Will: message("will", "late"), WillDelay: time.Minute}).drop()
	w.connect("brief", Connect{Expiry: 10 * time.Second, Will: message("will", "brief"), WillDelay: time.Hour}).drop()
	w.connect("back", Connect{Expiry: time.Hour, Will: message("will", "back"), WillDelay: time.Minute}).drop()
	w.restart()
	w.sleep(10*time.Second - 1)
	w.equal("early", watcher.bodies(), "[]")
	w.connect("back", Connect{Expiry: time.Hour})
	w.sleep(1)
	w.equal("at the session's end", watcher.bodies(), "[brief]")
	w.sleep(50 * time.Second)
	w.equal("after the delay", watcher.bodies(), "[late]")
	w.equal("sessions", w.Figures().Sessions, 3)
	w.sleep(time.Hour)
	w.equal("sessions after an hour", w.Figures().Sessions, 2)
}

func TestASilentHostLosesItsConnections(t *testing.T) {
	w := newWorld(t)
	watcher, lost := w.connect("watcher", Connect{}).subscribe("#"), Ref{"lost", 99}
	for _, req := range []Connect{{Ref: lost, Will: message("will", "gone")}, {Ref: Ref{"device", 98}, Will: message("$cubby/t/m", "offline")}} {
		req.Host = "dead"
		_, err := w.Connect(w.time, &req)
		w.ok(err)
	}
	w.sleep(hostPatience - 1)
	w.equal("early", watcher.bodies(), "[]")
	w.sleep(1)
	w.equal("wills", watcher.bodies(), "[gone]")
	_, err := w.Submit(w.time, lost, nil)
	w.equal("its next call", fault.CodeOf(err), fault.ConsumerNotFound)

	w.restart()
	news, _ := w.News(w.time, "host")
	w.equal("wills for mailboxes", len(news.Wills), 1)
	w.Greet(w.time, &Watch{Host: "host", Sent: []uint64{news.Wills[0].Number}})
	w.restart()
	news, _ = w.News(w.time, "host")
	w.equal("wills once sent", len(news.Wills), 0)
}

func TestASharesMessagesOutliveAMember(t *testing.T) {
	w := newWorld(t)
	first, second := w.connect("first", Connect{}).subscribe("$share/g/a"), w.connect("second", Connect{}).subscribe("$share/g/a")
	w.ok(errors.Join(first.publish(message("a", "A")), first.publish(message("a", "B"))))
	w.equal("the first's part", first.bodies(), "[A]")
	w.restart()
	first.drop()
	w.equal("the rest", second.bodies(), "[B A]")
	w.equal("abandoned", w.Figures().Abandoned, 0)
}

func TestAFullQueueRefusesAndChangesNoOther(t *testing.T) {
	w := newWorld(t)
	full := w.connect("full", Connect{}).subscribe("a")
	for range MaxQueued {
		w.ok(full.publish(message("a", "x")))
	}
	other := w.connect("other", Connect{}).subscribe("a")
	refusal := other.publish(message("a", "refused"))
	w.equal("the refusal", fault.CodeOf(refusal), fault.MailboxFull)
	w.equal("it names the client", strings.Contains(refusal.Error(), `client "full"`), true)
	full.trade(1)
	w.ok(other.publish(message("a", "taken")))
	w.equal("the other's", other.bodies(), "[taken]")
}

func TestAWillKeepsToTheLimits(t *testing.T) {
	w := newWorld(t)
	for i := range 200 {
		w.connect(strconv.Itoa(i), Connect{}).subscribe("will")
	}
	rows := len(w.stored)
	w.connect("large", Connect{Will: message("will", strings.Repeat("x", 1<<20))}).drop()
	w.equal("overflowed", w.Figures().Overflowed, 1)
	w.equal("rows, with that of the totals", len(w.stored), rows+1)
}

func TestACallStopsAfterAFinalRefusalOrMuchWork(t *testing.T) {
	w := newWorld(t)
	c := w.connect("c", Connect{})
	done := func(requests ...Request) int {
		results, err := w.Submit(w.time, c.ref, requests)
		w.ok(err)
		return len(results)
	}
	w.equal("after a refusal", done(Request{Message: message("", "x")}, Request{Message: message("", "x"), Final: true}, Request{Message: message("a", "x")}), 2)

	for i := range 20_000 {
		w.ok(c.publish(&Message{Topic: fmt.Sprint("dev/", i), Retain: true}))
	}
	search := Request{Verb: Subscribe, Subscription: &Subscription{Filter: "dev/+/none"}}
	w.equal("searches", done(slices.Repeat([]Request{search}, 1000)...), maxEffort/overhead/20_000+1)
}

func TestAFullDiskDoesNotRefuseARepeat(t *testing.T) {
	c := newWorld(t).connect("c", Connect{})
	req := Request{Packet: 1, Message: &Message{Topic: "a", QoS: 2}}
	c.ok(c.submit(req))
	req.Refusal = &fault.Error{Code: fault.DiskFull}
	c.ok(c.submit(req))
	req.Packet++
	c.equal("a new one", fault.CodeOf(c.submit(req)), fault.DiskFull)
}
