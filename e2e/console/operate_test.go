//go:build browser

package console

import (
	"net/http"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
)

func TestLifeOfAKey(t *testing.T) {
	r := asRoot(t)
	r.send("ada-1", "hers")
	r.send("bob-1", "his")
	const hers, his = chat + "/mailboxes/ada-1/messages", chat + "/mailboxes/bob-1/messages"
	r.submit("#nav-keys")
	r.See(".empty")

	r.submit("#new-key")
	r.Fill("#id", "ada")
	r.Fill("#topic-0", "chat")
	r.Fill("#mailbox-0", "*-1")
	r.Click("input[name=rights-0][value=read]")
	want(r, "the status", r.Follow("#save"), http.StatusBadRequest)
	r.See("#grants-error", "only at its end")
	r.Fill("#mailbox-0", "ada-*")
	r.submit("#save")
	key := harness.Key{ID: "ada", Secret: r.See("#secret-value")}
	want(r, "the status of her own mailbox", r.status(key, hers), http.StatusOK)
	want(r, "the status of another", r.status(key, his), http.StatusForbidden)

	r.submit("#nav-keys")
	r.submit(row("#keys", "ada") + "a.name")
	r.Await("secret => !document.documentElement.outerHTML.includes(secret)", key.Secret)
	r.submit("#add-grant")
	r.Fill("#topic-1", "chat")
	r.Fill("#mailbox-1", "bob-1")
	r.Click("input[name=rights-1][value=read]")
	r.submit("#save")
	want(r, "the status with the first grant", r.status(key, hers), http.StatusOK)
	want(r, "the status with the second", r.status(key, his), http.StatusOK)

	r.visit("/console/keys/ada")
	r.Fill("#overlap", "0s")
	r.submit("#rotate")
	next := harness.Key{ID: "ada", Secret: r.See("#secret-value")}
	want(r, "the status with the old secret", r.status(key, hers), http.StatusUnauthorized)
	want(r, "the status with the new one", r.status(next, hers), http.StatusOK)

	r.visit("/console/keys/ada")
	r.Fill("#confirm", "ada")
	r.submit("#revoke")
	r.Want("#keys a.name")
	want(r, "the status when revoked", r.status(next, hers), http.StatusUnauthorized)
	for _, secret := range []string{key.Secret, next.Secret, harness.RootSecret} {
		want(r, "whether the log has a secret", strings.Contains(r.broker.Log(), secret), false)
	}
}

func TestNodes(t *testing.T) {
	r := asRoot(t)
	cluster := r.get("/v1/cluster")
	r.submit("#nav-cluster")
	r.Want("#instance", cluster["instance"].(string))
	r.Await("count => document.querySelectorAll('#nodes [data-key]').length === count", len(cluster["nodes"].([]any)))
	r.Await("() => document.querySelectorAll('#shards li').length === 2")
}
