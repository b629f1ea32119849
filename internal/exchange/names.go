package exchange

import (
	"strings"

	"github.com/cubbymq/cubby/internal/fault"
)

// MailboxPrefix starts the names that are not ordinary MQTT.
const MailboxPrefix = "$cubby/"

// IsMailbox reports whether a topic, or a filter without its share, is about mailboxes.
func IsMailbox(name string) bool { return strings.HasPrefix(name, MailboxPrefix) || name == "$cubby" }

// SplitShare takes $share/NAME/FILTER apart. For any other filter, name is "".
func SplitShare(filter string) (name, rest string) {
	if shared, ok := strings.CutPrefix(filter, "$share/"); ok {
		name, rest, _ = strings.Cut(shared, "/")
		return name, rest
	}
	return "", filter
}

// CheckTopic refuses a name that cannot be published to.
func CheckTopic(topic string) error {
	if topic == "" || len(topic) > MaxName || strings.ContainsAny(topic, "+#") {
		return fault.New(fault.InvalidTopic, "a topic name has 1 to %d bytes, and no + or #", MaxName)
	}
	return nil
}

// CheckFilter refuses a filter that cannot be subscribed to.
func CheckFilter(filter string) error {
	share, rest := SplitShare(filter)
	switch {
	case filter == "" || len(filter) > MaxName:
		return fault.New(fault.InvalidTopic, "a filter has 1 to %d bytes", MaxName)
	case rest != filter && (share == "" || rest == "" || strings.ContainsAny(share, "+#")):
		return fault.New(fault.InvalidTopic, "a shared subscription looks like $share/NAME/FILTER, with no + or # in NAME")
	}
	for more := true; more; {
		var level string
		if level, rest, more = strings.Cut(rest, "/"); len(level) > 1 && strings.ContainsAny(level, "+#") || level == "#" && more {
			return fault.New(fault.InvalidTopic, "in a filter, + stands for one whole level, and # for all the last ones")
		}
	}
	return nil
}

// matches follows section 4.7 of the standard.
func matches(filter, topic string) bool {
	return (topic[0] != '$' || filter[0] != '+' && filter[0] != '#') && Covers(filter, topic)
}

// Covers reports whether a filter matches a topic, or all that another filter does. Unlike in a
// subscription, a wildcard also stands for a first level that starts with $.
func Covers(filter, inner string) bool {
	for {
		want, filterRest, filterGoesOn := strings.Cut(filter, "/")
		level, innerRest, innerGoesOn := strings.Cut(inner, "/")
		switch {
		case want == "#":
			return true
		case level == "#" || want != "+" && want != level:
			return false
		case !filterGoesOn || !innerGoesOn:
			return !innerGoesOn && (!filterGoesOn || filterRest == "#")
		}
		filter, inner = filterRest, innerRest
	}
}

// A route is a node of the tree of filters, which has a level for each of theirs.
type route struct {
	next     map[string]*route
	sessions map[*session]*Subscription
	shares   map[*share]struct{}
}

// edit calls change with a filter's node, and then drops the nodes that lead nowhere.
func (r *route) edit(filter string, change func(*route)) {
	level, rest, goesOn := strings.Cut(filter, "/")
	child := r.next[level]
	if child == nil {
		child = &route{}
		r.next = with(r.next, level, child)
	}
	if goesOn {
		child.edit(rest, change)
	} else {
		change(child)
	}
	if len(child.next)+len(child.sessions)+len(child.shares) == 0 {
		delete(r.next, level)
	}
}

// match calls visit with the node of each filter that matches a topic.
func (r *route) match(topic string, visit func(*route)) {
	r.descend(topic, topic[0] != '$', visit)
}

func (r *route) descend(topic string, wildcards bool, visit func(*route)) {
	level, rest, goesOn := strings.Cut(topic, "/")
	children := [2]*route{r.next[level]}
	if wildcards {
		r.visitRest(visit)
		children[1] = r.next["+"]
	}
	for _, child := range children {
		switch {
		case child == nil:
		case goesOn:
			child.descend(rest, true, visit)
		default:
			visit(child)
			child.visitRest(visit)
		}
	}
}

func (r *route) visitRest(visit func(*route)) {
	if rest := r.next["#"]; rest != nil {
		visit(rest)
	}
}
