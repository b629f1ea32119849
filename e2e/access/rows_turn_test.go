package access

import (
	"strconv"
	"testing"
)

const aimedAt = `topic: "{topic}" mailbox: "{mailbox}" `

var turnRows = []row{
	{op: route("POST "+mailboxPath+"/supersede", `{"group":"{group}","through":{next}}`), as: "through", needs: toStop},
	{op: route("POST "+mailboxPath+"/steer", `{"group":"{group}"}`), needs: toStop},
	{op: route("POST "+mailboxPath+"/steer", ""), as: "for all", needs: toStopAll},
	{op: route("POST "+mailboxPath+"/messages", `{"properties":{"cubby_steer":"{group}"}}`), as: "steer", needs: toStop},
	{op: route("POST "+mailboxPath+"/messages", `{"ttl":"1h"}`), as: "ttl", needs: toSend},
	{op: atNext(route("POST "+mailboxPath+"/messages/{offset}/withdraw", "")), needs: toStopAll, stage: queued},

	{op: native("Steer", `topic: "{topic}" group: "{group}" control {`+columns+`}`), needs: toStop},
	{op: native("Steer", `topic: "{topic}" control {`+columns+`}`), as: "for all", needs: toStopAll},
	{op: native("Send", producer+`messages {`+columns+`extras {properties: ["cubby_steer", "*"]}}`), as: "steer", needs: toStopAll},
	{op: native("Withdraw", aimedAt+`offset: {next}`), needs: toStopAll, stage: queued},
	{op: native("Status", aimedAt+`offset: {offset}`), needs: toRead, shows: "dead"},

	{op: rocketMQ("SendMessage", `messages {`+lite+`user_properties {key: "cubby_steer" value: "{group}"}}`), as: "steer", needs: toStop},
	{op: mqtt5.publish(mailboxName, 1, "cubby_steer", "{group}"), as: "steer", needs: toStop},
	{op: mqtt5.will(mailboxName, "cubby_steer", "*"), as: "steer", needs: toStopAll},
}

// next returns the offset of the message after the dead letter.
func (s *scene) next() string {
	offset, _ := strconv.Atoi(s.offset) // a scene with no dead letter has no use for it
	return strconv.Itoa(offset + 1)
}

// atNext aims a route at that message.
func atNext(op operation) operation {
	return operation{op.name, func(s *scene, c caller) answer {
		aimed := *s
		aimed.offset = s.next()
		return op.try(&aimed, c)
	}}
}

// A condition tells how a group or a delivery stands, and so asks for more than its send.
func (w *world) tryConditions(t *testing.T, number int) {
	s := w.newScene(t, number, row{})
	may := func(right string, groups ...string) grant {
		return grant{Topic: s.topic, Mailbox: mailbox, Groups: groups, Rights: []string{right}}
	}
	const idle, fenced = `{"if_idle":"{group}"}`, `{"fence":"{receipt}"}`
	for _, c := range []struct {
		send, wantCode string
		grants         []grant
	}{
		{idle, "forbidden", []grant{may("send", "others")}},
		{idle, "busy", []grant{may("send", s.group)}},
		{fenced, "forbidden", []grant{may("send"), may("read")}},
		{fenced, "forbidden", []grant{may("send"), may("consume", "others")}},
		{fenced, "forbidden", []grant{may("consume")}},
		{fenced, "", []grant{may("send"), may("consume", s.group)}},
	} {
		got := s.call(s.mint(root, "1h", c.grants...), "POST "+mailboxPath+"/messages", c.send)
		if field(got.text, "code") != c.wantCode {
			t.Errorf("%s with %+v: got %s, want the code %q", c.send, c.grants, got.text, c.wantCode)
		}
	}
}
