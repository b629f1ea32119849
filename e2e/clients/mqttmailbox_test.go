//go:build clients

package clients

import (
	"encoding/json"
	"net/http"
	"strconv"
	"testing"
)

func TestMQTTSendsToAMailbox(t *testing.T) {
	withEachMQTT(t, anyClient, func(t *testing.T, s mqttScene) {
		out, properties := s.connect(mqttOptions{}), s.properties(map[string]string{"trace": "t-1"})
		for _, qos := range []byte{1, 2, 0} { // nothing says when the last has arrived
			out.send(mqttMessage{Name: s.mailbox("m"), Payload: []byte{'0' + qos}, QoS: qos, Properties: properties})
		}
		var stored []any
		eventually(t, "the mailbox has three messages", func() bool {
			stored = s.list("/mailboxes/m/messages", "messages")
			return len(stored) == 3
		})
		for i, body := range []string{"1", "2", "0"} {
			m := stored[i].(object)
			got, _ := m["properties"].(object)
			if trace, _ := got["trace"].(string); m["body"] != body || trace != properties["trace"] {
				t.Errorf("message %d is %v, want %q with %v", i, m, body, properties)
			}
		}
	})
}

func TestMQTTConsumesMailboxes(t *testing.T) {
	withEachMQTT(t, anyClient, func(_ *testing.T, s mqttScene) {
		send := func(mailbox, body string) mqttMessage {
			sent := s.call(http.MethodPost, "/mailboxes/"+mailbox+"/messages", object{"body": body, "properties": object{"trace": body}})
			m := atLeastOnce(s.mailbox(mailbox), body)
			m.Properties = s.properties(map[string]string{"trace": body, "cubby_offset": strconv.Itoa(s.offset(sent))})
			return m
		}
		a, b := send("m", "A"), send("m", "B")
		in := s.connect(mqttOptions{Filter: s.asGroup("+"), QoS: 1})
		in.expect(a)
		in.expect(b)
		in.expect(send("n", "C"))
		s.awaitBacklog(0)

		reader := s.connect(mqttOptions{Filter: s.mailbox("m")})
		d := send("m", "D")
		in.expect(d)
		d.QoS = 0
		reader.expect(d)
	})
}

// supersede does so by a property, or in 3.1.1 by the name. It returns what a consumer gets.
func (s mqttScene) supersede(out mqttPeer, mailbox string) (control mqttMessage) {
	s.t.Helper()
	m := atLeastOnce(s.mailbox(mailbox), "stop")
	control = m
	control.Properties = s.properties(map[string]string{"cubby_control": "supersede"})
	if m.Properties = s.properties(map[string]string{"cubby_supersede": group}); m.Properties == nil {
		m.Name += "/supersede"
	}
	out.send(m)
	return control
}

func TestMQTTSupersedeSkipsTheQueue(t *testing.T) {
	withEachMQTT(t, anyClient, func(_ *testing.T, s mqttScene) {
		out, d := s.connect(mqttOptions{}), atLeastOnce(s.mailbox("m"), "D")
		out.send(atLeastOnce(s.mailbox("m"), "B"))
		out.send(atLeastOnce(s.mailbox("m"), "C"))
		stop := s.supersede(out, "m")
		out.send(d)

		in := s.connect(mqttOptions{Filter: s.asGroup("m"), QoS: 1})
		in.expect(stop)
		in.expect(d)
		s.awaitBacklog(0)
	})
}

func TestMQTTSupersedeReachesABusyConsumer(t *testing.T) {
	withEachMQTT(t, acksByHand, func(t *testing.T, s mqttScene) {
		in, out := s.connect(mqttOptions{Filter: s.asGroup("m"), QoS: 1, Manual: true}), s.connect(mqttOptions{Filter: s.mailbox("m/control")})
		for _, body := range []string{"A", "B", "C"} {
			s.send("m", body)
		}
		a := in.expect(atLeastOnce(s.mailbox("m"), "A"))
		stop := s.supersede(out, "m")
		s.send("m", "D")

		var notice struct{ Mailbox string }
		must(t, json.Unmarshal(out.next().Payload, &notice))
		if notice.Mailbox != "m" {
			t.Errorf("the notice names the mailbox %q", notice.Mailbox)
		}
		if s.client.blocks {
			a.ack()
			stop = in.expect(stop)
		} else {
			stop = in.expect(stop)
			a.ack()
		}
		stop.ack()
		in.expect(atLeastOnce(s.mailbox("m"), "D")).ack()
		s.awaitBacklog(0)
	})
}

func TestMQTTMailboxKeepsWhatWasNotAcked(t *testing.T) {
	withEachMQTT(t, acksByHand, func(_ *testing.T, s mqttScene) {
		consumer, m := mqttOptions{Filter: s.asGroup("m"), QoS: 1}, atLeastOnce(s.mailbox("m"), "A")
		first := s.connect(mqttOptions{Filter: consumer.Filter, QoS: 1, Manual: true})
		s.send("m", "A")
		first.expect(m)
		first.crash()
		s.awaitBacklog(1)

		s.connect(consumer).expect(m)
		s.awaitBacklog(0)
	})
}

func TestMQTTClientsReportRefusals(t *testing.T) {
	withEachMQTT(t, anyClient, func(t *testing.T, s mqttScene) {
		noMailbox := "$cubby/" + s.topic
		code := map[int]string{4: "128", 5: "143"}[s.client.version]
		if _, err := s.try(mqttOptions{Filter: noMailbox, QoS: 1}); err == nil || err.Error() != "SUBACK has the code "+code {
			t.Errorf("subscribing to %s: got %v, want the code %s", noMailbox, err, code)
		}
		if s.connect(mqttOptions{}).publish(atLeastOnce(noMailbox, "A")) == nil {
			t.Errorf("a publish to %s succeeded", noMailbox)
		}
	})
}
