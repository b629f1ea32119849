// Package clients tests a real cubby process with the unmodified official
// RocketMQ clients for Java, Python and Node.js, and runs the examples. For MQTT it
// has mosquitto_pub and mosquitto_sub, paho-python, MQTT.js and both Go pahos.
//
// The tests have the build tag "clients". Run them with "make test-clients",
// which installs the clients first.
package clients
