package e2e

import (
	"net/http"
	"testing"

	"github.com/cubbymq/cubby/e2e/harness"
)

var sendAsUser42 = harness.Grant{"topic": "chat", "mailbox": "user-42*", "rights": []string{"send", "read"}}

func TestKeysSurviveAKill(t *testing.T) {
	t.Parallel()
	b := harness.StartWith(t, harness.Options{RootSecret: harness.RootSecret})
	send(t, b, "from root")
	user := b.As(b.CreateKey("user-42", sendAsUser42))
	b.Restart()
	send(t, user, "from the user")
	wantRefusal(t, http.StatusUnauthorized, b.As(harness.Key{}), http.MethodGet, topicPath, nil)
}
