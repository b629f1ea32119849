//go:build clients

package clients

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// mosquittoTools stand for one connection: a mosquitto_sub that keeps running, and a
// mosquitto_pub for each message.
type mosquittoTools struct {
	t       *testing.T
	common  []string // arguments
	sub     *process
	arrived []mqttMessage
}

func mosquittoProgram(t *testing.T, name string) string {
	t.Helper()
	for _, place := range []string{inRepository(".cache/mosquitto/bin", name), name} {
		if path, err := exec.LookPath(place); err == nil {
			return path
		}
	}
	t.Fatalf("%s is missing; \"make test-clients\" installs it", name)
	return ""
}

func connectMosquitto(t *testing.T, o mqttOptions) (mqttConn, error) {
	t.Helper()
	version := map[int]string{4: "mqttv311", 5: "mqttv5"}[o.Version]
	c := &mosquittoTools{t: t, common: []string{"-h", o.Host, "-p", o.Port, "-V", version}}
	if o.User != "" {
		c.common = append(c.common, "-u", o.User, "-P", o.Password)
	}
	if o.Filter == "" {
		return c, nil
	}
	// Only its debug output tells of the SUBACK, and it does not flush that.
	path := mosquittoProgram(t, "mosquitto_sub")
	command := []string{"stdbuf", "-oL", path, "-d", "-t", o.Filter, "-q", fmt.Sprint(o.QoS), "-F", `message\t%t\t%x\t%q\t%r\t%P`}
	if o.ID != "" {
		command = append(command, "-i", o.ID)
	}
	if o.Persistent {
		command = append(command, "-c")
	}
	if o.brief { // on a signal, it would ask for its will to be published
		command = append(command, "-E")
	}
	if o.Will != "" {
		command = append(command, "--will-topic", o.Will, "--will-payload", lastWill, "--will-qos", "1")
	}
	c.sub = start(t, program{path, command}, c.common...)
	for {
		if code, ok := strings.CutPrefix(c.read(), "Subscribed (mid: 1): "); ok {
			if code != fmt.Sprint(o.QoS) {
				return c, fmt.Errorf("SUBACK has the code %s", code)
			}
			return c, nil
		}
	}
}

// read returns the next line, and keeps it if it is a message.
func (c *mosquittoTools) read() string {
	c.t.Helper()
	line := c.sub.line()
	fields := strings.Split(line, "\t")
	if fields[0] != "message" {
		return line
	}
	payload, err := hex.DecodeString(fields[2])
	must(c.t, err)
	qos, err := strconv.ParseUint(fields[3], 10, 8)
	must(c.t, err)
	m := mqttMessage{Name: fields[1], Payload: payload, QoS: byte(qos), Retain: fields[4] == "1", Properties: map[string]string{}}
	for pair := range strings.FieldsSeq(fields[5]) {
		key, value, _ := strings.Cut(pair, ":")
		m.Properties[key] = value
	}
	c.arrived = append(c.arrived, m)
	return line
}

func (c *mosquittoTools) next() mqttMessage {
	c.t.Helper()
	for len(c.arrived) == 0 {
		c.read()
	}
	m := c.arrived[0]
	c.arrived = c.arrived[1:]
	return m
}

func (c *mosquittoTools) publish(m mqttMessage) error {
	c.t.Helper()
	source := "--stdin-file"
	if len(m.Payload) == 0 {
		source = "--null-message"
	}
	args := append([]string{source, "-t", m.Name, "-q", fmt.Sprint(m.QoS)}, c.common...)
	if m.Retain {
		args = append(args, "-r")
	}
	for key, value := range m.Properties {
		args = append(args, "-D", "publish", "user-property", key, value)
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, mosquittoProgram(c.t, "mosquitto_pub"), args...)
	cmd.Stdin, cmd.Env = bytes.NewReader(m.Payload), environment(c.t.TempDir())
	said, err := cmd.CombinedOutput()
	must(c.t, ctx.Err())
	if len(said) > 0 { // a refusal is only a warning to it
		return fmt.Errorf("mosquitto_pub: %s", said)
	}
	return err
}

func (c *mosquittoTools) disconnect() { c.sub.awaitExit() }
func (c *mosquittoTools) crash()      { c.sub.kill() }
