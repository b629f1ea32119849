package access

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// on is a grant on "topic/mailbox".
func on(rights Rights, where string, groups ...string) Grant {
	topic, mailbox, _ := strings.Cut(where, "/")
	return Grant{Topic: topic, Mailbox: mailbox, Groups: groups, Rights: rights}
}

func holding(grants ...Grant) *Caller { return &Caller{token: grants} }

func TestGrantAllowsOnlyWhatItNames(t *testing.T) {
	for _, c := range []struct {
		grant Grant
		right Rights
		scope Scope
		want  bool
	}{
		{on(Send, "chat/alice"), Send, Scope{"chat", "alice", ""}, true},
		{on(Send, "chat/alice"), Read, Scope{"chat", "alice", ""}, false},
		{on(Send, "chat/alice"), Send, Scope{"chat", "alice2", ""}, false},
		{on(Send, "chat/alice"), Send, Scope{"chat", "alice~child", ""}, false},
		{on(Send, "chat/alice"), Send, Scope{"chat", "Alice", ""}, false},
		{on(Send, "chat/alice"), Send, Scope{"chat2", "alice", ""}, false},
		{on(Send, "chat/user42-*"), Send, Scope{"chat", "user42-", ""}, true},
		{on(Send, "chat/user42-*"), Send, Scope{"chat", "user42", ""}, false},
		{on(Send, "chat/user42-*"), Send, Scope{"chat", All, ""}, false},
		{on(Send, "ch*/*"), Send, Scope{"chat", All, ""}, true},
		{on(Admin, "ch*/*"), Admin, Everything, false},
		{on(Admin, "*/alice"), Admin, Everything, false},
		{on(Admin, "*/*", "agents"), Admin, Everything, false},
		{on(Admin, "*/*"), Admin, Everything, true},
		{on(Admin, "chat/*"), Supersede, Scope{"chat", "alice", All}, true},
		{on(AnyRight&^Admin, "*/*"), Admin, Scope{"chat", "alice", ""}, false},
		{on(Consume, "chat/*", "agents"), Consume, Scope{"chat", "alice", "agents"}, true},
		{on(Consume, "chat/*", "agents"), Consume, Scope{"chat", "alice", "audit"}, false},
		{on(Supersede, "chat/*", "agents"), Supersede, Scope{"chat", "alice", All}, false},
		{Grant{MQTT: "#", Rights: Admin}, Read, Scope{"chat", "alice", ""}, false},
		{Grant{MQTT: "#", Rights: Admin}, Read, Scope{}, false},
	} {
		if got := holding(c.grant).May(c.right, c.scope); got != c.want {
			t.Errorf("%v allows %v on %v: %t, want %t", c.grant, c.right.Names(), c.scope, got, c.want)
		}
	}
}

func TestMQTTGrantMustCoverAllThatAFilterMatches(t *testing.T) {
	for granted, filters := range map[string]struct{ within, beyond string }{
		"a/b":   {"a/b", "a a/+ a/# a/b/c a/b/# a/B"},
		"a/+":   {"a/b a/+ a/", "a a/# +/b a/b/c"},
		"a/#":   {"a a/b a/+/c a/#", "# +/b ab /a"},
		"+/b/#": {"a/b +/b/c", "+/+ # a/#"},
	} {
		c := holding(Grant{MQTT: granted, Rights: Read}, on(Admin, "*/*"))
		for _, filter := range strings.Fields(filters.within + " " + filters.beyond) {
			if got, want := c.NeedMQTT(Read, filter, "") == nil, slices.Contains(strings.Fields(filters.within), filter); got != want {
				t.Errorf("%s allows %s: %t, want %t", granted, filter, got, want)
			}
		}
	}
}

func TestMailboxesAreInOrderAndDoNotOverlap(t *testing.T) {
	c := holding(on(Read, "chat/b-1"), on(Read, "chat/b*"), on(Read, "chat/a-*"), on(Admin, "ch*/a"), on(Read, "chat/b-2*"),
		on(Send, "chat/c"), on(Read, "other/d"))
	if got, want := c.Mailboxes(Read, "chat", ""), []string{"a", "a-*", "b*"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Whatever a part allows, the whole must too, or a token could do more than its key.
func TestPartNeverAllowsMoreThanTheWhole(t *testing.T) {
	names, filters := []string{"a", "ab", "abc", "b", All}, []string{"a", "a/b", "a/+", "a/#", "+/b", "+", "#"}
	pattern := rapid.SampledFrom([]string{"a", "ab", "a*", "ab*", All})
	grant := rapid.Custom(func(t *rapid.T) Grant {
		g := Grant{
			Rights: rapid.SampledFrom([]Rights{Send, Read, Send | Read, Admin}).Draw(t, "rights"),
			Groups: rapid.SampledFrom([][]string{nil, {"x"}, {"x", "y"}}).Draw(t, "groups"),
		}
		if rapid.Bool().Draw(t, "mqtt") {
			g.MQTT = rapid.SampledFrom(filters).Draw(t, "filter")
		} else {
			g.Topic, g.Mailbox = pattern.Draw(t, "topic"), pattern.Draw(t, "mailbox")
		}
		return g
	})
	rapid.Check(t, func(t *rapid.T) {
		key := Grants(rapid.SliceOfN(grant, 1, 4).Draw(t, "key"))
		if i := key.exceeding(key); i >= 0 {
			t.Fatalf("grant %d goes beyond itself", i)
		}
		parts := slices.DeleteFunc(rapid.SliceOfN(grant, 30, 30).Draw(t, "parts"), func(g Grant) bool { return key.exceeding(Grants{g}) >= 0 })
		whole, part := holding(key...), holding(append(parts, key[0])...)
		for _, right := range []Rights{Send, Read, Admin} {
			for _, group := range []string{"", "x", "y", "z", All} {
				for i := range len(names) * len(names) {
					if s := (Scope{names[i/len(names)], names[i%len(names)], group}); part.May(right, s) && !whole.May(right, s) {
						t.Fatalf("%v allow %v on %v", parts, right.Names(), s)
					}
				}
				for _, filter := range filters {
					if part.NeedMQTT(right, filter, group) == nil && whole.NeedMQTT(right, filter, group) != nil {
						t.Fatalf("%v allow %v on %s for %q", parts, right.Names(), filter, group)
					}
				}
			}
		}
	})
}
