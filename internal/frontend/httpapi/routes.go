package httpapi

import (
	"net/http"
	"slices"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

const (
	topicPath   = "/v1/topics/{topic}"
	mailboxPath = topicPath + "/mailboxes/{mailbox}"
	groupPath   = topicPath + "/groups/{group}"
	keyPath     = "/v1/keys/{id}"
	lanePath    = groupPath + "/lanes/{lane}"
)

func (a *api) routes() []route {
	return slices.Concat(
		tagged("Sending", a.sendRoutes()),
		tagged("Holding", a.holdRoutes()),
		tagged("Consuming", a.consumeRoutes()),
		tagged("Reading", a.readRoutes()),
		tagged("Topics", a.topicRoutes()),
		tagged("Mailboxes", a.mailboxRoutes()),
		tagged("Groups", a.groupRoutes()),
		tagged("Lanes", a.laneRoutes()),
		tagged("Operating", a.operateRoutes()),
		tagged("Access", a.accessRoutes()),
		tagged("Server", a.serverRoutes()),
	)
}

func tagged(tag string, routes []route) []route {
	for i := range routes {
		routes[i].tag = tag
	}
	return routes
}

func (a *api) sendRoutes() []route {
	return []route{{
		method: http.MethodPost, path: mailboxPath + "/messages", id: "send", action: accept(sendBody, a.send),
		summary: "Send a message",
		doc:     "Creates the topic and the mailbox on first use. The reply means that the message would survive a power cut.",
	}, {
		method: http.MethodPost, path: topicPath + "/messages", id: "sendBatch", action: accept(sendBody, a.sendBatch),
		summary: "Send one message or many, to a topic of any type",
		doc: "Each message of a list has a result of its own. Once one is refused, so are the later ones for its mailbox. " +
			"A message given without a list is answered as by send. The list may also be the whole body, as a JSON array or as JSON Lines.",
	}, {
		method: http.MethodPost, path: mailboxPath + "/supersede", id: "supersede", action: accept(optionalBody, a.supersede),
		summary: "Skip the queue and deliver a control message",
		doc: "Skips every earlier message that is not in flight. The control message is delivered next, " +
			"to the consumer that holds the mailbox; later messages wait until both have settled.",
	}, {
		method: http.MethodPost, path: mailboxPath + "/steer", id: "steer", action: accept(optionalBody, a.steer),
		summary: "Deliver a control message that cancels nothing",
		doc:     "It goes ahead of the queue, to the consumer that holds the mailbox. Steers keep their order, and 64 may wait.",
	}, {
		method: http.MethodPost, path: mailboxPath + "/messages/{offset}/withdraw", id: "withdraw", action: answer(a.withdraw),
		summary: "Take back a queued message",
		doc:     "Skips it for every group. It is refused as too_late once any group has it in flight or has settled it.",
	}}
}

func (a *api) holdRoutes() []route {
	return []route{{
		method: http.MethodGet, path: topicPath + "/held", id: "listHeld", action: answer(a.listHeld),
		query:   paged(),
		summary: "List held messages",
		doc:     "Those that are not due yet, or whose transaction is open.",
	}, {
		method: http.MethodPost, path: topicPath + "/recall", id: "recall", action: accept(requiredBody, a.recall),
		summary: "Drop a delayed message",
		doc:     "Answers too_late if it has fallen due. It may be repeated for 24 hours.",
	}, {
		method: http.MethodPost, path: topicPath + "/commit", id: "commit", action: accept(requiredBody, a.commit),
		summary: "Let a transaction's message be delivered",
		doc:     "Answers too_late if it was rolled back. It may be repeated for 24 hours.",
	}, {
		method: http.MethodPost, path: topicPath + "/rollback", id: "rollback", action: accept(requiredBody, a.rollback),
		summary: "Drop a transaction's message",
		doc:     "Answers too_late if it was committed. It may be repeated for 24 hours.",
	}, {
		method: http.MethodPost, path: topicPath + "/checks", id: "awaitCheck", lingers: true, action: accept(optionalBody, a.awaitCheck),
		summary: "Wait to be asked about an open transaction",
		doc: "A transaction is handed to one caller when it is 6 s old, and then every 30 to 60 s " +
			"until it is committed or rolled back.",
	}}
}

func (a *api) consumeRoutes() []route {
	return []route{{
		method: http.MethodPost, path: groupPath + "/receive", id: "receive", lingers: true, action: accept(optionalBody, a.receive),
		summary: "Lease messages",
		doc:     "Answers as soon as there is a message, or with none when the wait is over. Creates the group on first use.",
	}, {
		method: http.MethodPost, path: groupPath + "/ack", id: "ack", action: accept(requiredBody, a.ack),
		summary: "Settle messages",
		doc:     "The group is done with them. Repeating a successful ack answers ok.",
	}, {
		method: http.MethodPost, path: groupPath + "/nack", id: "nack", action: accept(requiredBody, a.nack),
		summary: "Retry messages later",
		doc:     "Costs an attempt. Later messages of the mailbox wait.",
	}, {
		method: http.MethodPost, path: groupPath + "/suspend", id: "suspend", action: accept(requiredBody, a.suspend),
		summary: "Retry messages later, at no cost",
		doc:     "A nack that costs no attempt.",
	}, {
		method: http.MethodPost, path: groupPath + "/extend", id: "extend", action: accept(requiredBody, a.extend),
		summary: "Renew leases",
		doc:     "The receipts stay valid. The reply tells a worker that its message was superseded.",
	}, {
		method: http.MethodPost, path: groupPath + "/reject", id: "reject", action: accept(requiredBody, a.reject),
		summary: "Dead-letter messages",
		doc:     "Gives up on them at once, and the mailbox moves on.",
	}}
}

func (a *api) readRoutes() []route {
	return []route{{
		method: http.MethodGet, path: mailboxPath + "/messages", id: "listMessages", action: answer(a.listMessages),
		query:   []param{fromParam, limitParam},
		summary: "Read stored messages",
		doc:     "Consumes nothing, and shows superseded and control messages too.",
	}, {
		method: http.MethodGet, path: mailboxPath + "/messages/{offset}", id: "getMessage", action: answer(a.getMessage),
		summary: "Read one message, and what has become of it",
		doc:     "Consumes nothing.",
	}, {
		method: http.MethodGet, path: mailboxPath + "/events", id: "followMailbox", lingers: true, action: raw(eventStreamType, a.events),
		query:   []param{fromParam},
		headers: []param{newParam[uint64](lastEventID, "Resumes after this offset, whatever from says.")},
		summary: "Follow a mailbox as Server-Sent Events",
		doc: "Stored messages and then live ones: each id is an offset and each data a Message. An event named gap, " +
			"whose data is a Gap, comes first if the next offset is not stored. The topic must exist; a missing mailbox is waited for.",
	}}
}

func (a *api) topicRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/v1/topics", id: "listTopics", action: answer(a.listTopics),
		query:   paged(),
		summary: "List topics",
		doc:     "With their settings and figures.",
	}, {
		method: http.MethodPut, path: topicPath, id: "putTopic", action: accept(optionalBody, a.putTopic),
		summary: "Create or change a topic",
		doc:     "A field left out keeps its value, and null resets it. Changes affect existing mailboxes.",
	}, {
		method: http.MethodGet, path: topicPath, id: "getTopic", action: answer(a.getTopic),
		summary: "Show a topic",
		doc:     "Its settings and figures.",
	}, {
		method: http.MethodDelete, path: topicPath, id: "deleteTopic", action: answer(a.deleteTopic),
		query:   []param{newParam[bool]("force", "Delete its groups too.")},
		summary: "Delete a topic",
		doc:     "Removes its mailboxes and messages. Without force it is refused while the topic has groups.",
	}}
}

