package cli

import (
	"context"

	"github.com/rogpeppe/go-internal/testscript"
)

// hold TOPIC GROUP MAILBOX receives the next message, and keeps its lease as $RECEIPT.
func hold(ts *testscript.TestScript, _ bool, args []string) {
	c, path := client{server: ts.Getenv("CUBBY_SERVER")}, groupPath(args[0], args[1])
	var got struct{ Messages []struct{ Receipt string } }
	ts.Check(c.post(context.Background(), path+"/receive", map[string]any{"mailboxes": args[2:], "wait": "30s", "lease": "1h"}, &got))
	if len(got.Messages) != 1 {
		ts.Fatalf("received %d messages, want 1", len(got.Messages))
	}
	ts.Setenv("RECEIPT", got.Messages[0].Receipt)
}
