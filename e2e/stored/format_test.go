package stored_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/server"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

// format1 is data as the first release wrote it. It never changes, and every release has to pass on it.
const format1 = "testdata/format1"

var writeTo = flag.String("write", "", "write the test data of the present format into this new `folder`")

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(format1, name))
	check(t, err)
	return data
}

func readNotes(t *testing.T, name string) (n *notes) {
	t.Helper()
	check(t, json.Unmarshal(readFile(t, name), &n))
	return n
}

// verifyThen sets the fake clock to when the data was written, so that nothing has
// expired however late the test runs. It starts twice, since the first start may upgrade.
func verifyThen(t *testing.T, open opener, n *notes) {
	t.Helper()
	time.Sleep(time.Until(n.Time))
	s := mustStart(t, open, rootSecret, n)
	for _, act := range acts {
		check(t, s.try(act, checkTranscript))
	}
	check(t, s.close())
	check(t, errors.Join(mustStart(t, open, rootSecret, n).verify()...))
}

func TestAFolderOfFormat1(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		warnings := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
		verifyThen(t, onDisk(readFolder(t, format1+"/data").disk(), warnings), readNotes(t, "data.json"))
		if log.Len() > 0 {
			t.Errorf("the store warned: %s", &log)
		}
	})
}

func TestABackupOfFormat1(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		open := onDisk(storetest.NewDisk(), nil)
		check(t, restore(readFile(t, "backup.cubby"), open))
		verifyThen(t, open, readNotes(t, "data.json"))
	})
}

func TestAFolderOfFormat1YearsLater(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(format1+"/data")))
	verifyNow(t, server.Config{Data: dir}, readNotes(t, "data.json"))
}

// verifyNow serves the data by the real clock, and asks over HTTP for what does not age.
func verifyNow(t *testing.T, config server.Config, n *notes) {
	t.Helper()
	config.HTTP, config.RootSecret = "127.0.0.1:0", rootSecret
	s, err := server.Start(t.Context(), config)
	check(t, err)
	defer func() { check(t, s.Close()) }()
	call := func(user, secret, method, route, body string) (int, string) {
		url := fmt.Sprintf("http://%s:%s@%s%s", user, strings.ReplaceAll(secret, " ", "%20"), s.HTTPAddr(), route)
		reply, err := http.DefaultClient.Do(must(http.NewRequest(method, url, strings.NewReader(body))))
		check(t, err)
		defer reply.Body.Close()
		return reply.StatusCode, string(must(io.ReadAll(reply.Body)))
	}
	for since := time.Now(); time.Since(since) < time.Minute; time.Sleep(10 * time.Millisecond) {
		if status, _ := call("root", rootSecret, "GET", "/readyz", ""); status == http.StatusOK {
			break
		}
	}
	for _, act := range acts {
		topic, app := "/v1/topics/"+act, act+"-app"
		for _, c := range []struct{ user, secret, method, route, body, want string }{
			{app, n.Given[act+"-secret"], "GET", "-chat/mailboxes/alice/messages", "", `"body_base64":"aMOpbGxvAP8="`},
			{app, n.Given[act+"-old-secret"], "GET", "-chat/mailboxes/alice/messages", "", `"unauthenticated"`},
			{"token", n.Given[act+"-token"], "GET", "-chat/mailboxes/alice/messages", "", `"unauthenticated"`},
			{"root", rootSecret, "GET", "-chat/mailboxes/bob/messages", "", strings.Repeat("0123456789", 900)},
			{"root", rootSecret, "GET", "-tasks/groups/" + act + "-workers/dead", "", `"reason":"no good"`},
			{"root", rootSecret, "POST", "-turns/groups/agents/ack", `{"receipts":["` + n.Given[act+"-receipt"] + `"]}`, `"status":"ok"`},
			{"root", rootSecret, "POST", "-turns/groups/agents/receive", `{"consumer":"w","mailboxes":["stopped"],"wait":"1m"}`, `"control":"supersede"`},
		} {
			if _, got := call(c.user, c.secret, c.method, topic+c.route, c.body); !strings.Contains(got, c.want) {
				t.Errorf("%s %s%s as %s: got %.300s, want %.50s", c.method, topic, c.route, c.user, got, c.want)
			}
		}
	}
}

// TestTheStory also writes the test data, if it is asked to.
func TestTheStory(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		disk := storetest.NewDisk()
		s := tell(t, onDisk(disk, nil), rootSecret)
		files := afterPowerCut(disk)
		delete(files, "LOCK")
		for name, data := range files {
			write(t, "data/"+name, data)
		}
		write(t, "backup.cubby", s.backUp(t))
		write(t, "data.json", s.encode())
		check(t, errors.Join(s.verify()...))
	})
}

func (n *notes) encode() []byte { return append(must(json.MarshalIndent(n, "", "\t")), '\n') }

// write adds a file to the new test data, if any is being written.
func write(t *testing.T, name string, data []byte) {
	t.Helper()
	if *writeTo != "" {
		name = filepath.Join(*writeTo, name)
		check(t, os.MkdirAll(filepath.Dir(name), 0o755))
		check(t, os.WriteFile(name, data, 0o644))
	}
}

func TestMain(m *testing.M) {
	if flag.Parse(); *writeTo != "" {
		// Mkdir fails on a folder that exists.
		if err := os.Mkdir(*writeTo, 0o755); err != nil {
			fmt.Fprintln(os.Stderr, "the test data of a released format is never written again:", err)
			os.Exit(1)
		}
	}
	m.Run()
}
