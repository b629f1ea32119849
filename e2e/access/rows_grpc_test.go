package access

const (
	member    = `member {topic: "{topic}" group: "{group}" consumer: "{name}"} credit: 1 `
	openEmpty = `open {` + member + `}`
	producer  = `producer {id: 7 epoch: 1} topic: "{topic}" numbers: 0 `
	columns   = `mailboxes {sizes: 5 data: "{mailbox}"} ids {sizes: 0} bodies {sizes: 1 data: "x"} `
	heldBy    = `topic: "{topic}" handle: "{handle}" `
)

func nativeSettle(action string) operation {
	return native("Consume", openEmpty, `settle {action: `+action+` receipts {sizes: {receipt size} data: "{receipt}"}}`)
}

var nativeRows = []row{
	{op: native("AwaitCheck", `topic: "{topic}"`), needs: onTopic("send"), stage: "transaction", shows: private},
	{op: native("Send", producer+`messages {`+columns+`}`), needs: toSend},
	{op: native("Send", producer+`messages {`+columns+`}`), as: "first use", needs: toSetTopic, stage: absent},
	{op: native("Send", producer+`messages {`+columns+`extras {properties: ["cubby_supersede", "{group}"]}}`), as: "order", needs: toStop},
	{op: native("Supersede", `topic: "{topic}" group: "{group}" control {`+columns+`}`), needs: toStop},
	{op: native("Supersede", `topic: "{topic}" control {`+columns+`}`), as: "for all", needs: toStopAll},
	{op: native("EndHold", heldBy+`ending: RECALL`), as: "recall", needs: onTopic("send"), stage: "delay"},
	{op: native("EndHold", heldBy+`ending: COMMIT`), as: "commit", needs: onTopic("send"), stage: "transaction"},
	{op: native("EndHold", heldBy+`ending: ROLLBACK`), as: "rollback", needs: onTopic("send"), stage: "transaction"},
	{op: native("Consume", `open {`+member+`mailboxes: "{mailbox}"}`), needs: toConsume, stage: queued, shows: private},
	{op: native("Consume", `open {`+member+`mailboxes: "*"}`), as: "wildcard", needs: toConsumeAll, stage: queued, shows: private},
	{op: native("Consume", openEmpty, `change {mailboxes: "{mailbox}"}`), as: "subscribe", needs: toConsume, stage: queued, shows: private},
	{op: nativeSettle("ACK"), as: "ack", needs: toConsume},
	{op: nativeSettle("NACK"), as: "nack", needs: toConsume},
	{op: nativeSettle("SUSPEND"), as: "suspend", needs: toConsume},
	{op: nativeSettle("REJECT"), as: "reject", needs: toConsume},
	{op: native("Leave", `topic: "{topic}" group: "{group}" consumer: "{name}"`), as: "another key's", needs: onPart("consume").forGroup(), inert: true},
	{op: native("Read", `topic: "{topic}" mailbox: "{mailbox}"`), needs: toRead, shows: private},
}

const (
	onIt      = `topic {name: "{topic}"} `
	inIt      = `group {name: "{group}"} `
	endpoints = `endpoints {scheme: IPv4 addresses {host: "127.0.0.1" port: 1}}`
	lite      = onIt + `body: "x" system_properties {message_id: "1" message_type: LITE lite_topic: "{mailbox}"} `
	holding   = onIt + inIt + `receipt_handle: "{receipt}" `
)

var (
	addMailbox = rocketMQ("SyncLiteSubscription", onIt+inIt+`action: PARTIAL_ADD lite_topic_set: "{mailbox}"`)
	receive    = rocketMQ("ReceiveMessage", inIt+`message_queue {`+onIt+`} batch_size: 1 long_polling_timeout {}`)
)

var rocketMQRows = []row{
	{op: rocketMQ("QueryRoute", onIt+endpoints), needs: onPart(anyRight), shows: "LITE"},
	{op: rocketMQ("QueryAssignment", onIt+inIt+endpoints), needs: onPart(anyRight), shows: "LITE"},
	{op: rocketMQ("Telemetry", `settings {client_type: PUSH_CONSUMER subscription {`+inIt+`subscriptions {`+onIt+`}}}`), needs: anyKey, stage: "normal", shows: "max_attempts"},
	{op: rocketMQ("Heartbeat", inIt), as: "another key's", needs: anyKey, inert: true},
	{op: rocketMQ("NotifyClientTermination", inIt), as: "another key's", needs: anyKey, inert: true},

	{op: rocketMQ("SendMessage", `messages {`+lite+`}`), needs: toSend},
	{op: rocketMQ("SendMessage", `messages {`+lite+`}`), as: "first use", needs: toSetTopic, stage: absent},
	{op: rocketMQ("SendMessage", `messages {`+lite+`user_properties {key: "cubby_supersede" value: "{group}"}}`), as: "order", needs: toStop},
	{op: rocketMQ("SendMessage", `messages {`+lite+`user_properties {key: "cubby_supersede" value: "*"}}`), as: "order for all", needs: toStopAll},
	{op: rocketMQ("SendMessage", `messages {`+onIt+`body: "x" system_properties {message_type: NORMAL}}`), as: "unordered", needs: onTopic("send"), stage: "normal"},
	{op: rocketMQ("RecallMessage", onIt+`recall_handle: "{handle}"`), needs: onTopic("send"), stage: "delay"},
	{op: rocketMQ("EndTransaction", onIt+`transaction_id: "{handle}" resolution: COMMIT`), as: "commit", needs: onTopic("send"), stage: "transaction"},
	{op: rocketMQ("EndTransaction", onIt+`transaction_id: "{handle}" resolution: ROLLBACK`), as: "rollback", needs: onTopic("send"), stage: "transaction"},

	{op: addMailbox, needs: toConsume},
	{op: rocketMQ("SyncLiteSubscription", onIt+inIt+`action: COMPLETE_ADD lite_topic_set: "{mailbox}"`), as: "whole list", needs: toConsume},
	{op: rocketMQ("SyncLiteSubscription", onIt+inIt+`action: PARTIAL_ADD lite_topic_set: "*"`), as: "wildcard", needs: toConsumeAll},
	{op: rocketMQ("SyncLiteSubscription", onIt+`group {name: "{group}--lane-{lane}"} lite_topic_set: "{mailbox}"`), as: "lane", needs: toConsumeAll},
	{op: rocketMQ("SyncLiteSubscription", onIt+inIt+`action: COMPLETE_REMOVE`), as: "drop another key's", needs: onPart("consume").forGroup(), inert: true},
	{op: receive.after(addMailbox), needs: toConsume, stage: queued, shows: private},
	{op: receive, as: "unordered", needs: toConsumeAll, stage: "normal", shows: private},
	{op: rocketMQ("AckMessage", onIt+inIt+`entries {receipt_handle: "{receipt}"}`), needs: toConsume},
	{op: rocketMQ("ChangeInvisibleDuration", holding+`invisible_duration {seconds: 600}`), needs: toConsume},
	{op: rocketMQ("ForwardMessageToDeadLetterQueue", holding), needs: toConsume},

	{op: rocketMQ("PullMessage", ""), needs: anyKey, stage: absent, shows: "NOT_IMPLEMENTED"},
	{op: rocketMQ("UpdateOffset", ""), needs: anyKey, stage: absent, shows: "NOT_IMPLEMENTED"},
	{op: rocketMQ("GetOffset", ""), needs: anyKey, stage: absent, shows: "NOT_IMPLEMENTED"},
	{op: rocketMQ("QueryOffset", ""), needs: anyKey, stage: absent, shows: "NOT_IMPLEMENTED"},
}
