package exchange

import "testing"

func TestAShareKeepsNoQoS0WhileEveryMemberIsOffline(t *testing.T) {
	w := newWorld(t)
	durable := Connect{Expiry: Forever}
	sender := w.connect("sender", durable)
	publish := func(qos uint8, body string) {
		m := message("jobs", body)
		m.QoS = qos
		w.ok(sender.publish(m))
	}
	a, b := w.connect("a", durable).subscribe("$share/g/jobs"), w.connect("b", durable).subscribe("$share/g/jobs")
	a.drop()
	w.restart()
	publish(0, "for b")
	w.equal("with one member online", b.bodies(), "[for b]")

	w.equal("b has left", b.submit(Request{Verb: Unsubscribe, Subscription: &Subscription{Filter: "$share/g/jobs"}}), nil)
	for range MaxQueued {
		publish(0, "for nobody")
	}
	publish(1, "kept")
	a = w.connect("a", durable)
	publish(0, "live")
	w.equal("once a member is back", a.bodies(), "[kept live]")

	w.ok(a.submit(Request{Verb: Subscribe, Subscription: &Subscription{Filter: "$share/g/jobs", QoS: 0}}))
	a.drop()
	publish(1, "would get QoS 0")
	w.equal("after a subscription at QoS 0, only what was not acked", w.connect("a", durable).bodies(), "[kept]")
}
