package access

const (
	receipts = `{"receipts":["{receipt}"]}`
	handle   = `{"handle":"{handle}"}`
	aimed    = `{"mailbox":"{mailbox}"}`
	aimedAll = `{"mailbox":"*"}`
)

var (
	toSend       = onMailbox("send")
	toRead       = onMailbox("read")
	toConsume    = onMailbox("consume").forGroup()
	toConsumeAll = onTopic("consume").forGroup()
	toStop       = onMailbox("supersede").forGroup()
	toStopAll    = onMailbox("supersede").forAllGroups()
	toInspect    = onTopic("read consume").forGroup()
	toRepair     = onMailbox("admin").forGroup()
	toSetGroup   = onTopic("admin").forGroup()
	toSetTopic   = onTopic("admin").forAllGroups()
	toSetMailbox = onMailbox("admin").forAllGroups()
	toManage     = everywhere("admin")
)

var httpRows = []row{
	{op: route("POST "+topicPath+"/checks", `{"wait":"30s"}`), needs: onTopic("send"), stage: "transaction", shows: private},
	{op: route("GET "+topicPath+"/held", ""), needs: onTopic("read"), stage: "delay", shows: private},
	{op: route("POST "+topicPath+"/recall", handle), needs: onTopic("send"), stage: "delay"},
	{op: route("POST "+topicPath+"/commit", handle), needs: onTopic("send"), stage: "transaction"},
	{op: route("POST "+topicPath+"/rollback", handle), needs: onTopic("send"), stage: "transaction"},

	{op: route("POST "+mailboxPath+"/messages", `{"body":"x"}`), needs: toSend},
	{op: route("POST "+mailboxPath+"/messages", `{"body":"x"}`), as: "first use", needs: toSetTopic, stage: absent},
	{op: route("POST "+mailboxPath+"/messages", `{"body":"x","properties":{"cubby_supersede":"{group}"}}`), as: "order", needs: toStop},
	{op: route("POST "+mailboxPath+"/messages", `{"body":"x","properties":{"cubby_supersede":"*"}}`), as: "order for all", needs: toStopAll},
	{op: route("POST "+topicPath+"/messages", `{"messages":[{"mailbox":"{mailbox}","body":"x"}]}`), needs: toSend},
	{op: route("POST "+topicPath+"/messages", `{"messages":[{"mailbox":"{mailbox}","properties":{"cubby_supersede":"{group}"}}]}`), as: "order", needs: toStop},
	{op: route("POST "+topicPath+"/messages", `{"body":"x"}`), as: "unordered", needs: onTopic("send"), stage: "normal"},
	{op: route("POST "+mailboxPath+"/supersede", `{"group":"{group}"}`), needs: toStop},
	{op: route("POST "+mailboxPath+"/supersede", ""), as: "for all", needs: toStopAll},

	{op: route("POST "+groupPath+"/receive", `{"consumer":"{name}","mailboxes":["{mailbox}"]}`), needs: toConsume, stage: queued, shows: private},
	{op: route("POST "+groupPath+"/receive", `{"consumer":"{name}","mailboxes":["{mailbox}"],"start":"oldest"}`), as: "rewind", needs: toConsume, shows: "and dead"},
	{op: route("POST "+groupPath+"/receive", `{"wait":"30s"}`), as: "wildcard", needs: toConsumeAll, stage: queued, shows: private},
	{op: route("POST "+groupPath+"/receive", `{"wait":"30s"}`), as: "unordered", needs: toConsumeAll, stage: "normal", shows: private},
	{op: route("POST "+groupPath+"/receive", `{"mailboxes":["{mailbox}"],"filter":{"tags":"none"}}`), as: "filter", needs: toConsumeAll, stage: queued},
	{op: route("POST "+groupPath+"/receive", `{"mailboxes":["{mailbox}"],"lane":"new","rule":{"percent":100}}`), as: "rule", needs: toConsumeAll},
	{op: route("POST /v1/topics/%25DLQ%25{group}/groups/audit/receive", `{"max":8,"wait":"30s"}`), as: "dead letters", needs: onPart("read").forGroup(), shows: "and dead"},
	{op: route("POST "+groupPath+"/ack", receipts), needs: toConsume},
	{op: route("POST "+groupPath+"/nack", receipts), needs: toConsume},
	{op: route("POST "+groupPath+"/suspend", receipts), needs: toConsume},
	{op: route("POST "+groupPath+"/extend", receipts), needs: toConsume},
	{op: route("POST "+groupPath+"/reject", receipts), needs: toConsume},

	{op: route("GET "+mailboxPath+"/messages", ""), needs: toRead, shows: private},
	{op: route("GET "+mailboxPath+"/messages/{offset}", ""), needs: toRead, shows: private},
	{op: route("GET "+mailboxPath+"/events", ""), needs: toRead, shows: private},
	{op: withTokenInQuery("GET " + mailboxPath + "/events"), as: "from a browser", needs: toRead, shows: private},

	{op: route("GET /v1/topics", ""), needs: anyKey, shows: `"topics":[]`},
	{op: route("PUT "+topicPath, `{"description":"x"}`), needs: toSetTopic},
	{op: route("PUT "+topicPath, ""), as: "create", needs: toSetTopic, stage: absent},
	{op: route("GET "+topicPath, ""), needs: onPart(anyRight), shows: `"name":"{topic}"`},
	{op: route("DELETE "+topicPath+"?force=true", ""), needs: toSetTopic},

	{op: route("GET "+topicPath+"/mailboxes", ""), needs: onPart("read"), shows: `"name":"{mailbox}"`},
	{op: route("PUT "+mailboxPath, `{"expiration":"2h"}`), needs: toSetMailbox},
	{op: route("GET "+mailboxPath, ""), needs: toRead, shows: "{group}"},
	{op: route("DELETE "+mailboxPath, ""), needs: toSetMailbox},

	{op: route("GET "+topicPath+"/groups", ""), needs: onTopic("read consume"), shows: "{group}"},
	{op: route("PUT "+groupPath, `{"window":2}`), needs: toSetGroup},
	{op: route("GET "+groupPath, ""), needs: toInspect, shows: `"in_flight":1`},
	{op: route("DELETE "+groupPath, ""), needs: toSetGroup},
	{op: route("GET "+groupPath+"/consumers", ""), needs: toInspect, shows: "{name}"},
	{op: orNotFound(route("DELETE "+groupPath+"/consumers/{name}", "")), as: "another key's", needs: toSetGroup},

	{op: route("GET "+groupPath+"/lanes", ""), needs: toInspect, shows: "{lane}"},
	{op: route("PUT "+lanePath, `{"percent":5}`), needs: toSetGroup},
	{op: route("GET "+lanePath, ""), needs: toInspect, shows: "never"},
	{op: route("DELETE "+lanePath, ""), needs: toSetGroup},

	{op: route("GET "+groupPath+"/mailboxes", ""), needs: onTopic("read").forGroup(), shows: mailbox},
	{op: route("POST "+groupPath+"/release", `{"mailbox":"{mailbox}","action":"skip"}`), needs: toRepair},
	{op: route("POST "+groupPath+"/rewind", aimed), needs: toRepair},
	{op: route("POST "+groupPath+"/rewind", aimedAll), as: "all", needs: toSetGroup},
	{op: route("GET "+groupPath+"/dead?mailbox={mailbox}", ""), needs: toRead.forGroup(), shows: "and dead"},
	{op: route("GET "+groupPath+"/dead", ""), as: "all", needs: onTopic("read").forGroup(), shows: hiddenMailbox},
	{op: route("POST "+groupPath+"/dead/redrive", aimed), needs: toRepair},
	{op: route("POST "+groupPath+"/dead/redrive", aimedAll), as: "all", needs: toSetGroup},
	{op: route("POST "+groupPath+"/dead/purge", aimed), needs: toRepair},
	{op: route("POST "+groupPath+"/dead/purge", aimedAll), as: "all", needs: toSetGroup},

	{op: route("GET /v1/keys", ""), needs: toManage, shows: hiddenKey},
	{op: route("POST /v1/keys", `{"id":"{id}-new","grants":[{"topic":"{topic}","mailbox":"ali","rights":["read"]}]}`), needs: toManage},
	{op: route("GET "+keyPath, ""), needs: toManage, shows: `"mqtt":"{topic}/#"`},
	{op: route("PUT "+keyPath, `{"rate_limit":1}`), needs: toManage},
	{op: route("POST "+keyPath+"/rotate", ""), needs: toManage},
	{op: route("DELETE "+keyPath, ""), needs: toManage},
	{op: route("POST /v1/tokens", `{"grants":[{"topic":"{topic}","mailbox":"{mailbox}","rights":["read"]}]}`), needs: toRead, shows: `"token"`},
	{op: route("GET /v1/caller", ""), needs: anyKey, shows: `"key":"{topic}-least"`},

	{op: route("GET /v1/cluster", ""), needs: toManage, shows: `"shards"`},
	{op: route("GET /v1/backup", ""), needs: toManage, shows: hiddenTopic},
	{op: route("GET /metrics", ""), needs: everywhere("read"), shows: hiddenTopic},
	{op: route("GET /healthz", ""), needs: public, shows: "ok"},
	{op: route("GET /readyz", ""), needs: public, shows: "ok"},
	{op: route("GET /openapi.json", ""), needs: public, shows: "/v1/keys"},
}

// orNotFound counts it as a refusal when the caller is told that it has no consumer of that name.
// Each key has names of its own, so that is all that a fellow consumer learns.
func orNotFound(op operation) operation {
	return operation{op.name, func(s *scene, c caller) answer {
		a := op.try(s, c)
		if field(a.text, "code") == "consumer_not_found" {
			a.verdict = forbidden
		}
		return a
	}}
}
