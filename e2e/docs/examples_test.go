package docs

const (
	asyncio    = "examples/asyncio-worker/README.md"
	device     = "examples/device/README.md"
	supervisor = "examples/supervisor/README.md"
	workers    = "examples/README.md"
)

// inCopyOf has a session go on in a copy of what git has of an example.
func inCopyOf(example string) string {
	return `git -C "$REPO/examples/` + example + `" ls-files | tar -C "$REPO/examples/` + example + `" -cT - | tar -x; serve`
}

// stopsAWorker plays examples/README.md to the worker that is running.
var stopsAWorker = []step{
	{page: workers, begins: "cubby send", edits: []edit{{"cubby send chat user-42 B", "await 'started 0'; cubby send chat user-42 B"}}},
	{page: workers, begins: "user-42: started"},
}

var exampleSessions = []session{
	{name: "device", steps: []step{
		{page: device, begins: "cubby send", before: inRepository + "serve", edits: []edit{{"./examples/device", "./examples/device -mqtt $CUBBY_MQTT &"}}},
		{page: device, begins: "watering"},
		{page: device, begins: "cubby supersede"},
		{page: device, begins: "stopped", after: "cubby dead list garden devices", prints: []string{"dance"}},
	}},

	{name: "supervisor", steps: []step{
		// The first run builds the program for the other two.
		{page: supervisor, begins: "go run", before: inRepository + "serve; go run ./examples/supervisor -h", edits: []edit{
			{"./examples/supervisor supervisor", "./examples/supervisor -broker $CUBBY_GRPC supervisor &"},
			{"./examples/supervisor agent", "./examples/supervisor -broker $CUBBY_GRPC agent &"},
		}},
		{page: supervisor, begins: "cubby topic", edits: []edit{stays("cubby tail journal job", `["slept 3s","slept 1s","slept 2s"]`)}},
		{page: supervisor, begins: "cubby send", edits: []edit{{"cubby supersede", "await 'job~1.2: finished'; cubby supersede"}}},
		{page: supervisor, begins: "job~1.2"},
	}},

	{name: "batch subscriber", needs: database, steps: []step{{
		page: "examples/batch-subscriber/README.md", begins: "DATABASE_URL", before: inRepository + "serve",
		edits: []edit{
			{"postgres://localhost/sensors", "$DATABASE"},
			{"batch-subscriber &", "batch-subscriber -broker $CUBBY_MQTT & await subscribed"},
			{"psql sensors -c 'TABLE readings'", `stored() { psql "$DATABASE" -c 'TABLE readings' && printed 21.5; }; retry stored`},
		},
	}}},

	{name: "chat", steps: []step{{
		page: "examples/chat/README.md", begins: "go run", before: inRepository + "export TMPDIR=$PWD",
		edits: []edit{{"./examples/chat", "./examples/chat -port $PAGE_PORT & await 'Open http'"}},
		after: "curl http://127.0.0.1:8090/", prints: []string{"Steer"},
	}}},

	// The rest install their clients from a registry, as a reader does.
	{name: "asyncio", needs: patient, steps: []step{
		{page: asyncio, begins: "python3", before: inCopyOf("asyncio-worker"), edits: []edit{stays("--lease 30", "ready")}},
		{page: asyncio, begins: "cubby topic", prints: []string{"user-42: cancelled 0"}, edits: []edit{
			stays("cubby tail replies user-42", "[shorter]"),
			{"cubby steer", "await 'started 0'; cubby steer"},
			{"cubby supersede", `hinted() { cubby tail replies user-42 --no-follow | grep -F '[shorter]' > hint; }; retry hinted; cubby supersede`},
		}},
	}},
	{name: "python", needs: patient, steps: append([]step{
		{page: "examples/python/README.md", begins: "python3", before: inCopyOf("python"), edits: []edit{stays("127.0.0.1:8081", "ready")}},
	}, stopsAWorker...)},
	{name: "node", needs: patient, steps: append([]step{
		{page: "examples/nodejs/README.md", begins: "npm ci", before: inCopyOf("nodejs"), edits: []edit{stays("127.0.0.1:8081", "ready")}},
	}, stopsAWorker...)},
	{name: "java worker", needs: patient, steps: append([]step{
		{page: "examples/java/README.md", begins: "mvn", before: inCopyOf("java"), edits: []edit{stays("127.0.0.1:8081", "ready")}},
	}, stopsAWorker...)},
}
