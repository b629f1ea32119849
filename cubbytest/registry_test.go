package cubbytest_test

import (
	"testing"

	"google.golang.org/protobuf/reflect/protoregistry"
)

// RocketMQ's Go client registers them as it starts, and panics if one is taken.
func TestRocketMQsNamesAreLeftFree(t *testing.T) {
	if n := protoregistry.GlobalFiles.NumFilesByPackage("apache.rocketmq.v2"); n != 0 {
		t.Errorf("%d files are registered", n)
	}
	if _, err := protoregistry.GlobalTypes.FindMessageByName("apache.rocketmq.v2.Status"); err == nil {
		t.Error("the type Status is registered")
	}
}
