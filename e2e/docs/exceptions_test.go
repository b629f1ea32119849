package docs

// runElsewhere has, as each reason, the file and the test that read the block and run it.
var runElsewhere = []exception{
	{"README.md", "T=http", "e2e/clients/readme_test.go TestStoryInTheREADMERuns"},
	{"docs/agents.md", ">>> ", "e2e/clients/agents_test.go TestThePatternsForAgentsRun"},
	{"docs/lanes.md", "$ ", "internal/cli/walkthrough_test.go TestTheLanesPageRuns"},
	{"docs/operations.md", "GOPRIVATE=", "e2e/release/install_test.go TestGoInstallFromAGitURL"},
	{"docs/operations.md", "sha256sum", "e2e/release/install_test.go TestTheArchive"},
	{"docs/operations.md", "sudo -u cubby", "e2e/release/deb_test.go TestTheLifeOfThePackage"},
	{"docs/operations.md", "rule_files", "e2e/release/alerts_test.go TestPrometheusTakesTheRules"},
}

const (
	diagram   = "it is a diagram"
	benchmark = "a benchmark takes many minutes, and the machine to itself"
	tests     = "it runs tests, which CI runs directly"
	engine    = "it needs a container engine; containers_test.go checks the files' settings"
)

var notRun = []exception{
	{"CONTRIBUTING.md", "go test", tests},
	{"bench/README.md", "make bench", benchmark},
	{"docs/architecture.md", "RocketMQ gRPC ─", diagram},
	{"docs/architecture.md", "consumer ─", diagram},
	{"docs/http.md", "event: gap", "it shows a format, with parts left out"},
	{"docs/operations.md", "sudo apt install", "it would change this machine; e2e/release installs the package under a temporary root"},
	{"docs/operations.md", "docker build", engine},
	{"docs/operations.md", "(umask 077; printf", engine},
	{"docs/performance.md", "make bench", benchmark},
	{"docs/storage.md", "go test", tests},
}
