//go:build linux && !race && large

package limits

import (
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestLargeCatalog(t *testing.T) {
	t.Parallel()
	r := start(t, 1024*mib, harness.Options{RootSecret: harness.RootSecret, Flags: []string{"--shards=1"}})
	grants := []object{{"topic": "chat", "rights": []string{"consume"}}}
	r.ok(r.put(chat, object{}))
	r.ok(r.put(agents, object{}))
	tenant := rig{t, r.As(r.CreateKey("tenant", grants...))}
	r.fillAndPass(
		limit{"groups by first use", 1000 - 1, "too_many_groups", "1000", func(n int) error {
			return tenant.post(chat+"/groups/"+numbered(n)+"/receive", object{"mailboxes": []string{numbered(n)}})
		}},
		limit{"keys", 10_000 - 1, "too_many_keys", "10000", func(n int) error { return r.post("/v1/keys", object{"id": numbered(n), "grants": grants}) }},
		limit{"topics", 10_000 - 1, "overloaded", "10000", func(n int) error { return r.put("/v1/topics/t-"+numbered(n), object{}) }},
	)
}

func TestLargeSubscriptions(t *testing.T) {
	t.Parallel()
	r := start(t, 1024*mib, harness.Options{Flags: []string{"--shards=1"}})
	r.ok(r.put(chat, object{}))
	r.ok(r.put(agents, object{}))
	r.passAndMeet(limit{"of a consumer", 100_000, "too_many_subscriptions", "", func(n int) error {
		return r.post(agents+"/receive", object{"consumer": "one", "mailboxes": listOf(n, numbered)})
	}})
}

func TestLargeMQTTState(t *testing.T) {
	t.Parallel()
	r := start(t, 1024*mib, harness.Options{})
	d := r.connect()
	retain := func(n int) error {
		p := publish(numbered(n), mib-kib)
		p.Retain = true
		return d.ask(p)
	}
	r.fillAndPass(limit{"retained MiB", 128, "0x97", "", retain})

	away := r.dialMQTT()
	durable := hello("away")
	durable.Properties.SessionExpiry = new(uint32(3600))
	r.ok(away.ask(durable))
	r.ok(away.ask(&packet.Subscribe{ID: 1, Subscriptions: []packet.Subscription{{Filter: "jobs", QoS: 1}}}))
	r.wantError(away.ask(&packet.Disconnect{}), "EOF")
	r.fillAndPass(limit{"MiB of a queue", 256, "0x97", "", func(int) error { return d.ask(publish("jobs", mib-kib)) }})
}
