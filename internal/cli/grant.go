package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/plaintext"
)

const grantHelp = `A grant is RIGHTS[@GROUPS]:TOPIC[/MAILBOX], or RIGHTS[@GROUPS]:mqtt:FILTER for
ordinary MQTT names. The rights are send, consume, read, supersede and admin, which
includes the others. Commas separate rights, and groups. A topic or mailbox that
ends in * is a prefix. Quote a grant that has a * or a #.`

const mqttMark = "mqtt:" // no topic's name has a colon

// parseGrant reads the form in grantHelp. The broker checks the names. An empty part is
// refused, since an unset shell variable must not widen a grant.
func parseGrant(text string) (g wire.Grant, err error) {
	if _, err := parseText(text); err != nil {
		return g, err
	}
	who, what, _ := strings.Cut(text, ":")
	rights, groups, hasGroups := strings.Cut(who, "@")
	if g.Rights = splitList(rights); hasGroups {
		g.Groups = splitList(groups)
	}
	what = plaintext.Trim(what)
	if filter, ok := strings.CutPrefix(what, mqttMark); ok {
		g.MQTT = filter
	} else if topic, mailbox, ok := strings.Cut(what, "/"); ok {
		g.Topic, g.Mailbox = topic, &mailbox
	} else {
		g.Topic = what
	}
	if g.Topic+g.MQTT == "" || g.Mailbox != nil && *g.Mailbox == "" || slices.Contains(g.Groups, "") {
		return g, errors.New("use RIGHTS[@GROUPS]:TOPIC[/MAILBOX] with no part empty, such as send,read:chat/user42-*")
	}
	_, err = access.ParseRights(g.Rights)
	return g, err
}

// formatGrant undoes parseGrant.
func formatGrant(g wire.Grant) string {
	text := strings.Join(g.Rights, ",")
	if len(g.Groups) > 0 {
		text += "@" + strings.Join(g.Groups, ",")
	}
	switch {
	case g.MQTT != "":
		return text + ":" + mqttMark + g.MQTT
	case g.Mailbox != nil && *g.Mailbox != access.All:
		return text + ":" + g.Topic + "/" + *g.Mailbox
	default:
		return text + ":" + g.Topic
	}
}

// grantFlag declares --grant, which may be repeated.
func grantFlag(cmd *cobra.Command, grants *[]wire.Grant, usage string) {
	parsedFlag(cmd, grants, "grant", "", func(text string) ([]wire.Grant, error) {
		g, err := parseGrant(text)
		return append(*grants, g), err
	}, usage+"; repeat it for more")
	cmd.Long += "\n\n" + grantHelp
}
