package docs

const (
	cli        = "docs/cli.md"
	http       = "docs/http.md"
	golang     = "docs/go.md"
	mqtt       = "docs/mqtt.md"
	operations = "docs/operations.md"
	security   = "docs/security.md"
)

// inRepository has go work in the clone, while the rest of a session keeps to its folder.
const inRepository = `go() { command go -C "$REPO" "$@"; }` + "\n"

var sessions = []session{
	{name: "readme", steps: []step{{
		page: "README.md", begins: "go install", before: inRepository,
		edits: []edit{serves("cubby serve")}, after: "test -f cubby-data/store.json",
	}}},

	{name: "command line", steps: []step{
		{page: cli, begins: "cubby topic create chat", before: "serve"},
		{
			page: cli, begins: "cubby send chat user-42 'Plan", prints: []string{"agents  withdrawn"},
			before: `cubby send turns user-42 A
				receipt=$(curl $CUBBY_SERVER/v1/topics/turns/groups/agents/receive -d '{"wait":"1m"}' | jq -r '.messages[0].receipt')
				cubby group create chat agents --wildcard`,
			edits: []edit{{"cubby supersede", "for n in {2..13}; do cubby send chat user-42 $n; done; cubby supersede"}},
		},
		{page: cli, begins: "cubby topic create steps", edits: []edit{stays("cubby consume %DLQ%billing --group triage", "A poison pill")},
			before: `cubby send bills m 'A poison pill'; cubby group create bills billing --wildcard
				cubby group release bills billing m --action dead_letter`},
		{page: cli, begins: "cubby: the match", before: `if cubby lane set chat agents eve --match 'v = 2 AND AND'; then exit 1; fi`},
		{page: cli, begins: `{"mailbox"`, file: "messages.jsonl", after: "cubby send chat --file messages.jsonl", prints: []string{"Sent 2 messages."}},
		{page: cli, begins: "cubby bench", edits: []edit{{"--messages 1000000", "--messages 1000"}, {"--messages 10000 ", "--messages 100 "}}},
	}},

	{name: "backup", steps: []step{
		{page: operations, begins: "file=cubby-", before: "serve; cubby send chat m 'Kept since Monday'"},
		{
			page: "docs/backup.md", begins: "cubby backup",
			edits: []edit{{"cubby serve", "stop; cubby serve"}, serves("cubby serve --data ./restored")},
			after: "cubby tail chat m --no-follow", prints: []string{"Kept since Monday"},
		},
	}},

	{name: "http", steps: []step{
		{page: http, begins: "cubby serve --allow-origin", edits: []edit{serves("cubby serve --allow-origin http://localhost:3000")}},
		{page: http, begins: "T=http", edits: []edit{stays("curl -N $T/mailboxes/alice/events", `"body":"stop"`)}, prints: []string{`"status":"ok"`}},
		{page: http, begins: "R=http"},
		{page: http, begins: "G=$T", prints: []string{`"percent":5`}},
		{page: http, begins: "const events", file: "events.js", prints: []string{"Shown: A reply"}, after: `cubby send replies alice 'A reply'
			node --experimental-eventsource -e "const output = { append: (text) => console.log('Shown:', text) }; $(<events.js)" &`},
		{page: http, begins: `{"type":"about:blank"`, file: "problem.json",
			after: `command curl -s $T/mailboxes/alice/messages -d '{"body":"A"' | jq -e --slurpfile want problem.json '. == $want[0]'`},
	}},

	{name: "mqtt", steps: []step{
		{page: mqtt, begins: "mosquitto_pub -V 5 -q 1 -t '$cubby/commands/pump-7' -m open -D", before: "serve",
			after: `cubby tail commands pump-7 --no-follow --json; cubby mailbox delete commands pump-7`, prints: []string{"expires_at"}},
		{page: mqtt, begins: "mosquitto_pub -V 5 -q 1 -t '$cubby/commands/pump-7' -m open\n",
			edits: []edit{stays("'$share/devices/$cubby/commands/pump-7'", "open")}},
	}},

	{name: "keys", steps: []step{
		{page: cli, begins: "export CUBBY_KEY=root", before: "as_root; unset CUBBY_KEY CUBBY_SECRET; serve"},
		{page: http, begins: "secret=$(curl", prints: []string{`"token":`}},
		{page: mqtt, begins: "cubby topic create commands", edits: []edit{{`-P "$secret"`, `-P "$secret" &`}},
			after: "cubby send commands pump-7 'open the valve'", prints: []string{"open the valve"}},
		{page: security, begins: `{"topic"`, file: "grants.json", prints: []string{`"secret":`},
			after: `jq -s '{id: "granted", grants: .}' grants.json | curl -u "root:$CUBBY_SECRET" $CUBBY_SERVER/v1/keys -d @-`},
		{page: operations, begins: "(umask 077; cubby key create prometheus",
			after: `curl -u "prometheus:$(<cubby.secret)" $CUBBY_SERVER/metrics | grep ^cubby_ready`, prints: []string{"cubby_ready 1"}},
	}},

	{name: "security", needs: certificate, steps: []step{
		{page: security, begins: "(umask", edits: []edit{serves("cubby serve --http :8443 --grpc :8081 --mqtt :8883 --tls-cert cert.pem --tls-key key.pem")}},
		{page: security, begins: "export CUBBY_SERVER"},
		{page: security, begins: `curl -u "user42`, prints: []string{`"token":`}},
		{page: security, begins: "level=INFO msg=audit", file: "audit.log",
			after: `cubby topic delete chat --force; retry grep -q "$(sed 's/from=[^ ]*/from=127.0.0.1:[0-9]*/' audit.log)" "$LOG"`},
		{
			page: security, begins: "CUBBY_OLD_ROOT_SECRET", before: "stop; old=$CUBBY_ROOT_SECRET new=$(openssl rand -hex 24)",
			edits: []edit{serves("CUBBY_OLD_ROOT_SECRET=$old CUBBY_ROOT_SECRET=$new cubby serve")},
			after: "CUBBY_SERVER=http://$CUBBY_HTTP CUBBY_SECRET=$new cubby key list", prints: []string{"user42"},
		},
	}},

	{name: "cluster", needs: certificate | database, steps: []step{{
		page: "docs/cluster.md", begins: "export CUBBY_STORE", before: "openssl rand -hex 24 > root.secret",
		edits: []edit{
			{"'postgres://cubby:PASSWORD@db.example/cubby?sslmode=verify-full'", "$DATABASE"},
			serves("cubby serve --cluster 10.0.0.5:8082 --http 10.0.0.5:8443 --grpc 10.0.0.5:8081 --mqtt 10.0.0.5:8883"),
		},
		after: "CUBBY_KEY=root CUBBY_SECRET=$(<root.secret) cubby cluster --server https://$CUBBY_HTTP", prints: []string{"active"},
	}}},

	// These blocks are parts of testdata/snippets.go.tmpl.
	{name: "go", needs: certificate, steps: []step{
		{page: golang, begins: `c, err := client.New("127`, file: "hello"},
		{page: golang, begins: `c, err := client.New("cubby.`, file: "signIn"},
		{page: golang, begins: `c, err := client.New("cubby-1`, file: "nodes"},
		{page: golang, begins: "client.Subscription{", file: "lane"},
		{page: golang, begins: "func handle", file: "handle"},
		{page: golang, begins: "for m, err := range", file: "read"},
		{page: "docs/mqttack.md", begins: "config :=", file: "mqttack", before: inRepository, after: `
			fill snippets.go.tmpl > main.go
			go build -ldflags=-w -o "$PWD/snippets" "$PWD/main.go"
			serve; ./snippets; stop
			as_root; serve --tls-cert cert.pem --tls-key key.pem
			./snippets "$(cubby key create agents --grant send:chat --server https://$CUBBY_HTTP)"`,
			prints: []string{"ada says hello", "lane canary got large", `stopped by "stop"`, "read second", "saved sensors/attic 21", "signed in"}},
	}},

	{name: "java", needs: patient, steps: []step{{
		page: "docs/rocketmq.md", begins: "producer.send", file: "supersede", prints: []string{"(supersede): stop"},
		after: `serve; cubby send chat user-42 A
			fill Supersede.java.tmpl > Supersede.java
			java -Duser.home="$PWD" -cp "$REPO/examples/java/target/dependency/*" Supersede.java $CUBBY_GRPC
			cubby tail chat user-42 --no-follow`,
	}}},
}
