package lane_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/filter"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/mailbox"
)

func isInShare(name string, percent float64, key string) bool {
	plan := lane.Plan{Routes: []lane.Route{{Rule: lane.Rule{Name: name, Percent: percent}}}}
	picked, _ := plan.Pick(key, &mailbox.Content{})
	return picked == name
}

// A change to these would move mailboxes between lanes in an upgrade.
func TestTheShareOfAKeyNeverChanges(t *testing.T) {
	for _, test := range []struct {
		lane, key string
		from      float64 // the least percentage that takes it
	}{
		{"canary", "user42", 48.38},
		{"canary", "user43", 0.31},
		{"Canary", "user42", 39.07},
		{"beta", "user42", 47.44},
		{"canary", "订单 7", 11.31},
	} {
		if isInShare(test.lane, test.from-0.01, test.key) || !isInShare(test.lane, test.from, test.key) {
			t.Errorf("%s does not join lane %s at %v%%", test.key, test.lane, test.from)
		}
	}
}

func TestSharesAreEvenAndIndependent(t *testing.T) {
	var none, all, canary, both int
	count := func(n *int, counts bool) {
		if counts {
			*n++
		}
	}
	const keys = 100_000
	for i := range keys {
		key := fmt.Sprint("user", i)
		count(&none, isInShare("canary", 0, key))
		count(&all, isInShare("canary", 100, key))
		count(&canary, isInShare("canary", 10, key))
		count(&both, isInShare("canary", 10, key) && isInShare("beta", 10, key))
	}
	if none != 0 || all != keys || canary < 9_700 || canary > 10_300 || both < 900 || both > 1_100 {
		t.Errorf("0%% took %d, 100%% took %d, 10%% took %d, and two lanes' 10%% shared %d", none, all, canary, both)
	}
}

func TestEveryPercentageSurvivesStorage(t *testing.T) {
	for hundredths := range 10_001 {
		rule := lane.Rule{Name: "canary", Match: "v = 2", Percent: float64(hundredths) / 100, Fallback: lane.Hold, Grace: time.Minute}
		var stored lane.Rule
		if err := codec.Decode(codec.Encode(rule.Code), stored.Code); err != nil || stored != rule {
			t.Fatalf("%+v came back as %+v, %v", rule, stored, err)
		}
	}
}

// planWith has a rule for each fallback, and last one for eu. Each takes the tags that
// contain its name, and all but eu are vacant.
func planWith(t *testing.T, present ...string) *lane.Plan {
	plan := &lane.Plan{Present: map[string]bool{}}
	for _, rule := range []lane.Rule{
		{Name: "spills", Fallback: lane.ToDefault}, {Name: "holds", Fallback: lane.Hold},
		{Name: "buries", Fallback: lane.DeadLetter}, {Name: "eu", Fallback: lane.DeadLetter},
	} {
		rule.Percent, rule.Match = 100, "TAGS CONTAINS '"+rule.Name+"'"
		condition, err := filter.SQL(rule.Match)
		if err != nil {
			t.Fatal(err)
		}
		plan.Routes = append(plan.Routes, lane.Route{Rule: rule, Condition: condition, Vacant: rule.Name != "eu"})
	}
	for _, name := range present {
		plan.Present[name] = true
	}
	return plan
}

func message(tag, asks string) *mailbox.Content {
	return &mailbox.Content{Tag: tag, Properties: []mailbox.Property{{Key: lane.Property, Value: asks}}}
}

func TestPick(t *testing.T) {
	plan := planWith(t, "eu", "ada")
	for _, test := range []struct {
		tag, asks, want string
		dead            bool
	}{
		{tag: "eu", want: "eu"},
		{tag: "eu", asks: "ada", want: "eu"},
		{tag: "eu holds", want: "holds"},
		{tag: "eu spills", asks: "ada", want: lane.Default},
		{tag: "buries", want: "buries", dead: true},
		{asks: "ada", want: "ada"},
		{asks: "eu", want: lane.Default},
		{asks: "nobody", want: lane.Default},
	} {
		if got, dead := plan.Pick("m", message(test.tag, test.asks)); got != test.want || dead != test.dead {
			t.Errorf("%+v: got %s, dead %t", test, got, dead)
		}
	}
}

func TestAControlMessageGoesToTheBestLaneThatHasAConsumer(t *testing.T) {
	for want, present := range map[string][]string{
		"holder":     {"holder", "eu", lane.Default, "ada"},
		"eu":         {"eu", lane.Default, "ada"},
		lane.Default: {lane.Default, "ada"},
		"ada":        {"ada"},
	} {
		if got := planWith(t, present...).PickControl("m", message("eu", ""), "holder"); got != want {
			t.Errorf("with consumers in %v: got %s, want %s", present, got, want)
		}
	}
}
