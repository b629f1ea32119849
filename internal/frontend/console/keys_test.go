package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
)

func TestKeys(t *testing.T) {
	run(t, rootSecret, func(r *rig) {
		const app = keysPath + "/app"
		good := []string{
			"id", "app", "rate_limit", "50",
			"topic-0", "chat", "mailbox-0", "u-* ", "groups-0", "a, b", "rights-0", "send", "rights-0", "read",
			"topic-1", "", "mailbox-1", "*", "topic-2", "", "mqtt-2", " a/#", "rights-2", "send",
		}
		create := func(pairs ...string) *reply { return r.post(keysPath, append(pairs, good...)...) }
		refusal := func(secret string) fault.Code {
			_, err := r.broker.SignIn(access.Credentials{Key: "app", Secret: secret})
			return fault.CodeOf(err)
		}
		r.signIn("root ", rootSecret+" ")

		create("id", "root").is(400).says("#id-error", "reserved")
		create("rate_limit", "fast").is(400).says("#rate_limit-error", "whole number")
		create("max_connections", "-1").is(400).says("#max_connections-error", "from 0")
		create("mailbox-0", "*u").is(400).says("#grants-error", "Grant 1")
		create("rights-0", "fly").is(400).says("#grants-error", "not a right")
		create("add", "1").is(200).has("#topic-0", "value", "chat").has("#topic-3", "value", "")
		r.get(keysPath).says(".empty", "No keys")

		secret := create().is(200).texts("#secret-value")[0]
		create().is(409).says("#id-error", "app")
		if key := must(r.broker.Key(r.root, "app")); fmt.Sprint(key.Grants, key.RateLimit) != "[send,read on chat/u-* for a,b send on mqtt a/#] 50" {
			t.Errorf("the key is %+v", key)
		}
		page := r.get(chat).shows("#keys code", "chat / u-*").click("#keys .name").has("#groups-0", "value", "a, b").has("#mqtt-1", "value", "a/#")
		if refusal(secret) != "" || strings.Contains(page.Body.String(), secret) {
			t.Errorf("the secret does not work, or is shown again")
		}
		r.post(app, "topic-0", "other", "rights-0", "admin").leadsTo(app+"?done=saved").has("#topic-0", "value", "other").has("#rate_limit", "value", "")
		r.get(chat).shows("#keys")

		r.post(app+"/rotate", "overlap", "99d").is(400).says("#overlap-error", "30d")
		next := r.post(app+"/rotate", "overlap", "0s").is(200).texts("#secret-value")[0]
		r.post(app+"/revoke", "confirm", "ap").is(400).says("#confirm-error", "confirm").has("#topic-0", "value", "other")
		if refusal(secret) != fault.Unauthenticated || refusal(next) != "" {
			t.Errorf("the old secret gets %q and the new one %q", refusal(secret), refusal(next))
		}
		r.post(app+"/revoke", "confirm", "app").leadsTo(keysPath + "?done=key-revoked").shows("#keys")
		if refusal(next) != fault.Unauthenticated {
			t.Errorf("a revoked key gets %q", refusal(next))
		}
	})
}
