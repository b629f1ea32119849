package cli

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// A parsedValue is a flag that is checked as it is set, so that the error names
// the flag or variable that the text came from.
type parsedValue[T any] struct {
	target *T
	parse  func(string) (T, error)
	text   string
	exact  bool // spaces around the text are part of it
}

func (v *parsedValue[T]) String() string { return v.text }
func (v *parsedValue[T]) Type() string   { return "value" }

func (v *parsedValue[T]) Set(text string) error {
	if !v.exact {
		text = plaintext.Trim(text)
	}
	value, err := v.parse(text)
	if err != nil {
		return err
	}
	*v.target, v.text = value, text
	return nil
}

// parsedFlag declares a flag whose default is written as a user would write it.
// With no default, target keeps its value. Spaces around a value are dropped.
func parsedFlag[T any](cmd *cobra.Command, target *T, name, fallback string, parse func(string) (T, error), usage string) {
	value := &parsedValue[T]{target: target, parse: parse}
	if fallback != "" {
		must(value.Set(fallback))
	}
	cmd.Flags().Var(value, name, usage)
}

// exactFlag declares a flag for part of a message, which is taken exactly as it is given.
func exactFlag[T any](cmd *cobra.Command, target *T, name string, parse func(string) (T, error), usage string) {
	cmd.Flags().Var(&parsedValue[T]{target: target, parse: parse, exact: true}, name, usage)
}

// must is for mistakes in how a command is declared, which any run would show.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// optional makes a flag's target nil until the flag is given.
func optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		value, err := parse(text)
		return &value, err
	}
}

// once refuses a repeat of a flag that gives data, where the last would silently drop the others.
func once[T any](parse func(string) (T, error)) func(string) (T, error) {
	given := false
	return func(text string) (none T, err error) {
		if given {
			return none, errors.New("give it only once")
		}
		given = true
		return parse(text)
	}
}

func anyText(text string) (string, error) { return text, nil }

// parseText refuses what JSON could only carry with bytes replaced.
func parseText(text string) (string, error) {
	if !utf8.ValidString(text) {
		return "", errors.New("use UTF-8 text")
	}
	return text, nil
}

func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if text = plaintext.Keyword(text); !slices.Contains(choices, text) {
			return "", fmt.Errorf("use one of %s", strings.Join(choices, ", "))
		}
		return text, nil
	}
}

func atLeast(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return 0, fmt.Errorf("use a whole number, %d or more", least)
		}
		return n, nil
	}
}

func upTo(most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := atLeast(1)(text)
		if err != nil || n > most {
			return 0, fmt.Errorf("use a whole number from 1 to %d", most)
		}
		return n, nil
	}
}

// parseSize refuses commas, since 1,5GiB and 1,500MiB cannot both be read right.
func parseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, errors.New("use a size such as 256MiB or 2GiB")
	}
	return int64(size), nil
}

func formatSize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// parseServer takes a URL, or host:port for plain HTTP.
func parseServer(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "?#") || (u.Scheme != "http" && u.Scheme != "https") {
		return "", fmt.Errorf("use a URL such as %s", defaultServer)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

func parseDuration(text string) (*wire.Duration, error) {
	span, err := duration.Parse(text)
	return new(wire.Duration(span)), err
}

func parseTime(text string) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return at, errors.New("use a time with its zone, such as 2030-01-31T09:00:00Z or 2030-01-31T10:00:00+01:00")
	}
	return at, nil
}

// parsePercent takes 5 and 5% alike.
func parsePercent(text string) (float64, error) {
	percent, err := strconv.ParseFloat(plaintext.Trim(strings.TrimSuffix(text, "%")), 64)
	if err != nil || !(0 <= percent && percent <= 100) || percent != hundredths(percent) {
		return 0, errors.New("use a percentage from 0 to 100, with at most two decimals")
	}
	return percent, nil
}

func hundredths(x float64) float64 { return math.Round(x*100) / 100 }

func parseOffset(text string) (*uint64, error) {
	offset, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return nil, errors.New("use a whole number, 0 or more")
	}
	return &offset, nil
}

// splitList returns the items between commas, without the spaces around them.
func splitList(text string) []string {
	items := strings.Split(text, ",")
	for i, item := range items {
		items[i] = plaintext.Trim(item)
	}
	return items
}
