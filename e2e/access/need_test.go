package access

import (
	"cmp"
	"slices"
	"strings"
)

// An extent is how much a grant has to cover.
type extent int

const (
	nothing     extent = iota // it asks for no key
	someKey                   // any key that works
	partOfTopic               // any mailbox of the scene's topic
	theMailbox
	wholeTopic
	everyTopic
	theMQTTName
)

// A need is the least that allows an operation.
type need struct {
	extent extent
	// rights has, with spaces between them, each that is enough. Admin always is.
	rights string
	// group is "" if the operation concerns none, or else one or all.
	group string
}

const (
	anyRight = "send consume read supersede"
	one, all = "one", "all"
)

var (
	public = need{extent: nothing}
	anyKey = need{extent: someKey}
)

func onPart(rights string) need     { return need{partOfTopic, rights, ""} }
func onMailbox(rights string) need  { return need{theMailbox, rights, ""} }
func onTopic(rights string) need    { return need{wholeTopic, rights, ""} }
func everywhere(rights string) need { return need{everyTopic, rights, all} }
func onName(rights string) need     { return need{theMQTTName, rights, ""} }

func (n need) forGroup() need     { return need{n.extent, n.rights, one} }
func (n need) forAllGroups() need { return need{n.extent, n.rights, all} }

type grant struct {
	Topic   string   `json:"topic,omitempty"`
	Mailbox string   `json:"mailbox,omitempty"`
	MQTT    string   `json:"mqtt,omitempty"`
	Groups  []string `json:"groups,omitempty"`
	Rights  []string `json:"rights"`
}

var (
	admin      = []string{"admin"}
	everything = []grant{{Topic: "*", Rights: admin}, {MQTT: "#", Rights: admin}}
	elsewhere  = []grant{{Topic: "elsewhere", Rights: admin}, {MQTT: "elsewhere/#", Rights: admin}}
)

// least returns the grant that should just do.
func (s *scene) least() grant {
	n := s.row.needs
	right, _, _ := strings.Cut(n.rights, " ")
	g := grant{Topic: s.topic, Rights: []string{right}}
	switch n.extent {
	case nothing, someKey:
		return grant{Topic: "elsewhere", Rights: []string{cmp.Or(right, "send")}}
	case partOfTopic, theMailbox:
		g.Mailbox = mailbox
	case wholeTopic:
	case everyTopic:
		g.Topic = "*"
	case theMQTTName:
		g.Topic, g.MQTT = "", s.topic+"/"+mailbox
	}
	if n.group == one {
		g.Groups = []string{s.group}
	}
	return g
}

// nearMisses returns, by what is wrong with them, grants that come as close as they can.
func (s *scene) nearMisses() map[string][]grant {
	n, misses := s.row.needs, map[string][]grant{}
	if n.extent <= someKey {
		return nil
	}
	// A grant on MQTT names gives nothing on mailboxes, nor the other way round.
	besides := grant{MQTT: "#", Rights: admin}
	neighbours := []grant{{Topic: s.topic, Mailbox: mailbox[:3], Rights: admin}, {Topic: s.topic, Mailbox: mailbox + "-*", Rights: admin}}
	switch n.extent {
	case theMailbox:
		misses["another mailbox"] = append(neighbours, besides)
	case wholeTopic:
		misses["only some mailboxes"] = append(neighbours, besides, grant{Topic: s.topic, Mailbox: mailbox + "*", Rights: admin})
	case everyTopic:
		misses["only some topics"] = []grant{besides, {Topic: s.topic + "*", Rights: admin}, {Topic: "*", Mailbox: "bob", Rights: admin}}
	case theMQTTName:
		besides = grant{Topic: s.topic, Rights: admin}
		misses["another name"] = []grant{besides, {MQTT: s.topic + "/bob/#", Rights: admin}, {MQTT: s.topic + "/" + mailbox + "/+", Rights: admin}}
	default:
	}

	right, group := s.least(), s.least()
	right.Groups, right.Rights = nil, slices.DeleteFunc(strings.Fields(anyRight), func(name string) bool { return strings.Contains(n.rights, name) })
	if right.Mailbox = ""; len(right.Rights) > 0 {
		misses["another right"] = []grant{right, besides}
	}
	if group.Rights, group.Groups, group.Mailbox = admin, []string{"others"}, ""; n.group == all {
		group.Groups = append(group.Groups, s.group)
	}
	if n.group != "" {
		misses["another group"] = []grant{group, besides}
	}
	return misses
}

// unseen returns the markers that are beyond the least grant.
func (n need) unseen() []string {
	switch {
	case n.extent == everyTopic && n.rights == "admin":
		return nil
	case n.extent == everyTopic:
		return []string{hiddenKey}
	case n.extent <= someKey:
		return []string{hidden, private}
	}
	markers := []string{hiddenKey, hiddenTopic}
	if n.extent != wholeTopic {
		markers = append(markers, hiddenMailbox)
	}
	if n.group == one {
		markers = append(markers, hiddenGroup)
	}
	return markers
}
