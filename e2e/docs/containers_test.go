//go:build clients

package docs

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

// These tests use no container engine. They run the real program with the command and
// the variables that a container would have, on loopback.

// instruction returns the words of the Dockerfile's last instruction of a kind.
func instruction(t *testing.T, kind string) []string {
	all := regexp.MustCompile(`(?m)^`+kind+` (.*)`).FindAllStringSubmatch(Read(t, "Dockerfile"), -1)
	if all == nil {
		t.Fatalf("the Dockerfile has no %s", kind)
	}
	return strings.FieldsFunc(all[len(all)-1][1], func(r rune) bool { return strings.ContainsRune(`[]", `, r) })
}

// container returns the command line of the image, with further variables.
func container(t *testing.T, env ...string) string {
	return strings.Join(slices.Concat(instruction(t, "ENV"), env, instruction(t, "ENTRYPOINT"), instruction(t, "CMD")), " ")
}

func TestTheImageKeepsItsDataInItsVolume(t *testing.T) {
	t.Parallel()
	if dir, volume := instruction(t, "WORKDIR"), instruction(t, "VOLUME"); !slices.Equal(dir, volume) {
		t.Errorf("it works in %s, but the volume is %s", dir, volume)
	}
	newShell(t).Run("unset CUBBY_HTTP CUBBY_GRPC CUBBY_MQTT; as_root\n" + container(t) + ` &
		await "HTTP $CUBBY_SERVER, gRPC 127.0.0.1:$GRPC_PORT, MQTT 127.0.0.1:$MQTT_PORT"
		cubby send chat m A; test -f cubby-data/store.json`)
}

type service struct {
	Build       string
	Environment map[string]string
	Ports       []string
	Healthcheck struct{ Test []string }
}

func TestTheNodesOfTheComposeFileMakeACluster(t *testing.T) {
	t.Parallel()
	var file struct{ Services map[string]service }
	if err := yaml.Unmarshal([]byte(Read(t, "compose.yaml")), &file); err != nil {
		t.Fatal(err)
	}
	shell, database := newShell(t), pgtest.Database(t)
	script := "as_root; POSTGRES_PASSWORD=unused\n"
	for _, name := range slices.Sorted(maps.Keys(file.Services)) {
		node := file.Services[name]
		if node.Build == "" {
			continue
		}
		node.check(t, name, file.Services)
		node.Environment["CUBBY_STORE"] = database
		var env []string
		for name, value := range node.Environment {
			env = append(env, name+`="`+value+`"`)
		}
		own := newShell(t) // for its ports
		health := node.Healthcheck.Test[len(node.Healthcheck.Test)-1]
		script += own.Local(fmt.Sprintf("%s &\nretry curl %s\nservers+=(http://127.0.0.1:8080)\n", container(t, env...), health))
	}
	shell.Run(script + `
		shared() { cubby cluster --json --server "${servers[2]}" | jq -e '[.nodes[] | select(.shards | length > 0)] | length == 3'; }
		retry shared
		retry cubby send chat m Across --request-id once --server "${servers[0]}"
		retry cubby consume chat --group agents --count 1 --server "${servers[1]}"
		await Across`)
}

// check fails unless the names and ports that loopback stands in for are right.
func (s service) check(t *testing.T, name string, all map[string]service) {
	store, err := url.Parse(s.Environment["CUBBY_STORE"])
	if err != nil {
		t.Fatal(err)
	}
	// The image of PostgreSQL names the database after the user.
	db := all[store.Host].Environment
	if user := db["POSTGRES_USER"]; store.User.Username() != user || store.Path != "/"+user || s.Environment["PGPASSWORD"] != db["POSTGRES_PASSWORD"] {
		t.Errorf("%s cannot sign in to %v with %v", name, db, s.Environment)
	}
	if got, want := s.Environment["CUBBY_CLUSTER_ADVERTISE"], name+s.Environment["CUBBY_CLUSTER"]; got != want {
		t.Errorf("%s advertises %s, want %s", name, got, want)
	}
	for _, published := range s.Ports {
		port := published[strings.LastIndexByte(published, ':'):]
		listens := slices.ContainsFunc(instruction(t, "ENV"), func(setting string) bool { return strings.HasSuffix(setting, "="+port) })
		if !listens || !strings.HasPrefix(published, "127.0.0.1:") {
			t.Errorf("%s publishes %s, which is not a port of the image on loopback", name, published)
		}
	}
}