func (a *api) mailboxRoutes() []route {
	return []route{{
		method: http.MethodGet, path: topicPath + "/mailboxes", id: "listMailboxes", action: answer(a.listMailboxes),
		query:   paged(newParam[string]("prefix", "Only names that start with this.")),
		summary: "List mailboxes",
		doc:     "With their settings and figures.",
	}, {
		method: http.MethodPut, path: mailboxPath, id: "putMailbox", action: accept(optionalBody, a.putMailbox),
		summary: "Create a mailbox or override its topic's settings",
		doc:     "A field left out keeps its value, and null makes it follow the topic again.",
	}, {
		method: http.MethodGet, path: mailboxPath, id: "getMailbox", action: answer(a.getMailbox),
		summary: "Show a mailbox",
		doc:     "Its figures, the settings in force, and where each group stands.",
	}, {
		method: http.MethodDelete, path: mailboxPath, id: "deleteMailbox", action: answer(a.deleteMailbox),
		summary: "Delete a mailbox",
		doc:     "Removes its messages, cursors, dead letters and request ids.",
	}}
}

func (a *api) groupRoutes() []route {
	return []route{{
		method: http.MethodGet, path: topicPath + "/groups", id: "listGroups", action: answer(a.listGroups),
		query:   paged(),
		summary: "List groups",
		doc:     "With their settings and figures.",
	}, {
		method: http.MethodPut, path: groupPath, id: "putGroup", action: accept(optionalBody, a.putGroup),
		summary: "Create or change a group",
		doc:     "A field left out keeps its value, and null resets it.",
	}, {
		method: http.MethodGet, path: groupPath, id: "getGroup", action: answer(a.getGroup),
		summary: "Show a group",
		doc:     "Its settings, and the figures to scale workers by.",
	}, {
		method: http.MethodDelete, path: groupPath, id: "deleteGroup", action: answer(a.deleteGroup),
		summary: "Delete a group",
		doc:     "Removes its cursors, subscriptions and dead letters. Messages stay.",
	}, {
		method: http.MethodGet, path: groupPath + "/consumers", id: "listConsumers", action: answer(a.listConsumers),
		query:   paged(),
		summary: "List consumers",
		doc:     "The named members that are present.",
	}, {
		method: http.MethodDelete, path: groupPath + "/consumers/{name}", id: "deleteConsumer", action: answer(a.deleteConsumer),
		summary: "Leave a group",
		doc:     "Ends the consumer's subscriptions and returns its leases at no cost.",
	}}
}

