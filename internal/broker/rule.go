package broker

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/filter"
	"github.com/cubbymq/cubby/internal/lane"
	"github.com/cubbymq/cubby/internal/patch"
)

// A Rule says which messages a lane takes.
type Rule = lane.Rule

// A Fallback says what becomes of a lane's messages once its grace has run out.
type Fallback = lane.Fallback

// A RulePatch makes a [Rule], or changes one.
type RulePatch struct {
	// Name is the lane. Only a group's list of rules needs it. Elsewhere it lets a rule be
	// copied from that list, but not to another lane.
	Name     string
	Match    patch.Field[string]
	Percent  patch.Field[float64]
	Fallback patch.Field[Fallback]
	Grace    patch.Field[time.Duration]
}

var defaultRule = Rule{Percent: 100, Fallback: lane.ToDefault, Grace: 30 * time.Second}

// rule returns the rule that p makes from nothing.
func (p *RulePatch) rule(name string) (Rule, error) {
	r := defaultRule
	r.Name = name
	if err := cmp.Or(checkLaneName(name), p.apply(&r)); err != nil {
		return r, err
	}
	if r.Match == "" && p.Percent.Value == nil {
		return r, emptyRule(name)
	}
	return r, nil
}

func (p *RulePatch) apply(r *Rule) error {
	if p.Name != "" && p.Name != r.Name {
		return fault.New(fault.InvalidLane, "the rule is named %s, but the lane is %s", quote(p.Name), quote(r.Name))
	}
	p.Match.Apply(&r.Match, "")
	p.Percent.Apply(&r.Percent, defaultRule.Percent)
	p.Fallback.Apply(&r.Fallback, defaultRule.Fallback)
	p.Grace.Apply(&r.Grace, defaultRule.Grace)

	const invalid = fault.InvalidSetting
	match, err := filter.SQL(r.Match)
	switch hundredths := math.Round(r.Percent * 100); {
	case err != nil:
		return badCondition("the match of lane "+quote(r.Name), err)
	case !(0 <= r.Percent && r.Percent <= 100) || math.Abs(r.Percent*100-hundredths) > 1e-6:
		return fault.New(invalid, "the percent of lane %q must be from 0 to 100, in steps of 0.01, not %v", r.Name, r.Percent)
	case r.Fallback != lane.ToDefault && r.Fallback != lane.Hold && r.Fallback != lane.DeadLetter:
		return fault.New(invalid, "the fallback of lane %q must be %s, %s or %s, not %s",
			r.Name, lane.ToDefault, lane.Hold, lane.DeadLetter, quote(string(r.Fallback)))
	case r.Name == DefaultLane && r.Fallback == lane.DeadLetter:
		return fault.New(invalid, "lane %q waits for its consumers, so its fallback cannot be %s", r.Name, r.Fallback)
	case (p.Match.Given || p.Percent.Given) && match == nil && p.Percent.Value == nil && r.Percent == defaultRule.Percent:
		return emptyRule(r.Name)
	default:
		r.Match, r.Percent = match.String(), hundredths/100
		return checkDuration(invalid, "the grace of lane "+quote(r.Name), r.Grace, 0, maxDelay)
	}
}

func badCondition(what string, err error) error {
	refusal := &fault.Error{Code: fault.InvalidFilter, Message: what + " is wrong " + err.Error()}
	if syntax, ok := errors.AsType[*filter.Error](err); ok {
		refusal.Position = syntax.Position
	}
	return refusal
}

func makeRules(patches []RulePatch) (rules []Rule, err error) {
	if len(patches) > MaxRules {
		return nil, tooManyRules()
	}
	for i := range patches {
		r, err := patches[i].rule(patches[i].Name)
		if err != nil {
			return nil, err
		}
		if ruleIndex(rules, r.Name) >= 0 {
			return nil, fault.New(fault.InvalidSetting, "lane %q has two rules; join their matches with OR", r.Name)
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func emptyRule(name string) error {
	return fault.New(fault.InvalidSetting, "the rule of lane %q needs a match, a percent or both", name)
}

func tooManyRules() error {
	return fault.New(fault.TooManyLanes, "a group may have %d rules", MaxRules)
}

func ruleIndex(rules []Rule, name string) int {
	return slices.IndexFunc(rules, func(r Rule) bool { return r.Name == name })
}

func (r *groupRecord) addRule(rule Rule) error {
	if len(r.Lanes) >= MaxRules {
		return tooManyRules()
	}
	r.Lanes = append(slices.Clip(r.Lanes), rule)
	return nil
}
