package client_test

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/cubbymq/cubby/client"
)

// refusal returns why a subscription to the rig's group does not start.
func (r *rig) refusal(s client.Subscription) *client.Error {
	r.Helper()
	s.Topic, s.Group = topic, group
	_, err := r.direct.Consume(r.ctx, s, make(calls).take)
	e, ok := errors.AsType[*client.Error](err)
	if !ok {
		r.Fatalf("got error %v, want a refusal", err)
	}
	return e
}

func TestEachLaneHasItsOwnFilter(t *testing.T) {
	for kind, mailbox := range map[client.TopicType]string{client.TypeLite: "ada", client.TypeFIFO: "ada", client.TypeNormal: ""} {
		t.Run(string(kind), func(t *testing.T) {
			r := newRigOf(t, kind)
			_, old := r.manual(r.direct, client.Subscription{TagFilter: "paid || shipped"})
			r.wantCode(r.refusal(client.Subscription{Mailboxes: []string{client.AllMailboxes}, SQLFilter: "total > 100"}), client.CodeFilterConflict)
			consumer, canary := r.manual(r.direct, client.Subscription{SQLFilter: "total > 100", Lane: "canary", Rule: &client.Rule{Match: "region = 'eu'"}})
			r.must(consumer.Subscribe(r.ctx, client.AllMailboxes)) // which keeps it in its lane

			for _, m := range [][3]string{{"eu", "paid", "5"}, {"eu", "new", "500"}, {"us", "new", "500"}, {"us", "paid", "5"}} {
				r.sendOne(client.Message{Mailbox: mailbox, Body: fmt.Append(nil, m), Tag: m[1], Properties: map[string]string{"region": m[0], "total": m[2]}})
			}
			r.expect(canary, "[eu new 500]", 1).Ack()
			r.expect(old, "[us paid 5]", 1).Ack()
			r.awaitFigure("filtered", 2)
		})
	}
}

func TestBadSubscriptionsAreRefusedAtOnce(t *testing.T) {
	for _, kind := range []client.TopicType{noTopic, client.TypeNormal} {
		t.Run("type "+string(kind), func(t *testing.T) {
			r := newRigOf(t, kind)
			for _, c := range []struct {
				client.Subscription
				code     string
				position int
			}{
				{client.Subscription{SQLFilter: "total > > 1"}, client.CodeInvalidFilter, 9},
				{client.Subscription{Lane: "canary", Rule: &client.Rule{Match: "a = 1 )"}}, client.CodeInvalidFilter, 7},
				{client.Subscription{TagFilter: "paid", SQLFilter: "a = 1"}, client.CodeInvalidFilter, 0},
				{client.Subscription{Lane: "no spaces"}, "invalid_lane", 0},
				{client.Subscription{Lane: "canary", Rule: &client.Rule{}}, "invalid_setting", 0},
				{client.Subscription{Lane: "canary", Rule: &client.Rule{Percent: new(101.0)}}, "invalid_setting", 0},
			} {
				if e := r.refusal(c.Subscription); e.Code != c.code || e.Position != c.position {
					t.Errorf("got %v at %d, want %s at %d", e, e.Position, c.code, c.position)
				}
			}
		})
	}
}

func TestStoredRuleWins(t *testing.T) {
	r := newRigOf(t, client.TypeNormal)
	var told []client.Rule
	join := func(rule client.Rule) {
		r.manual(r.direct, client.Subscription{Lane: "canary", Rule: &rule, OnOverruled: func(stored client.Rule) { told = append(told, stored) }})
	}
	first := client.Rule{Match: "a = 1", Percent: new(0.0), Fallback: "hold", Grace: new(time.Duration(0))}
	join(first)
	join(first)
	join(client.Rule{Percent: new(5.0)})
	if !reflect.DeepEqual(told, []client.Rule{first}) {
		t.Errorf("told of %+v, want only %+v", told, first)
	}
}

func TestRuleWaitsForItsTopicButDoesNotOutliveItsDeletion(t *testing.T) {
	r := newRigOf(t, noTopic)
	relay := r.relay()
	consumer, seen := r.manual(r.connect(relay.address), client.Subscription{Lane: "canary", Rule: &client.Rule{Percent: new(100.0)}})
	r.send("", "by the rule")
	r.expect(seen, "by the rule", 1)

	r.call("DELETE", groupPath+"/lanes/canary", "")
	relay.cut()
	r.must(consumer.Subscribe(r.ctx, client.AllMailboxes)) // so it is back
	if lane := r.call("GET", groupPath+"/lanes/canary", ""); lane["percent"] != nil || lane["consumers"] != 1.0 {
		t.Errorf("the lane is %v, want one consumer and no rule", lane)
	}
}

// shutOut has a consumer come back to find that another filter has its lane.
func (r *rig) shutOut(options ...client.Option) (returner, usurper *client.Consumer, seen calls) {
	relay := r.relay()
	returner, seen = r.manual(r.connect(relay.address, options...), client.Subscription{Name: "returner", TagFilter: "old"})
	relay.down.Store(true)
	relay.cut()
	r.call("DELETE", groupPath+"/consumers/returner", "")
	usurper, _ = r.manual(r.direct, client.Subscription{TagFilter: "new"})
	relay.down.Store(false)
	return returner, usurper, seen
}

func TestReconnectOutwaitsABriefFilterConflict(t *testing.T) {
	r := newRigOf(t, client.TypeNormal)
	returner, usurper, seen := r.shutOut()
	r.eventually("the conflict", func() bool { return code(returner.Trouble()) == client.CodeFilterConflict })
	r.must(usurper.Close(r.ctx))
	r.must(returner.Subscribe(r.ctx, client.AllMailboxes))
	r.sendOne(client.Message{Tag: "old", Body: []byte("A")})
	r.expect(seen, "A", 1)
}

func TestLastingFilterConflictEndsTheConsumer(t *testing.T) {
	r := newRigOf(t, client.TypeNormal)
	returner, usurper, _ := r.shutOut(client.WithRejoinPatience(100 * time.Millisecond))
	receive(r, returner.Done())
	r.wantCode(returner.Err(), client.CodeFilterConflict)
	r.must(usurper.Err())
}
