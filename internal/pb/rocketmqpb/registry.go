// Package rocketmqpb has the messages of RocketMQ's gRPC protocol that Cubby serves.
package rocketmqpb

import "google.golang.org/protobuf/reflect/protoregistry"

// The schema is registered here, not globally: RocketMQ's Go client has the same names, and a
// test that imported both that and cubbytest would panic as it started. `make proto` points the
// generated code at these.
var (
	Files = new(protoregistry.Files)
	Types = new(protoregistry.Types)
)
