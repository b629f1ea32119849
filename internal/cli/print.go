package cli

import (
	"fmt"
	"io"
	"reflect"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

// A printer writes results to standard output and remarks to standard error.
// Every line passes through [safe] or [safeJSON] here, so no command can let a
// user's text drive the terminal.
type printer struct {
	out, err io.Writer
	json     bool
}

// attach gives p the outputs of cmd, and cmd the flag --json.
func (p *printer) attach(cmd *cobra.Command) {
	p.out, p.err = cmd.OutOrStdout(), cmd.ErrOrStderr()
	cmd.Flags().BoolVar(&p.json, "json", false, "print JSON, one object a line")
	bindVariable(cmd.Flags().Lookup("json"))
}

func (p *printer) line(format string, args ...any) error {
	_, err := fmt.Fprintln(p.out, safe(fmt.Sprintf(format, args...)))
	return err
}

func (p *printer) note(format string, args ...any) {
	fmt.Fprintln(p.err, safe(fmt.Sprintf(format, args...)))
}

func (p *printer) printJSON(value any) error {
	var text strings.Builder
	if err := newEncoder(&text).Encode(value); err != nil {
		return err
	}
	_, err := fmt.Fprintln(p.out, safeJSON(strings.TrimSuffix(text.String(), "\n")))
	return err
}

// result prints value as JSON, or else the sentence.
func (p *printer) result(value any, format string, args ...any) error {
	if p.json {
		return p.printJSON(value)
	}
	return p.line(format, args...)
}

// done reports a change for which the broker has no reply, and so no JSON.
func (p *printer) done(format string, args ...any) error {
	if p.json {
		return nil
	}
	return p.line(format, args...)
}

// message prints whole as JSON, or else what d has. Remarks stand before the
// colon, where a body cannot imitate them.
func (p *printer) message(whole any, d wire.Delivery) error {
	if p.json {
		return p.printJSON(whole)
	}
	remarks := ""
	if d.Control != "" {
		remarks += " (" + d.Control + ")"
	}
	if d.Priority > 0 {
		remarks += fmt.Sprintf(" (priority %d)", d.Priority)
	}
	if o := d.Origin; o != nil {
		remarks += fmt.Sprintf(" (was %s %s #%d, %q)", o.Topic, o.Mailbox, o.Offset, excerpt(o.Reason))
	}
	if d.Attempt > 1 {
		remarks += fmt.Sprintf(" (attempt %d)", d.Attempt)
	}
	return p.line("%s #%d%s: %s", d.Mailbox, d.Offset, remarks, d.Bytes())
}

// details prints a line for each field of a reply, under the API's name for it.
func (p *printer) details(reply any) error {
	rows := p.table()
	value := reflect.ValueOf(reply)
	for _, field := range reflect.VisibleFields(value.Type()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		// Figures that the caller may not see are behind a nil pointer.
		if content, hidden := value.FieldByIndexErr(field.Index); name != "" && hidden == nil {
			if err := rows.add(name, content.Interface()); err != nil {
				return err
			}
		}
	}
	return rows.flush()
}

// tableBlock is how many rows are aligned together, which bounds the memory
// that a long list takes.
const tableBlock = 5000

type table struct {
	writer  *tabwriter.Writer
	heading []any
	count   int
}

// table starts a table, whose heading appears with its first row.
func (p *printer) table(heading ...any) *table {
	return &table{writer: tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0), heading: heading}
}

func (t *table) add(row ...any) error {
	if t.count == 0 && t.heading != nil {
		if err := t.write(t.heading); err != nil {
			return err
		}
	}
	if t.count++; t.count%tableBlock == 0 {
		if err := t.flush(); err != nil {
			return err
		}
	}
	return t.write(row)
}

func (t *table) write(row []any) error {
	cells := make([]string, len(row))
	for i, value := range row {
		if cells[i] = safe(cell(value)); cells[i] == "" {
			cells[i] = "-"
		}
	}
	_, err := fmt.Fprintln(t.writer, strings.Join(cells, "\t"))
	return err
}

func (t *table) flush() error { return t.writer.Flush() }

// cell spells a value for people, and an absent one as "".
func cell(value any) string {
	switch value := value.(type) {
	case time.Time:
		if value.IsZero() {
			return ""
		}
		return value.Local().Format(time.RFC3339)
	case wire.NamedRule:
		return value.Name
	}
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return ""
		}
		return cell(v.Elem().Interface())
	case reflect.Slice:
		parts := make([]string, v.Len())
		for i := range parts {
			parts[i] = cell(v.Index(i).Interface())
		}
		return strings.Join(parts, ",")
	default:
		return fmt.Sprint(value)
	}
}

// excerpt shortens text to fit a column.
func excerpt(text string) string {
	if short := fmt.Sprintf("%.40s", text); len(short) < len(text) {
		return short + "…"
	}
	return text
}

func plural[N int | uint64](count N, noun string) string {
	switch {
	case count == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "x"):
		return fmt.Sprintf("%d %ses", count, noun)
	default:
		return fmt.Sprintf("%d %ss", count, noun)
	}
}
