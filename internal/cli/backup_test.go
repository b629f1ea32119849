package cli

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/backup"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func TestABackupThatIsHarmedOnItsWayLeavesNoFile(t *testing.T) {
	t.Parallel()
	var whole bytes.Buffer
	if err := brokerWith(t).download(t.Context(), &whole, new(backupReport)); err != nil {
		t.Fatal(err)
	}
	flipped := bytes.Clone(whole.Bytes())
	flipped[len(flipped)-1] ^= 1
	for want, file := range map[error][]byte{backup.ErrCut: whole.Bytes()[:whole.Len()-9], backup.ErrDamaged: flipped} {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(file) }))
		c, folder := client{server: proxy.URL}, t.TempDir()
		_, err := c.backupTo(t.Context(), filepath.Join(folder, "copy"), false)
		proxy.Close()
		if left, _ := os.ReadDir(folder); !errors.Is(err, want) || len(left) > 0 {
			t.Errorf("got %v and the files %v, want %v and none", err, left, want)
		}
	}
}

func TestClusterNamesTheShardsThatHaveNoOwner(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	err := (&printer{out: &out}).printCluster(wire.Cluster{
		Instance: "i",
		Nodes:    []wire.Node{{ID: "a", Address: "h:1", Version: "1", State: "active", Shards: []int{0, 1, 3}}, {ID: "b", State: "leaving", Self: true}},
		Shards:   []wire.Shard{{ID: 0, Node: "a"}, {ID: 1, Node: "a"}, {ID: 2}, {ID: 3, Node: "a"}, {ID: 4}, {ID: 5}},
	})
	const want = `NODE  ADDRESS  VERSION  STATE    JOINED  SHARDS
a     h:1      1        active   -       0-1,3
b *   -        -        leaving  -       -
Store i has 2 nodes and 6 shards. Without an owner: 2,4-5.
`
	if err != nil || out.String() != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
}
