package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

var header = Header{Instance: "0123abcd", Shards: 3, TakenAt: time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)}

type row struct {
	table      int
	key, value string
}

var few = []row{{0, "a", "1"}, {0, "\xffb", "2"}, {2, "a", "3"}, {3, "\x01", "\x07"}}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encode(t *testing.T, h Header, rows []row) []byte {
	t.Helper()
	var file bytes.Buffer
	w := newWriter(&file, h)
	for _, row := range rows {
		ok(t, w.add(row.table, []byte(row.key), []byte(row.value)))
	}
	ok(t, w.end())
	return file.Bytes()
}

// decode returns the rows that were handed out, and nil only at a good end.
func decode(in io.Reader) (rows []row, err error) {
	r, err := NewReader(in)
	for err == nil {
		var batch Batch
		if batch, err = r.Next(); errors.Is(err, io.EOF) {
			return rows, nil
		}
		for _, got := range batch.Rows {
			rows = append(rows, row{batch.Table, string(got.Key), string(got.Value)})
		}
	}
	return rows, err
}

func bulky(table, count int) (rows []row) {
	for i := range count {
		rows = append(rows, row{table, fmt.Sprintf("k%04d", i), strings.Repeat("x", frameBytes)})
	}
	return rows
}

func TestRowsComeBackAsTheyWereWritten(t *testing.T) {
	for _, want := range [][]row{nil, few, append(bulky(1, 3), row{1, "large", strings.Repeat("y", 5<<20)})} {
		got, err := decode(iotest.HalfReader(bytes.NewReader(encode(t, header, want))))
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %d rows and %v, want %d", len(got), err, len(want))
		}
	}
	if r, err := NewReader(bytes.NewReader(encode(t, header, nil))); err != nil || r.Header != header {
		t.Errorf("got %+v and %v, want %+v", r, err, header)
	}
}

func TestEveryCutIsNoticed(t *testing.T) {
	file := encode(t, header, few)
	for size := 1; size < len(file); size++ {
		if _, err := decode(bytes.NewReader(file[:size])); !errors.Is(err, ErrCut) {
			t.Errorf("cut at %d of %d: %v", size, len(file), err)
		}
	}
}

func TestEveryFlippedBitIsNoticedBeforeItsRowIsUsed(t *testing.T) {
	file := encode(t, header, few)
	for bit := range 8 * len(file) {
		flipped := bytes.Clone(file)
		flipped[bit/8] ^= 1 << (bit % 8)
		if got, err := decode(bytes.NewReader(flipped)); err == nil || !slices.Equal(got, few[:len(got)]) {
			t.Errorf("bit %d: got %v and %v", bit, got, err)
		} else if !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrCut) && !errors.Is(err, ErrNotBackup) {
			t.Errorf("bit %d is not called damage: %v", bit, err)
		}
	}
}

func TestWhatIsNotOneWholeBackupIsRefused(t *testing.T) {
	file, start := encode(t, header, bulky(0, 3)), len(encode(t, header, nil))-frameHead-4
	size := (len(file) - start - frameHead - 4) / 3
	head, a, b, rest := file[:start], file[start:][:size], file[start+size:][:size], file[start+2*size:]
	for name, c := range map[string]struct {
		file []byte
		want error
	}{
		"the frames as they were": {slices.Concat(head, a, b, rest), nil},
		"a frame lost":            {slices.Concat(head, a, rest), ErrDamaged},
		"a frame twice":           {slices.Concat(head, a, a, b, rest), ErrDamaged},
		"frames swapped":          {slices.Concat(head, b, a, rest), ErrDamaged},
		"two backups":             {slices.Concat(file, file), ErrDamaged},
		"tables out of order":     {encode(t, header, []row{{1, "a", "1"}, {0, "a", "1"}}), ErrDamaged},
		"a table too many":        {encode(t, header, []row{{4, "a", "1"}}), ErrDamaged},
		"an empty key":            {encode(t, header, []row{{3, "", "1"}}), ErrDamaged},
		"no shards":               {encode(t, Header{Instance: "x"}, nil), ErrDamaged},
		"nothing":                 {nil, ErrNotBackup},
		"a refusal":               {[]byte(`{"code":"overloaded"}`), ErrNotBackup},
	} {
		if _, err := decode(bytes.NewReader(c.file)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestANewerFormatIsNamed(t *testing.T) {
	if _, err := NewReader(strings.NewReader(magic + "\x00\x02 and so on")); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}
