package broker_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/patch"
)

func (r *rig) trySignIn(key, secret string) error {
	return errOf(r.SignIn(access.Credentials{Key: key, Secret: secret}))
}

func TestKeysSurviveAPowerCut(t *testing.T) {
	run(t, func(r *rig) {
		first, gone := r.newKey("app", on(access.Send, "chat", "agents"), access.Grant{MQTT: "a/#", Rights: access.Read}), r.newKey("gone", on(access.Read, "news"))
		r.editKey("app", broker.KeyPatch{Description: patch.Set("ours"), RateLimit: patch.Set(5), MaxConnections: patch.Set(6)})
		token, _, err := r.MintToken(r.as("app", first).ctx, nil, 2*time.Hour)
		r.ok(err)
		before, second, err := r.RotateKey(r.ctx, "app", time.Hour)
		r.ok(err)
		r.ok(r.RevokeKey(r.ctx, "gone"))
		r.crash()

		keys, _, err := r.Keys(r.ctx, "", broker.Page{})
		r.ok(err)
		r.equal("keys", keys, []access.Key{before})
		r.equal("settings", []any{before.Description, before.RateLimit, before.MaxConnections, before.Grants},
			"[ours 5 6 [send on chat/* for agents read on mqtt a/#]]")
		r.refused(r.trySignIn("gone", gone), fault.Unauthenticated)
		r.ok(r.trySignIn("app", first))
		r.ok(r.trySignIn("", token))
		r.sleep(time.Hour)
		r.refused(r.trySignIn("app", first), fault.Unauthenticated)
		r.refused(r.trySignIn("", token), fault.Unauthenticated)
		r.ok(r.trySignIn("app", second))
	}, guarded())
}

func TestRootSecretCanBeRotated(t *testing.T) {
	run(t, func(r *rig) {
		secret := r.newKey("app", on(access.Send, "chat"))
		refuses := func(rootSecret string) string {
			return r.refused(errOf(broker.Open(r.ctx, r.store, broker.Options{RootSecret: rootSecret})), fault.Unavailable)
		}
		r.mentions(refuses(""), "CUBBY_ROOT_SECRET")

		r.log.take()
		r.rootSecret, r.oldRootSecret = "the second", rootSecret
		r.restart()
		r.mentions(r.log.take(), "rotate root secret")
		r.oldRootSecret = ""
		r.crash()
		r.ok(r.trySignIn("app", secret))
		r.refused(r.trySignIn(access.Root, rootSecret), fault.Unauthenticated)
		r.mentions(refuses(rootSecret), "CUBBY_OLD_ROOT_SECRET")
	}, guarded(), nodes(0))
}

func TestRevocationCutsConnectionsOnEveryNode(t *testing.T) {
	run(t, func(r *rig) {
		secret := r.newKey("app", on(access.Send, "chat"))
		var connections []context.Context
		for _, node := range r.fleet.brokers {
			caller, err := node.SignIn(access.Credentials{Key: "app", Secret: secret})
			r.ok(err)
			ctx, release, err := caller.Tether(r.ctx)
			r.ok(err)
			defer release()
			connections = append(connections, ctx)
		}
		r.ok(r.RevokeKey(r.ctx, "app"))
		for _, ctx := range connections {
			r.refused(context.Cause(ctx), fault.Unauthenticated)
		}
	}, guarded(), nodes(2), shards(2))
}

func TestBadKeysAreRefused(t *testing.T) {
	run(t, func(r *rig) {
		good := on(access.Send, "chat")
		for _, id := range []string{"", "root", "token", "..", "a/b", "a+b", "a:b", strings.Repeat("k", 65)} {
			r.refused(errOf(r.CreateKey(r.ctx, id, granting(good))), fault.InvalidGrant)
		}
		for _, bad := range []access.Grant{
			on(0, "chat"), on(access.Send, ""), on(access.Send, "a*b"), on(access.Send, "chat/*a"), on(access.Send, "%DLQ%agents"), on(access.Send, "chat", "*"),
			{MQTT: "a/#/b", Rights: access.Send}, {MQTT: "$cubby/#", Rights: access.Send}, {MQTT: "$share/g/a", Rights: access.Send},
			{MQTT: "a", Topic: "chat", Rights: access.Send},
		} {
			r.mentions(r.refused(errOf(r.CreateKey(r.ctx, "app", granting(good, bad))), fault.InvalidGrant), "grant 2")
		}
		r.refused(errOf(r.CreateKey(r.ctx, "app", granting())), fault.InvalidGrant)
		r.refused(r.RevokeKey(r.ctx, "app"), fault.KeyNotFound)
		r.refused(r.RevokeKey(r.ctx, access.Root), fault.InvalidGrant)

		secret := r.newKey("app", good)
		r.refused(errOf(r.CreateKey(r.ctx, "app", granting(good))), fault.KeyExists)
		r.refused(errOf(r.EditKey(r.ctx, "app", broker.KeyPatch{RateLimit: patch.Set(-1)})), fault.InvalidSetting)
		r.refused(errOf(r.RotateKey(r.ctx, "app", -time.Second)), fault.InvalidArgument)
		r.refused(errOf(r.MintToken(r.ctx, nil, broker.MaxTokenTTL+1)), fault.InvalidArgument)
		r.refused(errOf(r.MintToken(r.ctx, access.Grants{}, time.Hour)), fault.InvalidGrant)
		r.ok(r.trySignIn("app", secret))
	}, guarded())
}

