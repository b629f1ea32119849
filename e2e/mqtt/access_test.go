package mqtt

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// TestKeys is about sessions over time. The package e2e/access tries each packet by itself.
func TestKeys(t *testing.T) {
	t.Parallel()
	broker := harness.StartWith(t, harness.Options{RootSecret: harness.RootSecret})
	for name, act := range map[string]func(scene){
		"one filter of a SUBSCRIBE is refused":               refuseOneFilter,
		"a grant for a group gives no plain subscription":    refusePlainSubscription,
		"a refused will displaces nobody":                    refuseWill,
		"a device at its limit replaces its own connection":  replaceAtTheLimit,
		"a narrowed key resumes without what it has lost":    resumeNarrowed,
		"a revoked key leaves no session":                    revokeWithSessions,
		"a connection that is cut gives its leases back":     cutWithALease,
		"a session resumes more than its rate limit at once": resumeOverTheRate,
	} {
		for _, v := range []packet.Version{packet.V311, packet.V5} {
			t.Run(fmt.Sprint(name, " at level ", v), func(t *testing.T) {
				t.Parallel()
				act(newScene(t, broker, v))
			})
		}
	}
}

func onNames(filter, rights string) harness.Grant {
	return harness.Grant{"mqtt": filter, "rights": strings.Fields(rights)}
}

func signed(hello *packet.Connect, key harness.Key) *packet.Connect {
	hello.UserName, hello.Password = &key.ID, []byte(key.Secret)
	return hello
}

// newKey returns a key that has the name of the scene's topic.
func (s scene) newKey(grants ...harness.Grant) (key harness.Key) {
	s.Helper()
	s.manage(http.MethodPost, "/v1/keys", map[string]any{"id": s.topic, "grants": grants}, &key)
	return key
}

func (s scene) editKey(field string, value any) {
	s.Helper()
	s.manage(http.MethodPut, "/v1/keys/"+s.topic, map[string]any{field: value}, nil)
}

func (s scene) manage(method, path string, request, reply any) {
	s.Helper()
	wantEqual(s, method+" "+path, s.broker.Call(method, path, request, reply), nil)
}

func (s scene) asRoot() *client {
	s.Helper()
	return s.connect(signed(s.clean("root"), s.broker.Key()))
}

// notAuthorized is the code in a SUBACK, where 3.1.1 has only one for every failure.
func (s scene) notAuthorized() packet.Reason {
	if s.version == packet.V311 {
		return packet.UnspecifiedError
	}
	return packet.NotAuthorized
}

// refuseOneFilter is the case of the Eclipse interoperability suite that needs a rule of access.
func refuseOneFilter(s scene) {
	const denied = "test/nosubscribe"
	c := s.connect(signed(s.clean("a"), s.newKey(onNames(s.topic, "send read"), onNames(denied, "send"))))
	c.publishWith(packet.Publish{Topic: denied, QoS: 1, Retain: true, Payload: []byte("retained")})
	answer := c.trySubscribe(&packet.Subscribe{Subscriptions: []packet.Subscription{{Filter: denied, QoS: 2}, {Filter: s.topic, QoS: 2}, {Filter: "#"}}})
	wantEqual(s, "reasons", answer.Reasons, []packet.Reason{s.notAuthorized(), packet.GrantedQoS2, s.notAuthorized()})
	c.publish(denied, 1, "live")
	c.publish(s.topic, 1, "allowed")
	c.expect("allowed")
}

func refusePlainSubscription(s scene) {
	grant := onNames(s.topic, "consume")
	grant["groups"] = []string{"workers"}
	c := s.connect(signed(s.clean("a"), s.newKey(grant)))
	answer := c.trySubscribe(&packet.Subscribe{Subscriptions: []packet.Subscription{{Filter: s.topic}, {Filter: "$share/workers/" + s.topic}}})
	wantEqual(s, "reasons", answer.Reasons, []packet.Reason{s.notAuthorized(), packet.Success})
}

func refuseWill(s scene) {
	key := s.newKey(onNames(s.topic, "send"))
	first, hello := s.connect(signed(s.clean("a"), key)), signed(s.clean("a"), key)
	hello.Will = &packet.Publish{Topic: "another"}
	second := dial(s.T, first.conn.RemoteAddr().String(), s.version)
	second.send(hello)
	wantEqual(s, "CONNACK", await[*packet.Connack](second, nil).Reason, packet.NotAuthorized)
	first.publish(s.topic, 1, "still here")
}

