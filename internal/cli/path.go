package cli

import (
	"net/url"
	"strings"
)

const topicsPath = "/v1/topics"

func topicPath(topic string) string { return topicsPath + "/" + segment(topic) }

func mailboxPath(topic, name string) string { return topicPath(topic) + "/mailboxes/" + segment(name) }

func groupPath(topic, name string) string { return topicPath(topic) + "/groups/" + segment(name) }

// segment escapes a name so that it stays one step of a path, even if it is "..".
func segment(name string) string {
	if strings.Trim(name, ".") == "" {
		return strings.Repeat("%2E", len(name))
	}
	return url.PathEscape(name)
}