func TestOpenBrokerHasNoKeys(t *testing.T) {
	run(t, func(r *rig) {
		r.mentions(r.refused(errOf(r.CreateKey(r.ctx, "app", granting(on(access.Send, "chat")))), fault.Unsupported), "CUBBY_ROOT_SECRET")
		r.refused(errOf(r.MintToken(r.ctx, nil, time.Hour)), fault.Unsupported)
		r.as("anybody", "anything").send("m", "A")
	})
}

func TestEachAdministrativeChangeIsAudited(t *testing.T) {
	run(t, func(r *rig) {
		const hostile = "x\nmsg=audit by=root \x1b[2J"
		secrets := []string{rootSecret, r.newKey("ops", on(access.Admin, "*"))}
		ops, all := r.as("ops", secrets[1]), broker.DeadFilter{Mailbox: "*"}
		keep := func(_ access.Key, secret string, err error) error {
			secrets = append(secrets, secret)
			return err
		}
		for _, c := range []struct {
			action string
			do     func(context.Context) error
		}{
			{"create topic on first use", func(ctx context.Context) error { return errOf(r.Send(ctx, topic, []broker.Outgoing{text("m", "A")})) }},
			{"edit topic", func(ctx context.Context) error {
				return errOf(r.PutTopic(ctx, topic, broker.TopicPatch{Description: patch.Set(hostile)}))
			}},
			{"create topic", func(ctx context.Context) error { return errOf(r.PutTopic(ctx, "news", broker.TopicPatch{})) }},
			{"create group", func(ctx context.Context) error { return errOf(r.PutGroup(ctx, topic, "agents", broker.GroupPatch{})) }},
			{"edit group", func(ctx context.Context) error {
				return errOf(r.PutGroup(ctx, topic, "agents", broker.GroupPatch{Window: patch.Set(2)}))
			}},
			{"create group on first use", func(ctx context.Context) error { return errOf(r.Supersede(ctx, topic, "new", text("n", "stop"))) }},
			{"create lane", func(ctx context.Context) error { return errOf(r.PutLane(ctx, topic, "agents", "canary", percent(5))) }},
			{"edit lane", func(ctx context.Context) error { return errOf(r.PutLane(ctx, topic, "agents", "canary", percent(6))) }},
			{"delete lane", func(ctx context.Context) error { return r.DeleteLane(ctx, topic, "agents", "canary") }},
			{"create mailbox", func(ctx context.Context) error { return errOf(r.PutMailbox(ctx, topic, "o", mailbox.Overrides{})) }},
			{"edit mailbox", func(ctx context.Context) error { return errOf(r.PutMailbox(ctx, topic, "m", mailbox.Overrides{})) }},
			{"remove consumer", func(ctx context.Context) error {
				r.agents.worker(`w" by="root`, "m")
				return r.Leave(ctx, topic, "agents", `w" by="root`)
			}},
			{"release", func(ctx context.Context) error {
				return errOf(r.Release(ctx, topic, "agents", "m", broker.ReleaseDeadLetter))
			}},
			{"send dead letters back", func(ctx context.Context) error { return errOf(r.Redrive(ctx, topic, "agents", all)) }},
			{"purge dead letters", func(ctx context.Context) error { return errOf(r.Purge(ctx, topic, "agents", all)) }},
			{"rewind", func(ctx context.Context) error { return r.Rewind(ctx, topic, "agents", "m", atOffset(0)) }},
			{"delete mailbox", func(ctx context.Context) error { return r.DeleteMailbox(ctx, topic, "m") }},
			{"delete group", func(ctx context.Context) error { return r.DeleteGroup(ctx, topic, "agents") }},
			{"delete topic", func(ctx context.Context) error { return r.DeleteTopic(ctx, topic, true) }},
			{"take backup", func(ctx context.Context) error { return r.Export(ctx, func(int, []byte, []byte) error { return nil }) }},
			{"create key", func(ctx context.Context) error {
				return keep(r.CreateKey(ctx, "app", granting(access.Grant{MQTT: hostile, Rights: access.Read})))
			}},
			{"edit key", func(ctx context.Context) error {
				return errOf(r.EditKey(ctx, "app", broker.KeyPatch{RateLimit: patch.Set(1)}))
			}},
			{"rotate key", func(ctx context.Context) error { return keep(r.RotateKey(ctx, "app", 0)) }},
			{"revoke key", func(ctx context.Context) error { return r.RevokeKey(ctx, "ops") }},
		} {
			r.log.take()
			r.refused(c.do(t.Context()), fault.Unauthenticated)
			r.equal("the log of a refused "+c.action, r.log.take(), "")
			r.ok(c.do(ops.ctx))
			line := r.log.take()
			r.mentions(strings.ReplaceAll(line, `"`, ""), "msg=audit action="+c.action+" by=ops from=here")
			if strings.Count(line, "\n") != 1 || strings.Contains(line, "\x1b") || strings.Contains(line, ` by="root`) {
				t.Errorf("%s: want one line of plain text, got %q", c.action, line)
			}
			for _, secret := range secrets {
				if secret != "" && strings.Contains(line, secret) {
					t.Errorf("%s: the log has a secret: %q", c.action, line)
				}
			}
		}
	}, guarded())
}
