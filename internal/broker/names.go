package broker

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/shard"
)

// Wildcard stands for every mailbox, or in a supersede for every group.
const Wildcard = shard.Wildcard

// A nameRule is letters, digits and a few other characters, within a length.
type nameRule struct {
	code        fault.Code
	what        string
	least, most int
	others      string
}

var (
	topicNames    = nameRule{fault.InvalidTopic, "topic", 3, 127, "-_"}
	mailboxNames  = nameRule{fault.InvalidMailbox, "mailbox", 1, MaxMailboxName, "_-.:@=~"}
	groupNames    = nameRule{fault.InvalidGroup, "group", 1, 120, "%_-|"}
	laneNames     = nameRule{fault.InvalidLane, "lane", 1, 64, "_-"}
	keyNames      = nameRule{fault.InvalidGrant, "key", 1, 64, "_-.@"}
	topicPrefixes = nameRule{fault.InvalidTopic, "topic", 0, 127, "-_"}

	// RocketMQ keeps these for itself, and its tools treat them specially.
	reservedInTopics = []string{
		"RMQ_SYS_TRANS_OP_HALF_TOPIC", "BenchmarkTest", "TBW102", "OFFSET_MOVED_EVENT",
		"SELF_TEST_TOPIC", "RMQ_SYS_TRANS_HALF_TOPIC", "SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRACE_TOPIC",
	}
	reservedTopicPrefixes = []string{"rocketmq-broker-", "rmq_sys_"}
)

func (r *nameRule) check(name string) error {
	for _, c := range name {
		isAlphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !isAlphanumeric && !strings.ContainsRune(r.others, c) {
			return r.refuse(name, "has %q; use only letters, digits and %s", c, strings.Join(strings.Split(r.others, ""), " "))
		}
	}
	if len(name) < r.least || len(name) > r.most {
		return r.refuse(name, "has %d characters; use %d to %d", len(name), r.least, r.most)
	}
	return nil
}

func (r *nameRule) refuse(name, format string, args ...any) error {
	return fault.New(r.code, "%s name %s %s", r.what, quote(name), fmt.Sprintf(format, args...))
}

// ReservedTopicNames returns what a topic's name may not contain, and what it may not start with.
func ReservedTopicNames() (words, prefixes []string) {
	return slices.Clone(reservedInTopics), slices.Clone(reservedTopicPrefixes)
}

// CheckTopicName refuses a name that no topic may be given.
func CheckTopicName(name string) error {
	if isDLQ(name) {
		return errOnlyConsumed(name)
	}
	for _, word := range reservedInTopics {
		if strings.Contains(name, word) {
			return topicNames.refuse(name, "may not contain %q, which is reserved", word)
		}
	}
	for _, prefix := range reservedTopicPrefixes {
		if strings.HasPrefix(name, prefix) {
			return topicNames.refuse(name, "may not start with %q, which is reserved", prefix)
		}
	}
	return topicNames.check(name)
}

func checkMailboxName(name string) error {
	if name != "" && strings.Trim(name, ".") == "" {
		return mailboxNames.refuse(name, "may not be dots alone")
	}
	return mailboxNames.check(name)
}

func checkMailboxOrWildcard(name string) error {
	switch name {
	case Wildcard:
		return nil
	case "":
		return fault.New(fault.InvalidMailbox, `name a mailbox, or give "*" for every mailbox`)
	default:
		return checkMailboxName(name)
	}
}

// checkMailboxOrWildcard is the same for a topic that may be missing, which is nil.
func (t *topic) checkMailboxOrWildcard(name string) error {
	if t == nil || name == "" || name == Wildcard {
		return checkMailboxOrWildcard(name)
	}
	return t.kind().checkMailbox(name)
}

// CheckGroupName refuses a name that no group may have.
func CheckGroupName(name string) error {
	const systemPrefix = "CID_RMQ_SYS_"
	switch {
	case strings.Contains(name, laneMark):
		return groupNames.refuse(name, "may not contain %q, which is reserved", laneMark)
	case strings.HasPrefix(name, systemPrefix):
		return groupNames.refuse(name, "may not start with %q, which is reserved", systemPrefix)
	default:
		return groupNames.check(name)
	}
}

// checkLabel refuses all but a single line of visible text.
func checkLabel(code fault.Code, what, label string, most int) error {
	switch {
	case len(label) > most:
		return fault.New(code, "%s %s has %d bytes; the limit is %d", what, quote(label), len(label), most)
	case strings.TrimSpace(label) == "":
		return fault.New(code, "%s may not be blank", what)
	case !utf8.ValidString(label) || strings.ContainsFunc(label, unicode.IsControl):
		return fault.New(code, "%s %s must be UTF-8 text with no control characters", what, quote(label))
	default:
		return nil
	}
}

// checkOptionalID is checkLabel for an id that may be left out.
func checkOptionalID(what, id string) error {
	if id == "" {
		return nil
	}
	return checkLabel(fault.InvalidID, what, id, maxIDBytes)
}

func checkConsumerName(name string) error {
	return checkLabel(fault.InvalidConsumer, "consumer name", name, maxIDBytes)
}

func checkText(code fault.Code, what, text string) error {
	if len(text) > MaxTextBytes || !utf8.ValidString(text) {
		return fault.New(code, "%s must be UTF-8 text of at most %d bytes", what, MaxTextBytes)
	}
	return nil
}

// quote shows a user's text in an error, cut short if it is long.
func quote(text string) string {
	const most = 140
	if len(text) > most {
		return fmt.Sprintf("%q…", strings.ToValidUTF8(text[:most], ""))
	}
	return quoteWhole(text)
}

func quoteWhole(text string) string { return fmt.Sprintf("%q", text) }
