//go:build clients

package clients

import (
	"bytes"
	"testing"
)

func atLeastOnce(name, payload string) mqttMessage {
	return mqttMessage{Name: name, Payload: []byte(payload), QoS: 1}
}

func TestMQTTCarriesAnyBytesAtEveryQoS(t *testing.T) {
	withEachMQTT(t, anyClient, func(_ *testing.T, s mqttScene) {
		in, out := s.connect(mqttOptions{Filter: s.ordinary("+/heat/#"), QoS: 2}), s.connect(mqttOptions{})
		out.send(atLeastOnce(s.ordinary("küche/light"), "for nobody"))
		for qos := range byte(3) {
			for _, payload := range [][]byte{[]byte("21 °C"), bytes.Repeat([]byte{0, 0xff, '\n'}, 50_000)} {
				m := mqttMessage{Name: s.ordinary("küche/heat"), Payload: payload, QoS: qos, Properties: s.properties(map[string]string{"unit": "°C"})}
				out.send(m)
				in.expect(m)
			}
		}
	})
}

func TestMQTTRetainsTheLastMessageUntilItIsCleared(t *testing.T) {
	withEachMQTT(t, anyClient, func(_ *testing.T, s mqttScene) {
		out := s.connect(mqttOptions{})
		retain := func(name, payload string) mqttMessage {
			m := atLeastOnce(s.ordinary(name), payload)
			m.Retain = true
			out.send(m)
			return m
		}
		retain("door", "open")
		retain("door", "")
		retain("lamp", "off")
		last := retain("lamp", "on")

		in := s.connect(mqttOptions{Filter: s.ordinary("+"), QoS: 1})
		in.expect(last)
		live := retain("lamp", "dim")
		live.Retain = false
		in.expect(live)
	})
}

func TestMQTTSessionCollectsWhileItsClientIsAway(t *testing.T) {
	withEachMQTT(t, anyClient, func(_ *testing.T, s mqttScene) {
		session := mqttOptions{ID: s.client.name, Persistent: true, Filter: s.ordinary("#"), QoS: 2}
		s.visit(session)

		out := s.connect(mqttOptions{})
		missed := []mqttMessage{
			atLeastOnce(s.ordinary("a"), "1"),
			atLeastOnce(s.ordinary("a"), "2"),
			{Name: s.ordinary("b"), Payload: []byte("3"), QoS: 2},
		}
		for _, m := range missed {
			out.send(m)
		}
		in := s.connect(session)
		for _, m := range missed {
			in.expect(m)
		}
	})
}

func TestMQTTPublishesAWillOnlyAfterACrash(t *testing.T) {
	withEachMQTT(t, anyClient, func(_ *testing.T, s mqttScene) {
		heir := s.connect(mqttOptions{Filter: s.ordinary("wills/+"), QoS: 1})
		s.visit(mqttOptions{Will: s.ordinary("wills/polite"), Filter: s.ordinary("quiet")})
		s.connect(mqttOptions{Will: s.ordinary("wills/sudden"), Filter: s.ordinary("quiet")}).crash()
		heir.expect(atLeastOnce(s.ordinary("wills/sudden"), lastWill))
	})
}

func TestMQTTResendsWhatASessionHadNotAcked(t *testing.T) {
	withEachMQTT(t, acksByHand, func(_ *testing.T, s mqttScene) {
		session := mqttOptions{ID: s.client.name, Persistent: true, Filter: s.ordinary("jobs"), QoS: 1, Manual: true}
		in, m := s.connect(session), atLeastOnce(s.ordinary("jobs"), "A")
		s.connect(mqttOptions{}).send(m)
		in.expect(m)
		in.crash()

		session.Filter = "" // the session has it
		s.connect(session).expect(m)
	})
}
