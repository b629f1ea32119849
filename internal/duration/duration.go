// Package duration reads and writes spans of time as people type them: 500ms,
// 60m, 1h30m, 7d. It is Go's notation with days and without a sign.
package duration

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/plaintext"
)

// Day is always 24 hours; no calendar is involved.
const Day = 24 * time.Hour

// Parse reads numbers that each have a unit: d (first, if at all), h, m, s, ms,
// us or ns. Only 0 may go without one. Spaces around the whole are ignored.
func Parse(text string) (time.Duration, error) {
	if text = plaintext.Trim(text); strings.HasPrefix(text, "-") {
		return 0, fmt.Errorf("%.40q is negative; a duration is 0s or more", text)
	}
	span, ok := parse(text)
	if !ok {
		return 0, fmt.Errorf("%.40q is not a duration; write a number and a unit, such as 500ms, 30s, 1h30m or 7d", text)
	}
	return span, nil
}

func parse(text string) (time.Duration, bool) {
	if strings.ContainsAny(text, "+-") {
		return 0, false
	}
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		span, err := time.ParseDuration(text)
		return span, err == nil
	}
	if strings.Trim(days, "0123456789.") != "" {
		return 0, false
	}
	asHours, err := time.ParseDuration(days + "h")
	if err != nil {
		return 0, false
	}
	var tail time.Duration
	if rest != "" {
		if tail, err = time.ParseDuration(rest); err != nil {
			return 0, false
		}
	}
	if asHours > (math.MaxInt64-tail)/24 {
		return 0, false
	}
	return asHours*24 + tail, true
}

// units gives, for each unit, the shortest span that is written in it.
var units = []struct {
	name        string
	size, least time.Duration
}{
	{"d", Day, 7 * Day},
	{"h", time.Hour, 2 * time.Hour},
	{"m", time.Minute, 2 * time.Minute},
	{"s", time.Second, 0},
	{"ms", time.Millisecond, 0},
	{"us", time.Microsecond, 0},
}

// Format writes span exactly, as a whole number of one unit: the largest that
// fits, counting in days from a week on and in hours or minutes from two on.
// So a minute is 60s, an hour 60m and three days 72h.
func Format(span time.Duration) string {
	for _, unit := range units {
		if span%unit.size == 0 && span.Abs() >= unit.least {
			return strconv.FormatInt(int64(span/unit.size), 10) + unit.name
		}
	}
	return strconv.FormatInt(int64(span), 10) + "ns"
}
