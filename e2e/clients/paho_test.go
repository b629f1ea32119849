//go:build clients

package clients

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	paho311 "github.com/eclipse/paho.mqtt.golang"
)

// A goConn is what the two Go pahos have in common. They run in the test's own process.
type goConn struct {
	t       *testing.T
	socket  net.Conn
	arrived chan mqttMessage
}

func dialGo(t *testing.T, o mqttOptions) goConn {
	t.Helper()
	socket, err := net.Dial("tcp", o.address())
	must(t, err)
	c := goConn{t, socket, make(chan mqttMessage, 100)}
	t.Cleanup(c.crash)
	return c
}

func (c goConn) crash() { _ = c.socket.Close() } // fails only if it is closed

func (c goConn) next() mqttMessage {
	c.t.Helper()
	select {
	case m := <-c.arrived:
		return m
	case <-time.After(patience):
		c.t.Fatalf("no message came for %v", patience)
		return mqttMessage{}
	}
}

// A paho5Conn is one of paho.golang, which speaks only MQTT 5.
type paho5Conn struct {
	goConn
	client *paho.Client
}

func connectPaho5(t *testing.T, o mqttOptions) (mqttConn, error) {
	t.Helper()
	c := &paho5Conn{goConn: dialGo(t, o)}
	c.client = paho.NewClient(paho.ClientConfig{
		Conn: c.socket, PacketTimeout: patience, EnableManualAcknowledgment: o.Manual,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){c.receive},
	})
	connect := &paho.Connect{ClientID: o.ID, CleanStart: !o.Persistent, KeepAlive: 60}
	if o.Persistent {
		connect.Properties = &paho.ConnectProperties{SessionExpiryInterval: new(uint32(sessionExpiry))}
	}
	if o.Will != "" {
		connect.WillMessage = &paho.WillMessage{Topic: o.Will, Payload: []byte(lastWill), QoS: 1}
	}
	if o.User != "" {
		connect.Username, connect.Password, connect.UsernameFlag, connect.PasswordFlag = o.User, []byte(o.Password), true, true
	}
	if connack, err := c.client.Connect(context.Background(), connect); err != nil && connack != nil {
		return c, fmt.Errorf("%s: %w", (&packets.Connack{ReasonCode: connack.ReasonCode}).Reason(), err)
	} else if err != nil {
		return c, err
	}
	if o.Filter == "" {
		return c, nil
	}
	suback, err := c.client.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: o.Filter, QoS: o.QoS}}})
	if suback != nil && suback.Reasons[0] != o.QoS {
		return c, fmt.Errorf("SUBACK has the code %d", suback.Reasons[0])
	}
	return c, err
}

func (c *paho5Conn) receive(received paho.PublishReceived) (bool, error) {
	p := received.Packet
	m := mqttMessage{Name: p.Topic, Payload: p.Payload, QoS: p.QoS, Retain: p.Retain, Properties: map[string]string{}}
	for _, pair := range p.Properties.User {
		m.Properties[pair.Key] = pair.Value
	}
	m.ack = func() { must(c.t, c.client.Ack(p)) }
	c.arrived <- m
	return true, nil
}

func (c *paho5Conn) publish(m mqttMessage) error {
	p := &paho.Publish{Topic: m.Name, Payload: m.Payload, QoS: m.QoS, Retain: m.Retain, Properties: &paho.PublishProperties{}}
	for key, value := range m.Properties {
		p.Properties.User.Add(key, value)
	}
	_, err := c.client.Publish(c.t.Context(), p)
	return err
}

func (c *paho5Conn) disconnect() { must(c.t, c.client.Disconnect(&paho.Disconnect{})) }

// A paho311Conn is one of paho.mqtt.golang, which has no MQTT 5.
type paho311Conn struct {
	goConn
	client paho311.Client
}

func connectPaho311(t *testing.T, o mqttOptions) (mqttConn, error) {
	t.Helper()
	c := &paho311Conn{goConn: dialGo(t, o)}
	options := paho311.NewClientOptions().AddBroker("tcp://" + o.address()).
		SetCustomOpenConnectionFn(func(*url.URL, paho311.ClientOptions) (net.Conn, error) { return c.socket, nil }).
		SetProtocolVersion(uint(o.Version)).SetClientID(o.ID).SetCleanSession(!o.Persistent).
		SetUsername(o.User).SetPassword(o.Password).
		SetAutoReconnect(false).SetAutoAckDisabled(o.Manual).SetDefaultPublishHandler(c.receive)
	if o.Will != "" {
		options.SetWill(o.Will, lastWill, 1, false)
	}
	c.client = paho311.NewClient(options)
	if err := c.await(c.client.Connect()); err != nil || o.Filter == "" {
		return c, err
	}
	token := c.client.Subscribe(o.Filter, o.QoS, nil)
	must(t, c.await(token))
	for _, code := range token.(*paho311.SubscribeToken).Result() {
		if code != o.QoS {
			return c, fmt.Errorf("SUBACK has the code %d", code)
		}
	}
	return c, nil
}

func (c *paho311Conn) await(token paho311.Token) error {
	c.t.Helper()
	if !token.WaitTimeout(patience) {
		c.t.Fatalf("no answer came for %v", patience)
	}
	return token.Error()
}

func (c *paho311Conn) receive(_ paho311.Client, m paho311.Message) {
	c.arrived <- mqttMessage{Name: m.Topic(), Payload: m.Payload(), QoS: m.Qos(), Retain: m.Retained(), ack: m.Ack}
}

func (c *paho311Conn) publish(m mqttMessage) error {
	return c.await(c.client.Publish(m.Name, m.QoS, m.Retain, m.Payload))
}

func (c *paho311Conn) disconnect() { c.client.Disconnect(uint(patience.Milliseconds())) }
