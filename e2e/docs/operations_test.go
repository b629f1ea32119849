//go:build clients

package docs

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

var code = regexp.MustCompile("`([^`]+)`")

// codeIn returns the words of a cell that are set as code.
func codeIn(cell string) (words []string) {
	for _, match := range code.FindAllStringSubmatch(cell, -1) {
		words = append(words, match[1])
	}
	return words
}

// table returns the cells of the table of docs/operations.md whose first column has a title.
func table(t *testing.T, title string) (rows [][]string) {
	t.Helper()
	_, rest, found := strings.Cut(Read(t, operations), "\n| "+title+" |")
	if !found {
		t.Fatalf("%s has no table of %q", operations, title)
	}
	rest, _, _ = strings.Cut(rest, "\n\n")
	for _, line := range strings.Split(rest, "\n")[2:] {
		rows = append(rows, strings.Split(line, "|")[1:])
	}
	return rows
}

func agree(t *testing.T, documented, actual map[string]string) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(actual)) {
		if text, ok := documented[name]; !ok || text != actual[name] {
			t.Errorf("%s has %s as %q (listed: %t), but it is %q", operations, name, text, ok, actual[name])
		}
	}
	for name := range documented {
		if _, ok := actual[name]; !ok {
			t.Errorf("%s has %s, which does not exist", operations, name)
		}
	}
}

var (
	variable  = regexp.MustCompile(`CUBBY_\w+`)
	flagUsage = regexp.MustCompile(`(?m)^ +(--[\w-]+) .*\[\$(\w+)\].*`)
	// A default is one word. More are an explanation.
	flagDefault = regexp.MustCompile(`\(default (\S+)\)`)
)

func TestOperationsHasEverySetting(t *testing.T) {
	t.Parallel()
	help := newShell(t).Run("cubby serve --help")
	actual, documented := map[string]string{}, map[string]string{}
	for _, name := range variable.FindAllString(help, -1) {
		actual[name] = " " // until it turns out to have a flag
	}
	for _, usage := range flagUsage.FindAllStringSubmatch(help, -1) {
		actual[usage[2]] = usage[1] + " "
		if value := flagDefault.FindStringSubmatch(usage[0]); value != nil {
			actual[usage[2]] += value[1]
		}
	}
	for _, row := range table(t, "Flag") {
		flags := append(codeIn(row[0]), "")
		for i, name := range codeIn(row[1]) {
			documented[name] = flags[i] + " " + strings.TrimSuffix(strings.Join(codeIn(row[2]), ""), "false")
		}
	}
	agree(t, documented, actual)

	for _, file := range []string{"packaging/cubby.env", "Dockerfile", "compose.yaml"} {
		for _, name := range variable.FindAllString(Read(t, file), -1) {
			if _, ok := actual[name]; !ok {
				t.Errorf("%s has %s, which is no setting", file, name)
			}
		}
	}
}

var (
	metricType  = regexp.MustCompile(`(?m)^# TYPE (cubby_\w+) (\w+)\n(.*)`)
	metricLabel = regexp.MustCompile(`(\w+)="`)
	// labelledBy matches, in the table, a metric that has labels of its own.
	labelledBy = regexp.MustCompile("`(\\w+)`(?: by `(\\w+)`(?: and `(\\w+)`)?)?")
)

// scrape returns the kind and the labels of each metric of a broker that has one of everything.
func scrape(t *testing.T) map[string]string {
	text := newShell(t).Run(`serve
		cubby send chat m A; cubby group create chat agents; cubby lane set chat agents canary --percent 5
		if cubby topic show missing; then exit 1; fi
		curl $CUBBY_SERVER/metrics`)
	metrics := map[string]string{}
	for _, metric := range metricType.FindAllStringSubmatch(text, -1) {
		words := []string{metric[2]}
		for _, label := range metricLabel.FindAllStringSubmatch(metric[3], -1) {
			words = append(words, label[1])
		}
		metrics[metric[1]] = sorted(words)
	}
	return metrics
}

func sorted(words []string) string {
	slices.Sort(words)
	return strings.TrimSpace(strings.Join(words, " "))
}

func TestOperationsHasEveryMetricAndAlert(t *testing.T) {
	t.Parallel()
	actual, documented := scrape(t), map[string]string{}
	for _, row := range table(t, "Prefix and labels") {
		family := codeIn(row[0])
		for i, kind := range []struct{ name, suffix string }{{"gauge", ""}, {"counter", "_total"}} {
			for _, metric := range labelledBy.FindAllStringSubmatch(row[1+i], -1) {
				documented[family[0]+metric[1]+kind.suffix] = sorted(slices.Concat([]string{kind.name}, family[1:], metric[2:]))
			}
		}
	}
	agree(t, documented, actual)

	var file struct {
		Groups []struct{ Rules []alert }
	}
	if err := yaml.Unmarshal([]byte(Read(t, "packaging/alerts.yml")), &file); err != nil {
		t.Fatal(err)
	}
	alerts, listed := map[string]string{}, map[string]string{}
	for _, rule := range file.Groups[0].Rules {
		alerts[rule.Alert] = ""
		rule.check(t, actual)
	}
	for _, row := range table(t, "Alert") {
		listed[codeIn(row[0])[0]] = ""
	}
	agree(t, listed, alerts)
}

type alert struct {
	Alert, Expr string
	Annotations struct{ Summary string }
}

var (
	metricName = regexp.MustCompile(`cubby_\w+`)
	labelsUsed = regexp.MustCompile(`by \((.*?)\)|\$labels\.(\w+)|\{(\w+)=`)
	codesUsed  = regexp.MustCompile(`code=~"(.*?)"`)
)

// check fails unless the metrics, labels and codes of a rule exist.
func (a alert) check(t *testing.T, metrics map[string]string) {
	labels := []string{"job", "instance"} // Prometheus adds these
	for _, name := range metricName.FindAllString(a.Expr, -1) {
		if metrics[name] == "" {
			t.Errorf("%s: there is no metric %s", a.Alert, name)
		}
		labels = append(labels, strings.Fields(metrics[name])...)
	}
	for _, use := range labelsUsed.FindAllStringSubmatch(a.Expr+a.Annotations.Summary, -1) {
		for label := range strings.SplitSeq(strings.Join(use[1:], ""), ", ") {
			if !slices.Contains(labels, label) {
				t.Errorf("%s: its metrics have no label %s", a.Alert, label)
			}
		}
	}
	for _, use := range codesUsed.FindAllStringSubmatch(a.Expr, -1) {
		for name := range strings.SplitSeq(use[1], "|") {
			if !strings.Contains(Read(t, http), "`"+name+"`") {
				t.Errorf("%s: %s has no code %s", a.Alert, http, name)
			}
		}
	}
}
