//go:build soak

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/cubbymq/cubby/client"
	"github.com/cubbymq/cubby/e2e/faults"
)

const (
	// stuck is the mailbox of chat that no consumer ever acks. By the end it has four times
	// the broker's memory, if the machine keeps up.
	stuck                    = "stuck"
	backlogBytes, heavyBytes = 64 << 20, 32 << 10
	heavies                  = "messages of the stuck mailbox"

	// crowd is a topic with no group, whose many mailboxes expire unread.
	crowd, crowdBatch = "crowd", 40
	crowded           = "mailboxes left to expire"
)

func heavy(n int64) string {
	line := fmt.Sprintf("%15d\n", n)
	return strings.Repeat(line, heavyBytes/len(line))
}

// pileUp fills the stuck mailbox, evenly over the length of the run.
func (r *run) pileUp(length time.Duration) {
	const most = backlogBytes / heavyBytes
	for n := int64(0); n < most && pause(r.producing, length/most*time.Duration(n)-r.now()); n++ {
		m := client.Message{Mailbox: stuck, ID: fmt.Sprint(n), Body: []byte(heavy(n))}
		r.insistGo("a send to the stuck mailbox", func() error {
			_, err := r.native.Send(r.ctx, chat, m)
			return err
		})
		r.count(heavies, 1)
	}
}

// checkHeavy returns a check of the stuck mailbox's messages, from its first on.
func (r *run) checkHeavy() (check func(faults.Message), seen *int64) {
	seen = new(int64)
	return func(m faults.Message) {
		if m.Body != heavy(*seen) {
			r.fail(Misread, "message %d of the stuck mailbox starts with %.16q", *seen, m.Body)
		}
		*seen++
	}, seen
}

// dawdle reads the stuck mailbox from its start for a while, far slower than it could.
func (r *run) dawdle(follow func(context.Context, string, func(faults.Message) bool)) {
	ctx, cancel := context.WithTimeout(r.consuming, rand.N(2*longestStay))
	defer cancel()
	check, _ := r.checkHeavy()
	follow(ctx, stuck, func(m faults.Message) bool {
		check(m)
		r.count("slow reads", 1)
		return pause(ctx, time.Second)
	})
}

// gather pipelines one message each to new mailboxes. They have no ids, so only the Go
// client's own resending keeps them from being stored twice.
func (r *run) gather() {
	results := make(chan error, crowdBatch)
	for range crowdBatch {
		m := client.Message{Mailbox: r.name("one"), Body: make([]byte, 200)}
		r.must(r.native.SendAsync(r.ctx, crowd, m, func(_ client.Sent, err error) { results <- err }))
	}
	for range crowdBatch {
		select {
		case err := <-results:
			if err == nil {
				r.count(crowded, 1)
			} else if code := codeOf(err); code != client.CodeDiskFull && code != client.CodeOverloaded {
				r.fail(misbehaved, "a pipelined send: %v", err)
			}
		case <-r.ctx.Done():
			return
		}
	}
}
