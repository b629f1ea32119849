//go:build clients

package clients

import (
	"fmt"
	"net/http"
	"testing"
)

// sendSteer returns the steer's offset.
func (c cubby) sendSteer(mailbox string) int {
	c.t.Helper()
	return c.offset(c.call(http.MethodPost, "/mailboxes/"+mailbox+"/steer", object{"body": "hint", "group": group}))
}

func (c cubby) wantState(mailbox string, offset int, want string) {
	c.t.Helper()
	states, _ := c.call(http.MethodGet, fmt.Sprintf("/mailboxes/%s/messages/%d", mailbox, offset), nil)["states"].(object)
	if states[group] != want {
		c.t.Fatalf("message %d has the states %v, want %s", offset, states, want)
	}
}

// One client gives every order as a property, while its listener is blocked in A.
func TestTurnControlByProperties(t *testing.T) {
	inEach(t, everyone, func(t *testing.T, lang language) {
		c := serve(t, nil)
		d := c.drive(lang)
		d.do("push", group)
		d.do("subscribe", "m")
		d.do("send", "m", "A", "cubby_if_idle="+group)
		a := d.expect("m", "A")
		fence, through := "cubby_fence="+a.properties["cubby_receipt"], "cubby_through="+a.properties["cubby_offset"]

		wantError(t, d.try("send", "m", "too soon", "cubby_if_idle="+group), "unsettled")
		wantError(t, d.try("send", "m", "unclear", "cubby_ttl=soon"), "cubby_ttl")
		d.do("send", "m~task", "in time", fence)
		d.do("send", "m", "stale", "cubby_ttl=1ms")
		d.do("send", "m", "D", "cubby_ttl=1h")
		for _, hint := range []string{"shorter", "in French"} {
			d.do("send", "m", hint, "cubby_steer="+group)
		}
		for _, hint := range []string{"shorter", "in French"} {
			steer := d.expect("m", hint)
			if p := steer.properties; p["cubby_control"] != "steer" || p["cubby_boundary"] != "" || p["cubby_steer"] != "" {
				t.Fatalf("the steer has the properties %v", p)
			}
			d.finish(steer, "success")
		}
		c.wantState("m", 0, "in_flight")

		d.do("send", "m", "stop", "cubby_supersede="+group, through)
		stop := d.expect("m", "stop")
		if p := stop.properties; p["cubby_control"] != "supersede" || p["cubby_boundary"] != "1" || p["cubby_offset"] != "5" {
			t.Fatalf("the control message has the properties %v", p)
		}
		wantError(t, d.try("send", "m~task", "too late", fence), "superseded")
		d.finish(stop, "success")
		d.finish(a, "success")
		d.consume("m", "D")
		c.wantState("m", 1, "expired")
		wantError(t, d.try("send", "m", "stop", "cubby_supersede="+group, through), "has settled")
	})
}