func replaceAtTheLimit(s scene) {
	key, node := s.newKey(onNames(s.topic, "send")), s.broker.MQTT()
	s.editKey("max_connections", 1)
	first, other := connect(s.T, node, signed(s.clean("a"), key)), dial(s.T, node, s.version)
	other.send(signed(s.clean("b"), key))
	wantEqual(s, "refused", await[*packet.Connack](other, nil).Reason != packet.Success, true)
	first.ping()
	connect(s.T, node, signed(s.clean("a"), key)).ping()
	first.wantDisconnect(packet.SessionTakenOver)
}

func resumeNarrowed(s scene) {
	kept, lost := s.topic+"/kept", s.topic+"/lost"
	key, root := s.newKey(onNames(s.topic+"/#", "read")), s.asRoot()
	c := s.connect(signed(s.durable("a"), key))
	c.subscribe(kept, 1)
	c.subscribe(lost, 1)
	s.editKey("grants", []harness.Grant{onNames(kept, "read")})
	wantNone(s, c.wantDisconnect(packet.ServerBusy))
	root.publish(lost, 1, "queued")
	root.publish(kept, 1, "first")

	c = s.resume(signed(s.durable("a"), key), true)
	c.ack(c.expect("first"))
	s.editKey("grants", []harness.Grant{onNames(s.topic+"/#", "read")})
	root.publish(lost, 1, "its subscription is gone")
	root.publish(kept, 1, "second")
	c.expect("second")
}

func revokeWithSessions(s scene) {
	grant := onNames(s.topic, "send read")
	key, root := s.newKey(grant), s.asRoot()
	mint := func() harness.Key {
		var reply struct{ Token string }
		wantEqual(s, "mint", s.broker.As(key).Call(http.MethodPost, "/v1/tokens", map[string]any{"grants": []any{grant}}, &reply), nil)
		return harness.Key{ID: "token", Secret: reply.Token}
	}
	root.subscribe(s.topic, 1)
	s.connect(signed(s.durable("a"), mint())).disconnect()
	s.resume(signed(s.durable("a"), mint()), true).disconnect()
	hello := signed(s.durable("a"), key)
	hello.Will = &packet.Publish{Topic: s.topic, Payload: []byte("gone"), Properties: packet.Properties{WillDelay: 3000}}
	live := s.resume(hello, false)

	s.manage(http.MethodDelete, "/v1/keys/"+s.topic, nil, nil)
	live.wantDisconnect(packet.NotAuthorized)
	root.expect("gone")
	key = s.newKey(grant)
	s.resume(signed(s.durable("a"), key), false)
	s.resume(signed(s.durable("a"), mint()), false)
}

func resumeOverTheRate(s scene) {
	name := "$cubby/" + s.topic + "-topic/m"
	key, root := s.newKey(harness.Grant{"topic": s.topic + "-topic", "rights": []string{"consume"}}), s.asRoot()
	root.publish(name+"0", 1, "makes the topic")
	c := s.connect(signed(s.durable("a"), key))
	for group := range 4 {
		c.subscribe(fmt.Sprint("$share/g", group, "/", name), 1)
	}
	c.disconnect()
	s.editKey("rate_limit", 3)
	root.publish(name, 1, "for each group")
	c = s.resume(signed(s.durable("a"), key), true)
	for range 4 {
		c.expect("for each group")
	}
}

// cutWithALease waits for the will, which is the last thing that a connection lets go of.
func cutWithALease(s scene) {
	topic, root := s.topic+"-topic", s.asRoot()
	root.publish("$cubby/"+topic+"/m", 1, "A")
	root.subscribe(s.topic, 1)
	hello := signed(s.clean("a"), s.newKey(harness.Grant{"topic": topic, "rights": []string{"consume"}}, onNames(s.topic, "send")))
	hello.Will = &packet.Publish{Topic: s.topic, Payload: []byte("gone")}
	c := s.connect(hello)
	c.subscribe("$share/g/$cubby/"+topic+"/m", 1)
	c.expect("A")
	s.manage(http.MethodPost, "/v1/keys/"+s.topic+"/rotate", map[string]any{"overlap": "0s"}, nil)
	root.expect("gone")

	var reply struct{ Messages []struct{ Attempt int } }
	s.manage(http.MethodPost, "/v1/topics/"+topic+"/groups/g/receive", map[string]any{"mailboxes": []string{"m"}}, &reply)
	wantEqual(s, "attempts", fmt.Sprint(reply.Messages), "[{1}]")
}
