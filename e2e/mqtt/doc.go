// Package mqtt holds the black-box tests of the MQTT front end. They speak to a
// real broker packet by packet, and so decide when, and whether, each
// acknowledgement is sent.
package mqtt
