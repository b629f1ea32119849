//go:build clients

package clients

import (
	"net/http"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/certtest"
)

// serveSecurely starts a broker that has keys and a certificate, and the topic.
func serveSecurely(t *testing.T, flags ...string) (cubby, *certtest.Authority) {
	t.Helper()
	authority := certtest.New(t)
	options := harness.Options{RootSecret: harness.RootSecret, Authority: authority, Flags: flags}
	c := cubby{Broker: harness.StartWith(t, options), t: t, topic: topic}
	c.call(http.MethodPut, "", object{})
	return c, authority
}

// with returns a program that has further variables.
func (prog program) with(variables ...string) program {
	prog.command = append(append([]string{"env"}, variables...), prog.command...)
	return prog
}

// The broker takes only TLS, and the key has one user's mailboxes in one group.
func TestScopedKeyOverTLS(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c, authority := serveSecurely(t)
		key := c.CreateKey("user-42",
			harness.Grant{"topic": topic, "mailbox": "user42-*", "rights": []string{"send"}},
			harness.Grant{"topic": topic, "mailbox": "user42-*", "groups": []string{group}, "rights": []string{"consume", "supersede"}})
		c.send("user7-a", "private")
		lang.driver = lang.driver.with("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH="+authority.File, "NODE_EXTRA_CA_CERTS="+authority.File)
		d := c.drive(lang)

		d.do("secure", key.ID, key.Secret+"x")
		const cause = "secret is wrong"
		for _, err := range []error{d.try("send", "user42-a", "forged"), d.try("push", group)} {
			if lang.hidesCause && err != nil {
				eventually(t, "the client has logged the cause", func() bool { return strings.Contains(d.logs(), cause) })
			} else {
				wantError(t, err, cause)
			}
		}
		d.do("secure", key.ID, key.Secret)
		d.do("push", group)
		d.do("subscribe", "user42-a")
		d.send("user42-a", "A")
		a := d.expect("user42-a", "A")
		d.send("user42-a", "B")
		d.sendStop("user42-a")
		stop := d.expectStop("user42-a")
		d.send("user42-a", "D")
		d.finish(stop, "success")
		d.finish(a, "success")
		d.consume("user42-a", "D")

		wantError(t, d.try("send", "user7-a", "intruding"), `needs the right send on mailbox "user7-a"`)
		wantError(t, d.try("send", "user7-a", "stop", "cubby_supersede="+group), `needs the right supersede on mailbox "user7-a"`)
		wantError(t, d.try("subscribe", "user7-a"), `needs the right consume on mailbox "user7-a"`)
		wantError(t, d.try("subscribe", "*"), "needs the right consume on the whole of topic")
		if stored := c.list("/mailboxes/user7-a/messages", "messages"); len(stored) != 1 {
			t.Errorf("the other user's mailbox has %v", stored)
		}

		if lang.simple {
			d.do("simple", group)
			d.do("subscribe", "user42-b")
			d.send("user42-b", "E")
			d.do("receive")
			d.do("ack", d.expect("user42-b", "E").number)
		}
		c.awaitBacklog(0)
	})
}

func TestKeyedMQTTClient(t *testing.T) {
	t.Parallel()
	c, authority := serveSecurely(t, "--allow-plaintext")
	for _, client := range mqttClients {
		t.Run(client.name, func(t *testing.T) {
			s := mqttScene{cubby{c.Broker, t, client.name}, client}
			s.call(http.MethodPut, "", object{})
			key := c.CreateKey(client.name,
				harness.Grant{"topic": s.topic, "mailbox": "pump-7", "rights": []string{"send", "consume"}},
				harness.Grant{"mqtt": s.ordinary("pump-7/#"), "rights": []string{"send"}})
			own := mqttOptions{User: key.ID, Password: key.Secret, CAFile: authority.File, Filter: s.asGroup("pump-7"), QoS: 1}

			device, command := s.connect(own), atLeastOnce(s.mailbox("pump-7"), "open")
			device.send(command)
			device.expect(command)
			device.send(atLeastOnce(s.ordinary("pump-7/state"), "opened"))
			if device.publish(atLeastOnce(s.mailbox("pump-8"), "open")) == nil {
				t.Error("a publish to another's mailbox worked")
			}
			if names := s.list("/mailboxes", "mailboxes"); len(names) != 1 {
				t.Errorf("the topic has the mailboxes %v", names)
			}

			own.Password, own.Filter = key.Secret+"x", ""
			stranger, err := s.try(own)
			if err == nil { // Mosquitto's tools connect only now
				err = stranger.publish(command)
			}
			if err == nil || !strings.Contains(strings.ToLower(err.Error()), "password") {
				t.Errorf("with a wrong secret: %v, want a word about the password", err)
			}
		})
	}
}
