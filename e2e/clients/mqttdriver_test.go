//go:build clients

package clients

import (
	"encoding/json"
	"errors"
	"testing"
)

var (
	pahoPython = program{pythonBin, []string{pythonBin, inRepository("e2e/clients/drivers/mqtt_driver.py")}}
	mqttJS     = program{mqttJSDir, []string{"node", inRepository("e2e/clients/drivers/mqtt_driver.cjs")}}
)

// An mqttDriver is a program from ./drivers that owns one MQTT connection. Its argument
// is mqttOptions, as JSON. It reads one of these commands per line:
//
//	{"publish": MESSAGE}
//	{"ack": NUMBER}
//	{"disconnect": true}
//
// It answers its start and each command with {} or {"error": TEXT}, and prints
// {"message": MESSAGE, "number": NUMBER} for each message that it gets.
type mqttDriver struct {
	*process
	arrived []mqttMessage
}

func (prog program) connectMQTT(t *testing.T, o mqttOptions) (mqttConn, error) {
	t.Helper()
	options, err := json.Marshal(o)
	must(t, err)
	d := &mqttDriver{process: start(t, prog, string(options))}
	return d, d.answer()
}

func (d *mqttDriver) try(command object) error {
	d.t.Helper()
	must(d.t, json.NewEncoder(d.input).Encode(command))
	return d.answer()
}

func (d *mqttDriver) answer() error {
	d.t.Helper()
	for {
		if answered, err := d.read(); answered {
			return err
		}
	}
}

// read takes one line, which is an answer or a message.
func (d *mqttDriver) read() (answered bool, err error) {
	d.t.Helper()
	var line struct {
		Error   string
		Message *mqttMessage
		Number  int
	}
	must(d.t, json.Unmarshal([]byte(d.line()), &line))
	switch {
	case line.Message != nil:
		line.Message.ack = func() { must(d.t, d.try(object{"ack": line.Number})) }
		d.arrived = append(d.arrived, *line.Message)
		return false, nil
	case line.Error != "":
		return true, errors.New(line.Error)
	}
	return true, nil
}

func (d *mqttDriver) next() mqttMessage {
	d.t.Helper()
	if len(d.arrived) == 0 {
		if answered, err := d.read(); answered {
			d.t.Fatalf("the driver answered unasked: %v", err)
		}
	}
	m := d.arrived[0]
	d.arrived = d.arrived[1:]
	return m
}

func (d *mqttDriver) publish(m mqttMessage) error { return d.try(object{"publish": m}) }
func (d *mqttDriver) disconnect()                 { must(d.t, d.try(object{"disconnect": true})) }
func (d *mqttDriver) crash()                      { d.kill() }
