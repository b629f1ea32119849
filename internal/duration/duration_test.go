package duration_test

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cubbymq/cubby/internal/duration"
)

func TestParse(t *testing.T) {
	padded := " 1h\r\n"
	for text, want := range map[string]time.Duration{
		"0":     0,
		"0s":    0,
		"500ms": 500 * time.Millisecond,
		"1.5s":  1500 * time.Millisecond,
		"60m":   time.Hour,
		"1h30m": 90 * time.Minute,
		padded:  time.Hour,
		"7d":    168 * time.Hour,
		"0.5d":  12 * time.Hour,
		"1d12h": 36 * time.Hour,
	} {
		if got, err := duration.Parse(text); err != nil || got != want {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{
		"", "5", "d", ".d", "1dd", "1d2d", "1h1d", "1m1d", "1d5", "1d-1h", "-1s", "+1s", "1 s", "1w", "1D", "1,5s",
		"106752d", "106751d24h", "9999999999h", strings.Repeat("9", 1<<16),
	} {
		got, err := duration.Parse(text)
		if err == nil {
			t.Errorf("Parse(%.20q) = %v, want an error", text, got)
		} else if len(err.Error()) > 200 {
			t.Errorf("Parse(%.20q) gave an error of %d bytes", text, len(err.Error()))
		}
	}
}

func TestFormatKeepsUsualSpellings(t *testing.T) {
	for _, text := range []string{"0s", "500ms", "1500ms", "1s", "60s", "90s", "5m", "60m", "90m", "3h", "24h", "72h", "7d", "30d"} {
		span, err := duration.Parse(text)
		if got := duration.Format(span); err != nil || got != text {
			t.Errorf("%s came back as %s, %v", text, got, err)
		}
	}
}

func TestFormatLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]time.Duration{1, time.Millisecond, time.Second, time.Hour}).Draw(t, "unit")
		span := time.Duration(rapid.Int64Min(0).Draw(t, "span")).Truncate(unit)
		if got, err := duration.Parse(duration.Format(span)); err != nil || got != span {
			t.Fatalf("%v came back as %v, %v", span, got, err)
		}
	})
}
