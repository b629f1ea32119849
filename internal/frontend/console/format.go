package console

import (
	"fmt"
	"html/template"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/cubbymq/cubby/internal/duration"
)

// functions are those of the templates. None returns a type that escapes escaping.
var functions = template.FuncMap{
	"topicPath": topicPath, "groupPath": groupPath, "mailboxPath": mailboxPath, "keyPath": keyPath, "query": with,
	"number": number, "size": size, "share": share, "span": span, "duration": duration.Format,
	"when": when, "since": time.Since, "until": time.Until, "label": label, "join": strings.Join,
}

// number groups the digits of an integer.
func number(n any) string {
	text := fmt.Sprint(n)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func size(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprintf("%d B", bytes)
	}
	amount, units := float64(bytes)/(1<<10), "KMGTPE"
	for ; amount >= 1<<10; amount /= 1 << 10 {
		units = units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + " " + units[:1] + "iB"
}

// share is a percentage.
func share(part, whole int64) string {
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(whole, 1)))
}

// span rounds down to the largest unit.
func span(d time.Duration) string {
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*duration.Day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/duration.Day)
	}
}

func when(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// label turns a state such as in_flight into words.
func label(state any) string { return capital(strings.ReplaceAll(fmt.Sprint(state), "_", " ")) }

func capital(text string) string {
	first, n := utf8.DecodeRuneInString(text)
	if n == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[n:]
}

// sentence makes one of a refusal. The name of a setting stays as it is spelled.
func sentence(refusal string) string {
	if first, _, _ := strings.Cut(refusal, " "); !strings.Contains(first, "_") {
		refusal = capital(refusal)
	}
	return strings.TrimSuffix(refusal, ".") + "."
}