func (a *api) laneRoutes() []route {
	return []route{{
		method: http.MethodGet, path: groupPath + "/lanes", id: "listLanes", action: answer(a.listLanes),
		summary: "List lanes",
		doc:     "Those that have a rule, a consumer or work, with their figures.",
	}, {
		method: http.MethodPut, path: lanePath, id: "putLane", action: accept(requiredBody, a.putLane),
		summary: "Create or change a lane's rule",
		doc:     "A new rule goes after the others. A field left out keeps its value, and null resets it. Changes affect the backlog.",
	}, {
		method: http.MethodGet, path: lanePath, id: "getLane", action: answer(a.getLane),
		summary: "Show a lane",
		doc:     "Its rule, its filter and its figures.",
	}, {
		method: http.MethodDelete, path: lanePath, id: "deleteLane", action: answer(a.deleteLane),
		summary: "Delete a lane's rule",
		doc:     "What waited for the lane is sorted afresh. Its consumers stay, and keep what they hold.",
	}}
}

func (a *api) operateRoutes() []route {
	return []route{{
		method: http.MethodGet, path: groupPath + "/mailboxes", id: "listGroupMailboxes", action: answer(a.listCursors),
		query: paged(
			newParam[string]("state", "in_flight, retrying or ready. Left out, it is all three."),
			newParam[wire.Duration]("older_than", "Only those in their state for at least this long."),
		),
		summary: "Find stuck mailboxes",
		doc:     "The mailboxes in which the group has work, with head, holder, attempt and next retry.",
	}, {
		method: http.MethodPost, path: groupPath + "/release", id: "release", action: accept(requiredBody, a.release),
		summary: "Release a stuck mailbox",
		doc:     "Retries, skips or dead-letters its first unsettled message.",
	}, {
		method: http.MethodPost, path: groupPath + "/rewind", id: "rewind", lingers: true, action: accept(requiredBody, a.rewind),
		summary: "Move a group's cursor",
		doc:     "Backwards to replay or forwards to skip. The receipts in flight become stale.",
	}, {
		method: http.MethodGet, path: groupPath + "/dead", id: "listDeadLetters", action: answer(a.listDeadLetters),
		query:   paged(newParam[string]("mailbox", "Only those of this mailbox.")),
		summary: "List dead letters",
		doc:     "Each with its origin and reason.",
	}, {
		method: http.MethodPost, path: groupPath + "/dead/redrive", id: "redriveDeadLetters", lingers: true, action: accept(requiredBody, a.redrive),
		summary: "Send dead letters back",
		doc:     "They go to the end of their mailboxes, for this group alone.",
	}, {
		method: http.MethodPost, path: groupPath + "/dead/purge", id: "purgeDeadLetters", lingers: true, action: accept(requiredBody, a.purge),
		summary: "Delete dead letters",
		doc:     "They cannot be sent back afterwards.",
	}}
}

