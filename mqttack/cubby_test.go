package mqttack_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/mqtttest"
	"github.com/cubbymq/cubby/mqttack"
)

var agents = []mqttack.Filter{{Topic: "$share/agents/$cubby/chat/+", QoS: 1}}

// onCubby returns a rig, and a function that waits until a route of the topic chat shows a text.
func onCubby(t *testing.T) (r *rig, await func(route, text string)) {
	t.Parallel()
	cubby := mqtttest.Cubby(t)
	return newRig(t, cubby.MQTTAddr()), func(route, text string) {
		t.Helper()
		for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
			reply, err := http.Get("http://" + cubby.HTTPAddr() + "/v1/topics/chat/" + route)
			check(t, err)
			body, err := io.ReadAll(reply.Body)
			reply.Body.Close()
			check(t, err)
			if strings.Contains(string(body), text) {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("%s shows %s, want %s", route, body, text)
			}
		}
	}
}

func TestCubbySupersedes(t *testing.T) {
	for _, manualAck := range []bool{false, true} {
		t.Run(fmt.Sprint("manual=", manualAck), func(t *testing.T) {
			r, await := onCubby(t)
			r.publish(ada, 1, "A", "B", "C")
			// A fills the window, but for the place that Cubby keeps.
			r.subscribe(mqttack.Config{Filters: agents, MaxInFlight: 2, ManualAck: manualAck}, func(ctx context.Context, d *mqttack.Delivery) error {
				switch {
				case string(d.Payload) != "A":
					return d.Ack()
				case !manualAck:
					<-ctx.Done()
				}
				return ctx.Err()
			})
			a := r.expect("A")
			check(t, r.publisher.Publish(ada, 1, "stop", "cubby_supersede", "agents"))
			r.publish(ada, 1, "D")
			r.expect("stop")
			wantIs(t, context.Cause(a.Context()), mqttack.ErrSuperseded)
			r.expect("D")
			await("groups/agents", `"backlog":0`)
			await("groups/agents/dead", `"messages":[]`)
		})
	}
}

func TestCubbyRetriesOrKeepsWhatIsRefused(t *testing.T) {
	r, await := onCubby(t)
	r.publish(ada, 1, "a", "b")
	r.subscribe(mqttack.Config{Filters: agents, ManualAck: true}, succeed)
	check(t, r.expect("a").AckWith(mqttack.Reason{Code: mqttack.UnspecifiedError, Properties: mqttack.Properties{{"cubby_retry_after", "10ms"}}}))
	again := r.expect("a")
	if attempt := again.Properties.Get("cubby_attempt"); attempt != "2" {
		t.Errorf("attempt %q, want 2", attempt)
	}
	check(t, again.AckWith(mqttack.Reason{Code: mqttack.PayloadFormatInvalid, Text: "gibberish"}))
	r.expect("b")
	await("groups/agents/dead", "gibberish")
}

func TestCubbyOverTLS(t *testing.T) {
	r, _ := onCubby(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var distrust error
	_, err := mqttack.Subscribe(ctx, r.address, session(mqttack.Config{TLS: &tls.Config{}, OnError: func(err error) { distrust = err; cancel() }}), succeed)
	if err == nil || !strings.Contains(fmt.Sprint(distrust), "certificate") {
		t.Errorf("a self-signed certificate gave %v, then %v", distrust, err)
	}

	sub := r.subscribe(mqttack.Config{TLS: &tls.Config{InsecureSkipVerify: true}}, succeed)
	r.publish("t", 1, "a")
	r.expect("a")
	r.wantNothingOwed(sub, 1)
}
