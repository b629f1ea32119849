package mqtt

import (
	"fmt"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

func TestARefusedPublishLeavesItsPacketIDFree(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := connect(t, b.MQTT(), durable(packet.V311, "sender"))
	c.send(&packet.Publish{Topic: "$cubby/x/m", ID: 1, QoS: 2}) // the topic's name is too short
	c.awaitClose()

	listener := connect(t, b.MQTT(), clean(packet.V5, "listener"))
	listener.subscribe("news", 1)
	connect(t, b.MQTT(), durable(packet.V311, "sender")).send(&packet.Publish{Topic: "news", ID: 1, QoS: 2, Payload: []byte("next")})
	listener.expect("next")
}

func TestAGroupThatIsLeftNoLongerCounts(t *testing.T) {
	t.Parallel()
	c := connect(t, harness.Start(t).MQTT(), clean(packet.V5, "restless"))
	for i := range 300 {
		filter := fmt.Sprintf("$share/devices/$cubby/topic-%d/+", i)
		if granted := c.subscribe(filter, 1); granted != 1 {
			t.Fatalf("subscription %d was granted QoS %d", i, granted)
		}
		c.unsubscribe(filter)
	}
}
