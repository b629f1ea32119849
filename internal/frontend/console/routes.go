package console

import (
	"net/http"
	"net/url"
	"strings"
)

// A Route is one page or action.
type Route struct {
	Method, Pattern string
	// Public says that it needs no sign-in.
	Public bool
	run    func(*call) error
}

// Routes lists all that the console serves. A mailbox is never part of a path, where a
// browser would tidy away a message group such as "..".
func Routes() []Route {
	const (
		get, post = http.MethodGet, http.MethodPost
		topic     = "/console/topics/{topic}"
		group     = topic + "/groups/{group}"
		key       = keysPath + "/{key}"
	)
	return []Route{
		{get, "/console/assets/{file}", true, (*call).asset},
		{get, signInPath, true, (*call).signInPage},
		{post, signInPath, true, (*call).startSession},
		{post, "/console/sign-out", true, (*call).endSession},

		{get, "/", false, (*call).topicsPage},
		{get, "/console/new-topic", false, (*call).newTopicPage},
		{post, "/console/topics", false, (*call).createTopic},
		{get, topic, false, (*call).topicPage},
		{post, topic + "/description", false, (*call).describeTopic},
		{get, topic + "/auto-delete", false, (*call).autoDeletePage},
		{post, topic + "/auto-delete", false, (*call).setAutoDelete},
		{get, topic + "/delete", false, (*call).deletePage},
		{post, topic + "/delete", false, (*call).deleteTopic},
		{post, topic + "/delete-groups", false, (*call).deleteGroups},

		{get, topic + "/mailboxes", false, (*call).mailboxesPage},
		{get, topic + "/mailbox", false, (*call).timelinePage},
		{get, topic + "/message", false, (*call).messagePage},
		{post, topic + "/send", false, (*call).send},
		{post, topic + "/supersede", false, (*call).supersede},
		{post, topic + "/steer", false, (*call).steer},
		{post, topic + "/withdraw", false, (*call).withdraw},

		{get, group, false, (*call).groupPage},
		{post, group + "/release", false, (*call).release},
		{get, group + "/dead", false, (*call).deadLetterPage},
		{post, group + "/redrive", false, (*call).redrive},

		{get, keysPath, false, (*call).keysPage},
		{get, "/console/new-key", false, (*call).newKeyPage},
		{post, keysPath, false, (*call).createKey},
		{get, key, false, (*call).keyPage},
		{post, key, false, (*call).editKey},
		{post, key + "/rotate", false, (*call).rotateKey},
		{post, key + "/revoke", false, (*call).revokeKey},

		{get, "/console/cluster", false, (*call).clusterPage},
	}
}

const (
	signInPath = "/console/sign-in"
	keysPath   = "/console/keys"
)

func topicPath(topic string) string { return "/console/topics/" + url.PathEscape(topic) }

func groupPath(topic, group string) string {
	return topicPath(topic) + "/groups/" + url.PathEscape(group)
}

func keyPath(id string) string { return keysPath + "/" + url.PathEscape(id) }

func mailboxPath(topic, name, group string) string {
	return with(topicPath(topic)+"/mailbox", "name", name, "group", group)
}

// with sets the parameters of one of the console's own addresses, from pairs of a name
// and a value. An empty value removes one.
func with(address string, pairs ...string) string {
	path, given, _ := strings.Cut(address, "?")
	query, _ := url.ParseQuery(given) // what is malformed is left out
	for i := 0; i < len(pairs); i += 2 {
		if query.Del(pairs[i]); pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}
