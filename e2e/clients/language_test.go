//go:build clients

package clients

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A language is one official client, and what it can do.
type language struct {
	name            string
	driver, example program
	tls             bool // is its default transport
	simple          bool // has a LiteSimpleConsumer
	offsets         bool // has offset options
	suspend         bool // can hand a message back at no cost
	heedsEviction   bool // drops a mailbox from its set when told to
	hidesCause      bool // only logs why it was refused a route
}

// A program is a command line, and a file whose absence means "not installed".
type program struct {
	needs   string
	command []string
}

var (
	pythonBin = inRepository(".cache/clients/python/bin/python")
	nodeDir   = inRepository("examples/nodejs/node_modules")
	mqttJSDir = inRepository(".cache/clients/mqttjs/node_modules")

	java = language{
		name:    "java",
		driver:  javaProgram(".cache/clients/java", "Driver"),
		example: javaProgram("examples/java/target/classes", "Worker"),
		tls:     true, simple: true, offsets: true, suspend: true, heedsEviction: true,
	}
	python = language{
		name:    "python",
		driver:  program{pythonBin, []string{pythonBin, inRepository("e2e/clients/drivers/driver.py")}},
		example: program{pythonBin, []string{pythonBin, inRepository("examples/python/worker.py")}},
		simple:  true, hidesCause: true,
	}
	node = language{
		name:    "node",
		driver:  program{nodeDir, []string{"node", inRepository("e2e/clients/drivers/driver.cjs")}},
		example: program{inRepository("examples/nodejs/dist"), []string{"node", inRepository("examples/nodejs/dist/worker.js")}},
		offsets: true, suspend: true, hidesCause: true,
	}
	languages = []language{java, python, node}
)

func javaProgram(classes, main string) program {
	path := inRepository(classes) + string(os.PathListSeparator) + inRepository("examples/java/target/dependency/*")
	return program{
		needs: inRepository(classes, main+".class"),
		// These two options only make a short run cheaper.
		command: []string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", path, main},
	}
}

func inRepository(path ...string) string {
	absolute, err := filepath.Abs(filepath.Join(append([]string{"..", ".."}, path...)...))
	if err != nil {
		panic(err)
	}
	return absolute
}

// environment has a client write its logs under home, and use no proxy, nor the developer's key.
func environment(home string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return strings.HasSuffix(strings.ToLower(name), "_proxy") || strings.HasPrefix(name, "CUBBY_")
	})
	return append(inherited,
		"HOME="+home,
		"XDG_CONFIG_HOME="+home, // where Mosquitto's clients look for more options
		"JAVA_TOOL_OPTIONS=-Duser.home="+home,
		"NODE_PATH="+nodeDir+string(os.PathListSeparator)+mqttJSDir,
		"PYTHONPATH="+inRepository("e2e/clients/drivers"), // for sitecustomize.py
		"PYTHONDONTWRITEBYTECODE=1",
	)
}

// inEach runs a scenario with each language that has what it needs.
func inEach(t *testing.T, able func(language) bool, scenario func(*testing.T, language)) {
	t.Parallel()
	for _, lang := range languages {
		if able(lang) {
			t.Run(lang.name, func(t *testing.T) {
				t.Parallel()
				scenario(t, lang)
			})
		}
	}
}

func everyone(language) bool { return true }
