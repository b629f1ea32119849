package shard

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/pebblestore"
)

const format1 = "../../e2e/stored/testdata/format1/"

// laterKinds has the format that brought each kind of record that format 1 lacks, such as
// "event 23": 2. docs/storage.md says what else a new format takes.
var laterKinds = map[string]int{}

// A census is a set of kinds of record.
type census map[string]bool

func (c census) add(format string, args ...any) { c[fmt.Sprintf(format, args...)] = true }

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// knownKinds finds the kinds that the code has: those of the journal by trying each number,
// and those of rows in the source.
func knownKinds(t *testing.T) census {
	known := census{"row bulk chunk": true, "row bulk hold": true, "catalog key": true, "catalog data key": true}
	for n := range 256 {
		for what, layout := range map[string]func(*codec.Coder){"entry": (&entry{kind: entryKind(n)}).code, "event": (&mailbox.Event{Kind: mailbox.EventKind(n)}).Code} {
			c := codec.NewWriter(nil)
			if layout(c); c.Err() == nil {
				known.add("%s %d", what, n)
			}
		}
	}
	for _, rule := range []struct{ files, pattern, kind string }{
		{"*.go", `topicKey\(0, '([^x])'`, "row shard %s"},
		{"*.go", `(?:topicKey|\.topic)\([a-zA-Z.]+, '([^g])'`, "row topic %s"},
		{"*.go", `g\.key\(\), '(.)'`, "row group %s"},
		{"*.go", `a\.prefix\.text\("(.)"\)`, "row agenda %s"},
		{"../exchange/*.go", `Row += '(.)'`, "row MQTT %s"},
	} {
		for _, match := range regexp.MustCompile(rule.pattern).FindAllStringSubmatch(source(t, rule.files), -1) {
			known.add(rule.kind, match[1])
		}
	}
	catalog := regexp.MustCompile(`(?s)lastIDRow byte = iota.*?\n\)`).FindString(source(t, "../broker/*.go"))
	for n := range regexp.MustCompile(`(?m)^\s*\w+Row\b`).FindAllString(catalog, -1) {
		known.add("catalog %d", n+1)
	}
	return known
}

func source(t *testing.T, pattern string) (text string) {
	names, err := filepath.Glob(pattern)
	noError(t, err)
	for _, name := range names {
		if !strings.HasSuffix(name, "_test.go") {
			data, err := os.ReadFile(name)
			noError(t, err)
			text += string(data)
		}
	}
	return text
}

func (c census) addRow(k []byte) {
	topic, n := binary.Uvarint(k[1:])
	switch rest := k[1+n:]; {
	case k[0] == store.Bulk && rest[0] == 0:
		c.add("row bulk hold")
	case k[0] == store.Bulk:
		c.add("row bulk chunk")
	case topic == 0 && rest[0] == 'x':
		c.add("row MQTT %c", rest[1])
	case topic == 0:
		c.add("row shard %c", rest[0])
	case rest[0] == 'g':
		_, n = binary.Uvarint(rest[1:])
		if c.add("row group %c", rest[1+n]); rest[1+n] == 'q' {
			c.add("row agenda %c", rest[3+n])
		}
	default:
		c.add("row topic %c", rest[0])
	}
}

func (c census) addCatalogRow(k []byte) {
	const keyRow = 4
	switch c.add("catalog %d", k[0]); {
	case k[0] == keyRow && bytes.HasSuffix(k, []byte("-app")):
		c.add("catalog key")
	case k[0] == keyRow:
		c.add("catalog data key")
	}
}

func (c census) addRecord(record []byte) error {
	coder := codec.NewReader(record)
	for len(coder.Buffer()) > 0 {
		var n entry
		n.code(coder)
		c.add("entry %d", n.kind)
		for _, event := range n.events {
			c.add("event %d", event.Kind)
		}
	}
	return coder.Err()
}

func (c census) countFolder(t *testing.T) {
	dir := t.TempDir()
	noError(t, os.CopyFS(dir, os.DirFS(format1+"data")))
	st, err := pebblestore.Open(dir, pebblestore.Options{})
	noError(t, err)
	defer st.Close()
	for id := range st.Info().Shards {
		noError(t, st.ScanShard(t.Context(), id, func(k, _ []byte) error {
			c.addRow(k)
			return nil
		}))
		journal, err := st.OpenShard(t.Context(), id)
		noError(t, err)
		_, err = journal.Replay(c.addRecord)
		noError(t, errors.Join(err, journal.Close()))
	}
	rows, _, err := st.LoadCatalog(t.Context())
	noError(t, err)
	for _, row := range rows {
		c.addCatalogRow(row.Key)
	}
}

func (c census) countDump(t *testing.T) {
	inserts := regexp.MustCompile(`INSERT INTO cubby\.(rows|catalog|journal) VALUES \((?:(\d+, \d+), )?(?:(\d+), )?'\\x(\w*)'`)
	records := map[string]map[string][]byte{} // by shard and position, and then piece
	for _, match := range inserts.FindAllStringSubmatch(source(t, format1+"postgres.sql"), -1) {
		data, err := hex.DecodeString(match[4])
		switch noError(t, err); match[1] {
		case "rows":
			c.addRow(data)
		case "catalog":
			c.addCatalogRow(data)
		default:
			if records[match[2]] == nil {
				records[match[2]] = map[string][]byte{}
			}
			records[match[2]][match[3]] = data
		}
	}
	for _, pieces := range records {
		var record []byte
		for n := range len(pieces) {
			record = append(record, pieces[fmt.Sprint(n)]...)
		}
		noError(t, c.addRecord(record))
	}
}

// countBackup does without package backup, which imports this one.
func (c census) countBackup(t *testing.T) {
	const start, frameHead, checksum, catalogTable = 16, 5, 4, 2
	for file := []byte(source(t, format1+"backup.cubby"))[start:]; len(file) > 0; {
		kind, payload := file[0], file[frameHead:][:binary.BigEndian.Uint32(file[1:])]
		if file = file[frameHead+len(payload)+checksum:]; kind != 'R' {
			continue
		}
		for rows := codec.NewReader(payload[1:]); len(rows.Buffer()) > 0; {
			var row store.Row
			codec.Bytes(rows, &row.Key)
			if codec.Bytes(rows, &row.Value); payload[0] == catalogTable {
				c.addCatalogRow(row.Key)
			} else {
				c.addRow(row.Key)
			}
		}
	}
}

func TestEveryKindOfRecordIsInTheDataOfFormat1OrDeclaredLater(t *testing.T) {
	known := knownKinds(t)
	for name, count := range map[string]func(census, *testing.T){"folder": census.countFolder, "dump": census.countDump, "backup": census.countBackup} {
		found := census{}
		count(found, t)
		for _, kind := range slices.Sorted(maps.Keys(known)) {
			onlyInJournals := strings.HasPrefix(kind, "entry") || strings.HasPrefix(kind, "event")
			if !found[kind] && laterKinds[kind] < 2 && (name != "backup" || !onlyInJournals) {
				t.Errorf("the %s has no %q: a new kind of record needs a new format, and a line in laterKinds", name, kind)
			}
		}
		for kind := range found {
			if !known[kind] {
				t.Errorf("the %s has %q, which the code has lost, or declares in a way that knownKinds misses", name, kind)
			}
		}
	}
}
