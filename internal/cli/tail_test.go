package cli

import (
	"testing"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func TestTailPinsPositionsThatCountFromTheEnd(t *testing.T) {
	c := brokerWith(t, "one", "two", "three")
	for _, test := range []struct {
		mailbox    string
		from, want wire.Position
	}{
		{"m", "end", "3"},
		{"m", "last:2", "1"},
		{"m", "LAST: 2", "1"},
		{"m", "last:9", "0"},
		{"m", "2", "2"},
		{"missing", "end", "oldest"},
	} {
		f := follower{client: c, path: mailboxPath("chat", test.mailbox), from: test.from}
		if err := f.pin(t.Context()); err != nil || f.from != test.want {
			t.Errorf("%s of %s became %s (error %v), want %s", test.from, test.mailbox, f.from, err, test.want)
		}
	}
}
