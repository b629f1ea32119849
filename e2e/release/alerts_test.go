//go:build release

package release

import (
	"testing"

	"github.com/cubbymq/cubby/e2e/docs"
)

// A real Prometheus, set up as the page says, evaluates every rule against a real broker.
func TestPrometheusTakesTheRules(t *testing.T) {
	shell := newShell(t)
	shell.Write("prometheus.yml", "global: { scrape_interval: 1s, evaluation_interval: 1s }\n"+
		shell.Local(docs.Find(t, "docs/operations.md", "rule_files").Text))
	shell.Run(`go -C "$REPO" build -o "$PWD/cubby" ./cmd/cubby; PATH=$PWD:$PATH
		cp "$REPO/packaging/alerts.yml" .; as_root; serve
		` + docs.Find(t, "docs/operations.md", "(umask 077; cubby key create prometheus").Text + `
		prometheus --web.listen-address 127.0.0.1:$PAGE_PORT --log.level warn &
		rules() { curl -s "http://127.0.0.1:$PAGE_PORT/api/v1/rules" | jq -e "[.data.groups[].rules[]] | $1" > /dev/null; }
		active() { rules "all(.health == \"ok\") and (map(select(.state != \"inactive\").name) | sort == $1)"; }

		cubby topic create brief --expiration 1s --keep-unsettled 0s; cubby group create brief agents --wildcard
		cubby topic create chat; cubby group create chat agents --wildcard
		scraped() { curl -s "http://127.0.0.1:$PAGE_PORT/api/v1/query?query=cubby_topic_mailboxes" | grep brief > /dev/null; }
		retry scraped
		retry active '[]'

		cubby send brief m Lost
		cubby send chat m Dead; cubby group release chat agents m --action dead_letter
		cubby lane set chat agents canary --percent 100 --fallback hold --grace 1s; cubby send chat m Held
		cubby consume chat --group agents &
		retry active '["CubbyDeadLetters", "CubbyLaneVacant", "CubbyMessagesLost"]'
		stop
		retry rules 'any(.name == "CubbyDown" and .state != "inactive")'`)
}
