// Package lane decides which of a group's consumers a message is for. It is pure:
// who is present, and whose grace has run out, arrive in a [Plan].
package lane

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/filter"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// Default is the lane of a consumer that declares none, and of what no other takes.
const Default = mailbox.DefaultLane

// Property names the lane that a message is for. It counts for a lane that has
// consumers and no rule.
const Property = "cubby_lane"

// A Fallback says what becomes of a lane's messages while it is vacant.
type Fallback string

// The fallbacks.
const (
	ToDefault  Fallback = "default"
	Hold       Fallback = "hold"
	DeadLetter Fallback = "dead_letter"
)

// A Rule says which messages a lane takes.
type Rule struct {
	Name     string
	Match    string  // in SQL92; "" is everything
	Percent  float64 // of the matches, in steps of 0.01
	Fallback Fallback
	// Grace is how long the lane may be without a consumer before it is vacant.
	Grace time.Duration
}

// Code is the stored layout of a rule.
func (r *Rule) Code(c *codec.Coder) {
	codec.String(c, &r.Name)
	codec.String(c, &r.Match)
	share := r.share()
	if codec.Uint(c, &share); c.Reading() {
		r.Percent = float64(share) / 100
	}
	codec.String(c, &r.Fallback)
	codec.Int(c, &r.Grace)
}

const wholeShare = 10_000

func (r *Rule) share() uint64 { return uint64(math.Round(r.Percent * 100)) }

// inShare gives each key a fixed place for each lane, so raising the percentage
// only adds keys, and two lanes' shares are independent.
func (r *Rule) inShare(key string) bool {
	var buffer [256]byte
	return xxhash.Sum64(append(append(append(buffer[:0], r.Name...), 0), key...))%wholeShare < r.share()
}

// A Route is a rule that is in force.
type Route struct {
	Rule
	Condition *filter.Condition // compiled from Match
	Vacant    bool
}

// A Plan is all that decides a group's deliveries for the moment. It never
// changes. The nil Plan gives everything to [Default].
type Plan struct {
	Routes  []Route
	Filters map[string]*filter.Condition
	// Present holds the lanes that have a consumer to deal to.
	Present map[string]bool
	// Provisional says that it is not known yet which those are.
	Provisional bool
}

// Divides reports whether a message can be for any lane but [Default].
func (p *Plan) Divides() bool {
	return p != nil && (len(p.Routes) > 0 || len(p.Present) > 1 || len(p.Present) == 1 && !p.Present[Default])
}

func (p *Plan) route(name string) *Route {
	for i := range p.Routes {
		if p.Routes[i].Name == name {
			return &p.Routes[i]
		}
	}
	return nil
}

// Knows reports whether a lane has a rule, or may have a consumer.
func (p *Plan) Knows(name string) bool {
	return name == Default || p != nil && (p.Provisional || p.Present[name] || p.route(name) != nil)
}

// IsVacant reports whether a lane's fallback is in force.
func (p *Plan) IsVacant(name string) bool {
	return p != nil && p.route(name) != nil && p.route(name).Vacant
}

// Pick returns the lane of an ordinary message, whose share goes by key, and
// whether that lane's fallback makes it a dead letter.
func (p *Plan) Pick(key string, m *mailbox.Content) (name string, dead bool) {
	if p == nil {
		return Default, false
	}
	for i := range p.Routes {
		switch r := &p.Routes[i]; {
		case !r.inShare(key) || !r.Condition.Matches(m):
		case r.Vacant && r.Fallback == ToDefault:
			return Default, false
		default:
			return r.Name, r.Vacant && r.Fallback == DeadLetter
		}
	}
	if named, _ := m.Label(Property); p.Present[named] && p.route(named) == nil {
		return named, false
	}
	return Default, false
}

// PickControl returns the lane of a control message that is not for a consumer in
// particular. It must not wait for a lane, so it takes the best one that has a
// consumer. holder is the lane that has the mailbox, or "".
func (p *Plan) PickControl(key string, m *mailbox.Content, holder string) string {
	if p == nil || len(p.Present) == 0 {
		return Default
	}
	usual, _ := p.Pick(key, m)
	choices := []string{holder, usual, Default}
	for _, r := range p.Routes {
		choices = append(choices, r.Name)
	}
	if i := slices.IndexFunc(choices, func(name string) bool { return p.Present[name] }); i >= 0 {
		return choices[i]
	}
	return slices.Min(slices.Collect(maps.Keys(p.Present)))
}

// Admits reports whether a lane's filter lets a message through.
func (p *Plan) Admits(name string, m *mailbox.Content) bool {
	return p == nil || p.Filters[name].Matches(m)
}

// Digest sums up whatever decides that work of one class belongs in a lane. While
// it stays the same, nothing that waits there needs another look. It is not zero.
func (p *Plan) Digest(name string, class mailbox.Class) uint64 {
	h := xxhash.New()
	if p.Divides() {
		control := class == mailbox.ControlWork
		for _, r := range p.Routes {
			concerns := control || name == r.Name || name == Default && r.Fallback == ToDefault
			fmt.Fprintf(h, "%q %q %d %s %t\n", r.Name, r.Match, r.share(), r.Fallback, concerns && r.Vacant)
		}
		for _, present := range slices.Sorted(maps.Keys(p.Present)) {
			if control || present != Default && p.route(present) == nil && (name == present || name == Default) {
				fmt.Fprintln(h, present)
			}
		}
	}
	return h.Sum64() | 1
}
