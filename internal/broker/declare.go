package broker

import (
	"cmp"
	"context"
	"maps"

	"github.com/cubbymq/cubby/internal/credit"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/filter"
)

// A Filter says which of a lane's messages its consumers want. The rest are settled
// as filtered. It has one of its fields, or with neither, lets everything through.
type Filter struct {
	Tags string // separated by ||
	SQL  string
}

// compile also returns f in the form in which it is stored and compared.
func (f Filter) compile() (*filter.Condition, Filter, error) {
	tags, err := filter.Tags(f.Tags)
	if err != nil {
		return nil, f, badCondition("the tag filter", err)
	}
	sql, err := filter.SQL(f.SQL)
	if err != nil {
		return nil, f, badCondition("the SQL filter", err)
	}
	if tags != nil && sql != nil {
		return nil, f, fault.New(fault.InvalidFilter, "give a tag filter or an SQL filter, not both; SQL can test TAGS")
	}
	return cmp.Or(tags, sql), Filter{tags.String(), sql.String()}, nil
}

// Check refuses a filter that does not compile.
func (f Filter) Check() error {
	_, _, err := f.compile()
	return err
}

// describe is for errors. Equal results mean equal filters.
func (f Filter) describe() string {
	switch {
	case f.Tags != "":
		return "the tag filter " + quoteWhole(f.Tags)
	case f.SQL != "":
		return "the SQL filter " + quoteWhole(f.SQL)
	default:
		return ""
	}
}

// Wants is what a consumer asks of its lane.
type Wants struct {
	// Filter must be that of the lane's other consumers. If it has none, it replaces
	// the stored one.
	Filter Filter
	// Rule, if set, is stored unless the lane has one.
	Rule *RulePatch
}

// A declaration is a consumer's lane and its [Wants], checked.
type declaration struct {
	Lane   string
	Filter Filter
	Rule   *Rule
}

func (who *Member) lane() (string, error) {
	name := cmp.Or(who.Lane, DefaultLane)
	return name, checkLaneName(name)
}

func declare(who *Member, wants *Wants) (d declaration, err error) {
	if d.Lane, err = who.lane(); err != nil {
		return d, err
	}
	if _, d.Filter, err = wants.Filter.compile(); err != nil {
		return d, err
	}
	if wants.Rule != nil {
		if who.Lane == "" {
			return d, fault.New(fault.InvalidLane, "a consumer that brings a rule must name its lane")
		}
		rule, err := wants.Rule.rule(d.Lane)
		if err != nil {
			return d, err
		}
		d.Rule = &rule
	}
	return d, nil
}

// overruled returns the stored rule that won over the one that d brought, or nil.
func (d *declaration) overruled(r *groupRecord) *Rule {
	if i := ruleIndex(r.Lanes, d.Lane); d.Rule != nil && i >= 0 && r.Lanes[i] != *d.Rule {
		return new(r.Lanes[i])
	}
	return nil
}

// enter begins a call that names no filter.
func (b *Broker) enter(d *desk, name, lane string) (*credit.Consumer, error) {
	defer b.catalog.stir()
	return d.pool.Enter(name, credit.Declaration{Lane: lane}, now())
}

// enterAs begins a call that takes messages, and stores what is new in as.
func (b *Broker) enterAs(ctx context.Context, d *desk, name string, as *declaration) (*credit.Consumer, error) {
	defer b.catalog.stir()
	enter := func() (*credit.Consumer, error) {
		stored := d.record.Load().filters[as.Lane]
		return d.pool.Enter(name, credit.Declaration{Lane: as.Lane, Filters: true, Filter: as.Filter.describe(), Stored: stored.describe()}, now())
	}
	isStored := func(r *groupRecord) bool {
		return r.filters[as.Lane] == as.Filter && (as.Rule == nil || ruleIndex(r.Lanes, as.Lane) >= 0)
	}
	if isStored(d.record.Load()) {
		c, err := enter()
		if err != nil || isStored(d.record.Load()) {
			return c, err
		}
		defer func() { c.Exit(now()) }()
	}

	// No plan may have this consumer together with the filter that it replaces.
	d.planning.lock()
	defer d.planning.unlock()
	if r := d.record.Load(); as.Rule != nil && ruleIndex(r.Lanes, as.Lane) < 0 && len(r.Lanes) >= MaxRules {
		return nil, tooManyRules()
	}
	c, err := enter()
	if err != nil {
		return nil, err
	}
	err = b.editGroup(ctx, d.group, func(r *groupRecord) (bool, error) {
		if isStored(r) {
			return false, nil
		}
		r.setFilter(as.Lane, as.Filter, d.pool)
		if as.Rule == nil || ruleIndex(r.Lanes, as.Lane) >= 0 {
			return true, nil
		}
		return true, r.addRule(*as.Rule)
	})
	if err != nil {
		c.Undeclare()
		c.Exit(now())
		return nil, err
	}
	return c, nil
}

// setFilter also forgets the filters of lanes that are no longer in use. A consumer
// that comes back brings its own.
func (r *groupRecord) setFilter(lane string, f Filter, pool *credit.Pool) {
	filters := map[string]Filter{}
	for name, stored := range r.filters {
		if name == DefaultLane || ruleIndex(r.Lanes, name) >= 0 || pool.IsInUse(name, now()) {
			filters[name] = stored
		}
	}
	filters[lane] = f
	maps.DeleteFunc(filters, func(_ string, f Filter) bool { return f == Filter{} })
	r.filters = filters
}
