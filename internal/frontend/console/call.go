package console

import (
	"context"
	"errors"
	"net/http"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/httpstatus"
)

// liveHeader marks the script's requests.
const liveHeader = "Cubby-Live"

// A call is one request, and what its page will say of it.
type call struct {
	*console
	ctx    context.Context
	w      http.ResponseWriter
	r      *http.Request
	caller *access.Caller // nil on a public route
	status int
	form   form
	// problem is why the request was refused, and trouble why part of its page is missing.
	problem, trouble string
}

func (c *call) topic() string { return c.r.PathValue("topic") }
func (c *call) group() string { return c.r.PathValue("group") }
func (c *call) key() string   { return c.r.PathValue("key") }

// wholeTopic is the scope of a change to a topic.
func wholeTopic(name string) access.Scope {
	return access.Scope{Topic: name, Mailbox: access.All, Group: access.All}
}

// notices are all that an address can make a page say, so that a link cannot forge one.
var notices = map[string]string{
	"topic-created":  "The topic has been created.",
	"topic-deleted":  "The topic has been deleted.",
	"saved":          "Your changes have been saved.",
	"groups-removed": "The selected groups have been removed.",
	"sent":           "The message has been sent.",
	"superseded":     "The backlog has been superseded, and the control message is next.",
	"steered":        "The steer is on its way.",
	"withdrawn":      "The message has been withdrawn.",
	"released":       "The mailbox has been released.",
	"redriven":       "Sent back to the end of the mailbox.",
	"key-revoked":    "The key has been revoked.",
	"signed-out":     "You have signed out.",
	"expired":        "Your session has ended. Sign in again.",
}

// done answers a change with the way to a page, which shows one of [notices].
func (c *call) done(address, notice string) error {
	http.Redirect(c.w, c.r, with(address, "done", notice), http.StatusSeeOther)
	return nil
}

// again answers a form that was refused with its page. The cause goes beside a field, or with
// "" above them all.
func (c *call) again(page func() error, field string, err error) error {
	refusal := c.explain(err)
	if refusal.Code == fault.Unauthenticated {
		return refusal
	}
	if c.status = httpstatus.Of(refusal.Code); field == "" {
		c.problem = sentence(refusal.Message)
	} else {
		c.form.errors[field] = sentence(refusal.Message)
	}
	// If the page cannot be shown either, a missing right is the first thing to tell.
	if err = page(); err != nil && (refusal.Code == fault.Forbidden || fault.CodeOf(err) != fault.Forbidden) {
		return refusal
	}
	return err
}

// got reports whether a call for one part of a page worked. The page goes on without a part
// that is not the caller's to see, and says so if one has failed.
func (c *call) got(err error) bool {
	if err != nil && fault.CodeOf(err) != fault.Forbidden {
		c.trouble = sentence(c.explain(err).Message)
	}
	return err == nil
}

// explain returns err as a refusal. Any other error is logged, not shown.
func (c *call) explain(err error) *fault.Error {
	if refusal, ok := errors.AsType[*fault.Error](access.Explain(c.ctx, err)); ok {
		return refusal
	}
	if c.r.Context().Err() == nil {
		c.options.Logger.Error("console request failed", "route", c.r.Pattern, "error", err)
	}
	return &fault.Error{Code: fault.Internal, Message: "internal error; the broker's log has the cause"}
}

// refuse answers with a page that has only the cause.
func (c *call) refuse(err error) {
	refusal := c.explain(err)
	if c.status = httpstatus.Of(refusal.Code); c.status == http.StatusUnauthorized {
		c.askToSignIn()
		return
	}
	c.showError(sentence(refusal.Message))
}

func (c *call) showError(cause string) {
	c.problem = ""
	if err := c.show("error", page{Title: http.StatusText(c.status), Data: cause}); err != nil {
		http.Error(c.w, c.explain(err).Message, http.StatusInternalServerError)
	}
}

func (c *call) notFound() error {
	if c.r.URL.Path == "/console/" {
		return c.done("/", "")
	}
	c.status = http.StatusNotFound
	c.showError("The console has no such page.")
	return nil
}
