package wire

// A Filter says which of a lane's messages its consumers want.
type Filter struct {
	Tags string `json:"tags,omitempty" doc:"Tags separated by ||. Never together with sql."`
	SQL  string `json:"sql,omitempty" doc:"An SQL92 condition on the properties, and on the tag as TAGS."`
}

// RulePatch is the request of PUT G/lanes/{lane}, and part of [GroupPatch] and [Receive].
type RulePatch struct {
	Name     string            `json:"name,omitempty" doc:"The lane. Only a group's list of rules needs it."`
	Match    Setting[string]   `json:"match,omitzero" doc:"An SQL92 condition. The default is every message. A rule needs match, percent or both."`
	Percent  Setting[float64]  `json:"percent,omitzero" doc:"The share of the matches: 0 to 100, in steps of 0.01. The default is 100."`
	Fallback Setting[string]   `json:"fallback,omitzero" doc:"For when the lane has had no consumer for grace: default (the default), hold or dead_letter."`
	Grace    Setting[Duration] `json:"grace,omitzero" doc:"How long the lane may be without a consumer. The default is 30s."`
}

// A Rule says which messages a lane takes.
type Rule struct {
	Match    string   `json:"match" doc:"Of the rule: an SQL92 condition, or empty for every message."`
	Percent  float64  `json:"percent" doc:"Of the rule: the share of the matches."`
	Fallback string   `json:"fallback" enum:"default,hold,dead_letter" doc:"Of the rule: what becomes of the lane's messages while it is vacant."`
	Grace    Duration `json:"grace" doc:"Of the rule: how long the lane may be without a consumer before it is vacant."`
}

// A NamedRule is a [Rule] that names its lane.
type NamedRule struct {
	Name string `json:"name" doc:"The lane."`
	Rule
}

// A Lane is a labelled part of a group's consumers: its rule and its figures.
type Lane struct {
	Name string `json:"name" doc:"The lane's name."`
	// Rule is nil if the lane has none.
	*Rule
	Filter Filter `json:"filter,omitzero" doc:"Present if its consumers have one."`

	Consumers    int   `json:"consumers" doc:"Named consumers present now."`
	Vacant       bool  `json:"vacant" doc:"Whether its grace has run out, so that its fallback is in force."`
	Waiting      int64 `json:"waiting" doc:"Ready work known to be for it: mailboxes, or on an unordered topic, messages."`
	Unsorted     int64 `json:"unsorted" doc:"The group's ready work whose lane is not known yet."`
	InFlight     int64 `json:"in_flight" doc:"Messages leased now."`
	Delivered    int64 `json:"delivered" doc:"Deliveries made."`
	Acked        int64 `json:"acked" doc:"Deliveries acked."`
	Nacked       int64 `json:"nacked" doc:"Deliveries nacked."`
	Lapsed       int64 `json:"lapsed" doc:"Leases that ran out."`
	Filtered     int64 `json:"filtered" doc:"Messages that its filter rejected."`
	DeadLettered int64 `json:"dead_lettered" doc:"Messages dead-lettered."`
}

// LaneList is the reply of GET G/lanes.
type LaneList struct {
	Lanes []Lane `json:"lanes" doc:"All of them: those that have a rule, in its order, then the others by name, then default."`
}
