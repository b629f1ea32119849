package access

import "github.com/cubbymq/cubby/internal/frontend/mqtt/packet"

const (
	plainName   = "{topic}/{mailbox}"
	mailboxName = "$cubby/{topic}/{mailbox}"
)

func sendOne(s *scene)  { s.must("POST "+mailboxPath+"/messages", `{"body":"`+private+`"}`) }
func stopOne(s *scene)  { s.must("POST "+mailboxPath+"/supersede", "") }
func shareOne(s *scene) { s.retain(private) }

func mqttRows() (rows []row) {
	toPublish := onName("send")
	for _, l := range []link{mqtt5, mqtt311, webSocket} {
		rows = append(rows, []row{
			{op: l.publish(mailboxName, 1), as: "mailbox", needs: toSend},
			{op: l.publish(mailboxName+"/supersede", 1), as: "supersede", needs: toStopAll},
			{op: l.publish(plainName, 1), as: "ordinary", needs: toPublish, stage: ordinary},
			{op: l.will(mailboxName), as: "mailbox", needs: toSend},
			{op: l.will(plainName), as: "ordinary", needs: toPublish, stage: ordinary},
			{op: l.subscribe("$share/{group}/"+mailboxName, 1, nil), as: "consume", needs: toConsume, stage: queued, shows: private},
			{op: l.subscribe(plainName, 1, nil), as: "ordinary", needs: onName("read consume"), stage: ordinary, shows: private},
			{op: l.takeOver("{topic}-device"), as: "another key's client id", needs: anyKey, stage: ordinary, shows: "present=false", inert: true},
		}...)
	}
	l := mqtt5
	return append(rows, []row{
		{op: l.publish(mailboxName, 0), as: "mailbox at QoS 0", needs: toSend},
		{op: l.publish(mailboxName, 2), as: "mailbox at QoS 2", needs: toSend},
		{op: l.publish(mailboxName, 1), as: "first use", needs: toSetTopic, stage: absent},
		{op: l.publish(mailboxName, 1, "cubby_supersede", "{group}"), as: "order", needs: toStop},
		{op: l.publish(mailboxName, 1, "cubby_supersede", "*"), as: "order for all", needs: toStopAll},
		{op: l.publish(plainName, 0), as: "ordinary at QoS 0", needs: toPublish, stage: ordinary},
		{op: l.publish(plainName, 2), as: "ordinary at QoS 2", needs: toPublish, stage: ordinary},
		{op: l.will(mailboxName + "/supersede"), as: "supersede", needs: toStopAll},
		{op: l.will(mailboxName, "cubby_supersede", "{group}"), as: "order", needs: toStop},

		{op: l.subscribe("$share/{group}/$cubby/{topic}/+", 1, nil), as: "wildcard", needs: toConsumeAll, stage: queued, shows: private},
		{op: l.subscribe("$share/{group}--lane-{lane}/"+mailboxName, 1, nil), as: "lane", needs: toConsumeAll, stage: queued, shows: private},
		{op: l.subscribe(mailboxName, 0, sendOne), as: "reader", needs: toRead, shows: private},
		{op: l.subscribe(mailboxName+"/control", 0, stopOne), as: "notices", needs: onMailbox("consume read"), shows: "boundary"},
		{op: l.subscribe("$cubby/{topic}/+/control", 0, stopOne), as: "all notices", needs: onTopic("consume read"), shows: "boundary"},
		{op: l.subscribe("$share/{group}/"+plainName, 1, shareOne), as: "shared", needs: onName("consume").forGroup(), stage: ordinary, shows: private},
		{op: l.settle(packet.Success), as: "ack", needs: toConsume, stage: queued},
		{op: l.settle(packet.UnspecifiedError), as: "reject", needs: toConsume, stage: queued},
		{op: l.takeOver("{id}/{topic}-device"), as: "another key's stored name", needs: anyKey, stage: ordinary, shows: "present=false", inert: true},
	}...)
}
