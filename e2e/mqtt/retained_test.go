package mqtt

import (
	"fmt"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestRetained(t *testing.T) {
	play(t, scenes{
		"the last message is kept at its QoS": func(s scene) {
			sender := s.guest()
			for qos := range byte(3) {
				sender.retain(s.topic, qos, fmt.Sprint(qos))
				sender.publish(s.topic, 1, "not retained")
				for granted := range byte(3) {
					got := s.listener(granted).receive()
					wantEqual(s, "message", got, &packet.Publish{
						Topic: s.topic, ID: got.ID, QoS: min(qos, granted), Retain: true, Payload: fmt.Append(nil, qos),
					})
				}
			}
		},
		"an empty payload is delivered and clears the topic": func(s scene) {
			c := s.listener(1)
			for _, payload := range []string{"kept", ""} {
				c.retain(s.topic, 1, payload)
				wantEqual(s, "retain on a live message", c.expect(payload).Retain, false)
			}
			s.listener(1).wantSilence()
		},
		"subscribing again sends it again": func(s scene) {
			c := s.guest()
			c.retain(s.topic, 1, "kept")
			for range 2 {
				c.subscribe(s.topic, 1)
				c.ack(c.expect("kept"))
			}
		},
		"a shared subscription gets none": func(s scene) {
			c := s.guest()
			c.retain(s.topic, 1, "kept")
			c.subscribe("$share/g/"+s.topic, 1)
			c.wantSilence()
		},
	}, scenes{
		"properties are kept": func(s scene) {
			s.guest().publishWith(packet.Publish{Topic: s.topic, QoS: 1, Retain: true, Payload: []byte("kept"), Properties: messageProperties})
			wantEqual(s, "properties", s.listener(1).expect("kept").Properties, messageProperties)
		},
		"it expires": func(s scene) {
			s.guest().publishWith(packet.Publish{
				Topic: s.topic, QoS: 1, Retain: true, Payload: []byte("brief"), Properties: packet.Properties{MessageExpiry: new(uint32(1))},
			})
			time.Sleep(1200 * time.Millisecond)
			s.listener(1).wantSilence()
		},
		"Retain As Published keeps the flag": func(s scene) {
			c := s.guest()
			c.subscribeWith(packet.Subscription{Filter: s.topic, QoS: 1, RetainAsPublished: true})
			for qos := range byte(2) {
				for _, retain := range []bool{true, false} {
					c.publishWith(packet.Publish{Topic: s.topic, QoS: qos, Retain: retain, Payload: []byte("live")})
					wantEqual(s, "retain", c.expect("live").Retain, retain)
				}
			}
		},
		"Retain Handling says when it is sent": func(s scene) {
			s.guest().retain(s.topic, 1, "kept")
			for handling, copies := range []int{2, 1, 0} {
				c := s.guest()
				for range 2 {
					c.subscribeWith(packet.Subscription{Filter: s.topic, QoS: 1, RetainHandling: byte(handling)})
				}
				for range copies {
					c.expect("kept")
				}
				c.publish(s.topic, 1, "live")
				c.expect("live")
			}
		},
	})
}

func (c *client) retain(topic string, qos byte, payload string) {
	c.t.Helper()
	c.publishWith(packet.Publish{Topic: topic, QoS: qos, Retain: true, Payload: []byte(payload)})
}