func (a *api) accessRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/v1/keys", id: "listKeys", action: answer(a.listKeys),
		query:   paged(newParam[string]("topic", "Only those that have a grant on this topic.")),
		summary: "List keys",
		doc:     "Without their secrets.",
	}, {
		method: http.MethodPost, path: "/v1/keys", id: "createKey", action: accept(requiredBody, a.createKey),
		summary: "Create a key",
		doc:     "The reply has its secret, which is never shown again.",
	}, {
		method: http.MethodGet, path: keyPath, id: "getKey", action: answer(a.getKey),
		summary: "Show a key",
		doc:     "Without its secret.",
	}, {
		method: http.MethodPut, path: keyPath, id: "editKey", action: accept(requiredBody, a.editKey),
		summary: "Change a key",
		doc:     "A field left out keeps its value, and null resets it. If the key loses a grant, its connections are cut.",
	}, {
		method: http.MethodPost, path: keyPath + "/rotate", id: "rotateKey", action: accept(optionalBody, a.rotateKey),
		summary: "Give a key a new secret",
		doc:     "The reply has it. The present one works until the overlap is over.",
	}, {
		method: http.MethodDelete, path: keyPath, id: "revokeKey", action: answer(a.revokeKey),
		summary: "Revoke a key",
		doc:     "Ends its tokens and cuts its connections.",
	}, {
		method: http.MethodPost, path: "/v1/tokens", id: "mintToken", action: accept(requiredBody, a.mintToken),
		summary: "Mint a token",
		doc:     "For part of the calling key's grants, and a short time.",
	}, {
		method: http.MethodGet, path: "/v1/caller", id: "getCaller", action: answer(a.getCaller),
		summary: "Show who is calling",
		doc:     "The key and the grants of the credentials given.",
	}}
}

func (a *api) serverRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/", id: "getConsole", public: true, action: raw("text/html", a.frontPage),
		summary: "Open the console",
		doc:     "Its other pages are under /console/.",
	}, {
		method: http.MethodGet, path: "/v1/cluster", id: "getCluster", action: answer(a.getCluster),
		summary: "Show nodes and shards",
		doc:     "As the node that answers sees them.",
	}, {
		method: http.MethodGet, path: "/v1/backup", id: "getBackup", lingers: true, action: raw(wire.BackupType, a.backup),
		summary: "Take a backup",
		doc: "Streams everything that was acknowledged before the request, for cubby restore to load. " +
			"If it fails halfway, the connection is broken off and the backup has no end mark.",
	}, {
		method: http.MethodGet, path: "/healthz", id: "getHealth", public: true, action: answer(health),
		summary: "Check that the process lives",
		doc:     "Succeeds even while storage is unavailable.",
	}, {
		method: http.MethodGet, path: "/readyz", id: "getReadiness", public: true, action: answer(a.readiness),
		summary: "Check that the broker serves",
		doc:     "Answers 503 while a shard is unavailable and during shutdown.",
	}, {
		method: http.MethodGet, path: "/metrics", id: "getMetrics", action: raw("text/plain", a.metrics.serve),
		summary: "Get Prometheus metrics",
		doc:     "Per topic, group and lane, never per mailbox.",
	}, {
		method: http.MethodGet, path: "/openapi.json", id: "getOpenAPI", public: true, action: raw(jsonType, a.serveOpenAPI),
		summary: "Get this document",
		doc:     "OpenAPI 3.1.",
	}}
}
