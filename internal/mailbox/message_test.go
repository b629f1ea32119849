package mailbox_test

import (
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// Room that is left over is memory that nothing counts, and too little has append leave far more.
func TestPackLeavesLittleRoomOver(t *testing.T) {
	long := strings.Repeat("x", 200)
	for name, c := range map[string]struct {
		content mailbox.Content
		most    int
	}{
		"plain":    {mailbox.Content{}, 4},
		"text":     {mailbox.Content{IsText: true}, 36},
		"ttl":      {mailbox.Content{ExpiresAt: 1}, 36},
		"delay":    {mailbox.Content{DeliverAt: 1}, 36},
		"priority": {mailbox.Content{Priority: 9}, 36},
		"everything": {mailbox.Content{
			Tag: long, Keys: []string{long}, Properties: []mailbox.Property{{Key: long, Value: long}}, DeliverAt: 1, ExpiresAt: 1, Priority: 9,
			ContentType: long, ResponseTopic: long, CorrelationData: []byte(long), IsText: true,
		}, 36},
	} {
		for _, body := range []int{0, 256, 3 << 20} {
			for _, id := range []string{"id", long} {
				c.content.ID, c.content.Body = id, make([]byte, body)
				if p := c.content.Pack(); cap(p)-len(p) > c.most {
					t.Errorf("%s, with an id of %d bytes and a body of %d: %d bytes are over", name, len(id), body, cap(p)-len(p))
				}
			}
		}
	}
}
