package access

const (
	topicPage = "/console/topics/{topic}"
	groupPage = topicPage + "/groups/{group}"
	keyPage   = "/console/keys/{key}"
	timeline  = "GET " + topicPage + "/mailbox?name={mailbox}"

	confirmed = "instance={instance}&confirm={topic}&group={group}"
	oneGrant  = "topic-0={topic}&mailbox-0=ali&rights-0=read"
)

var consoleRows = []row{
	{op: page("GET /console/assets/{file}", ""), needs: public, stage: absent, shows: "<svg"},
	{op: page("GET "+signInPath, ""), needs: public, stage: absent, shows: `id="secret"`},
	{op: signInForm, needs: anyKey, stage: absent, shows: "has a cookie"},
	{op: page("POST /console/sign-out", ""), needs: public, stage: absent, shows: "signed-out"},

	{op: page("GET /", ""), needs: anyKey, shows: "{topic}-least"},
	{op: page("GET /?q=topic", ""), as: "search", needs: anyKey, shows: "{topic}-least"},
	{op: page("GET /console/new-topic", ""), needs: need{extent: someKey, rights: "admin"}, stage: absent, shows: `id="expiration"`},
	{op: page("POST /console/topics", "name={topic}"), needs: toSetTopic, stage: absent},
	{op: page("GET "+topicPage, ""), needs: onPart(anyRight), shows: `id="topic-name"`},
	{op: page("POST "+topicPage+"/description", "description=x"), needs: toSetTopic},
	{op: page("GET "+topicPage+"/auto-delete", ""), needs: toSetTopic, shows: `id="expiration"`},
	{op: page("POST "+topicPage+"/auto-delete", "expiration=5"), needs: toSetTopic},
	{op: page("GET "+topicPage+"/delete", ""), needs: toSetTopic, shows: hiddenGroup},
	{op: page("POST "+topicPage+"/delete", confirmed), needs: toSetTopic, stage: "normal"},
	{op: page("POST "+topicPage+"/delete-groups", confirmed), needs: toSetTopic},

	{op: page("GET "+topicPage+"/mailboxes", ""), needs: onPart("read"), shows: `data-key="{mailbox}"`},
	{op: page(timeline, ""), needs: toRead, shows: private},
	{op: page("GET "+topicPage+"/message?mailbox={mailbox}&offset={offset}", ""), needs: toRead, shows: private},
	{op: page("POST "+topicPage+"/send", "mailbox={mailbox}&body=x"), needs: toSend, redraws: timeline},
	{op: page("POST "+topicPage+"/send", "mailbox={mailbox}&body=x&properties=cubby_supersede%3D{group}"), as: "order", needs: toStop, redraws: timeline},
	{op: page("POST "+topicPage+"/supersede", "mailbox={mailbox}&group={group}"), needs: toStop, redraws: timeline},
	{op: page("POST "+topicPage+"/supersede", "mailbox={mailbox}"), as: "for all", needs: toStopAll, redraws: timeline},
	{op: page("POST "+topicPage+"/steer", "mailbox={mailbox}&group={group}"), needs: toStop, redraws: timeline},
	{op: page("POST "+topicPage+"/withdraw", "mailbox={mailbox}&offset={next}"), needs: toStopAll, stage: queued, redraws: timeline},

	{op: page("GET "+groupPage, ""), needs: toInspect, shows: "and dead"},
	{op: page("POST "+groupPage+"/release", "mailbox={mailbox}&action=skip"), needs: toRepair, redraws: "GET " + groupPage},
	{op: page("GET "+groupPage+"/dead?mailbox={mailbox}&offset={offset}", ""), needs: toRead.forGroup(), shows: "and dead"},
	{op: page("POST "+groupPage+"/redrive", "mailbox={mailbox}&offset={offset}"), needs: toRepair, redraws: "GET " + groupPage},
	{op: page("POST "+groupPage+"/redrive", "mailbox=*"), as: "all", needs: toSetGroup, redraws: "GET " + groupPage},

	{op: page("GET /console/keys", ""), needs: toManage, shows: hiddenKey},
	{op: page("GET /console/new-key", ""), needs: toManage, shows: `id="topic-0"`},
	{op: page("POST /console/keys", "id={key}-new&"+oneGrant), needs: toManage},
	{op: page("GET "+keyPage, ""), needs: toManage, shows: "{topic}/#"},
	{op: page("POST "+keyPage, oneGrant), needs: toManage},
	{op: page("POST "+keyPage+"/rotate", ""), needs: toManage},
	{op: page("POST "+keyPage+"/revoke", "confirm={key}"), needs: toManage},
	{op: page("GET /console/cluster", ""), needs: toManage, shows: "{instance}"},
}
