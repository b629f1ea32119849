package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cubbymq/cubby/internal/store"
)

// view has a letter for the owner of each shard, or a dot. A node is a letter, then "!" if
// it is leaving, then the letters of those that it cannot reach.
func view(owners string, nodes ...string) *View {
	v := &View{}
	for _, text := range nodes {
		unreachable, leaving := strings.CutPrefix(text[1:], "!")
		v.Nodes = append(v.Nodes, store.Node{ID: text[:1], Leaving: leaving, Unreachable: strings.Split(unreachable, "")})
	}
	for id, owner := range owners {
		v.Tenures = append(v.Tenures, store.Tenure{Shard: id, Node: strings.Trim(string(owner), ".")})
	}
	v.Isolated = isolate(v.Nodes)
	return v
}

func spell(shares []string) (text string) {
	for _, owner := range shares {
		text += (owner + ".")[:1]
	}
	return text
}

func TestShares(t *testing.T) {
	for name, c := range map[string]struct {
		view    *View
		atLeast int
		want    string
	}{
		"the first node takes all":           {view("......", "a"), 0, "aaaaaa"},
		"a newcomer takes from each":         {view("aaabbb", "a", "b", "c"), 0, "aacbbc"},
		"an uneven share stays where it is":  {view("abbbcca", "a", "b", "c"), 0, "abbbcca"},
		"a dead node's shards are shared":    {view("aa..cc", "a", "c"), 0, "aaaccc"},
		"a leaving node's too":               {view("aabbcc", "a", "b!", "c"), 0, "aaaccc"},
		"an isolated node's too":             {view("aabbcc", "ab", "b", "cb"), 0, "aaaccc"},
		"the last node serves to the end":    {view("aaaaaa", "a!"), 0, "aaaaaa"},
		"more nodes than shards":             {view("ab", "a", "b", "c"), 0, "ab"},
		"the first one back leaves room":     {view("..aa..", "a"), 3, "..aa.."},
		"but gives nothing up for the rest":  {view("aaa...", "a"), 3, "aaa..."},
		"and does not wait for its own part": {view("bbbccc", "a", "b", "c"), 3, "bbacca"},
	} {
		if got := spell(c.view.shares(c.atLeast)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestSharesAreEvenAndThenStay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := strings.Split("abcdefg"[:rapid.IntRange(1, 7).Draw(t, "nodes")], "")
		before := rapid.StringMatching(fmt.Sprintf("[.%s]{1,40}", strings.Join(nodes, ""))).Draw(t, "owners")
		after := spell(view(before, nodes...).shares(0))
		for _, node := range nodes {
			if n, least := strings.Count(after, node), len(after)/len(nodes); n < least || n > least+1 || strings.Contains(after, ".") {
				t.Fatalf("%s is not even", after)
			}
		}
		// Whichever of the moves have been made so far, no node both gives and takes.
		for i := range before {
			for j := range before {
				if before[i] != after[i] && before[j] != after[j] && before[i] == after[j] {
					t.Fatalf("from %s to %s, %c gives and takes", before, after, before[i])
				}
			}
		}
		if again := spell(view(after, nodes...).shares(0)); again != after {
			t.Fatalf("%s moves on to %s", after, again)
		}
	})
}

func TestIsolation(t *testing.T) {
	for name, c := range map[string]struct {
		nodes []string
		want  string
	}{
		"all is well":                    {[]string{"a", "b", "c"}, ""},
		"nobody reaches the oldest":      {[]string{"a", "ba", "ca"}, "a"},
		"one reaches nobody":             {[]string{"a", "bac", "c"}, "b"},
		"one link is down":               {[]string{"ab", "b", "c"}, "b"},
		"the smaller side gives way":     {[]string{"acde", "bcde", "c", "d", "e"}, "ab"},
		"of two, the newer gives way":    {[]string{"ab", "ba"}, "b"},
		"one is always left":             {[]string{"abc", "bac", "cab"}, "bc"},
		"a node that has gone is no one": {[]string{"az", "b"}, ""},
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(view("", c.nodes...).Isolated)), ""); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
