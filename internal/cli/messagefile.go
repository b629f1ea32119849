package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// An entry is a message of a file, checked and ready for a batch.
type entry struct {
	line    int    // where it starts
	mailbox string // "" on an unordered topic
	json    json.RawMessage
}

// parseMessages reads JSON objects, one after another or in arrays, however they
// are laid out. It judges each as the broker will for a topic of this type, which
// is "" if the first message is to create it. Its error names the line.
func parseMessages(data []byte, kind broker.TopicType) ([]entry, error) {
	text, err := plaintext.DecodeLines(data)
	if err != nil {
		return nil, err
	}
	f := messageFile{text: text, decoder: jsontext.NewDecoder(bytes.NewBuffer(text)), rehearsal: broker.Rehearsal{Type: kind}, line: 1}
	var entries []entry
	for {
		object, err := f.next()
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil {
			return nil, f.explain(err)
		}
		line := f.lineAt(int(f.decoder.InputOffset()) - len(object))
		e, err := f.entry(line, object)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		entries = append(entries, e)
	}
}

type messageFile struct {
	text    []byte
	decoder *jsontext.Decoder

	rehearsal broker.Rehearsal
	creatorAt int // the line that would create the topic, if it is missing

	line, counted int // the line of text[counted]
}

func (f *messageFile) entry(line int, object jsontext.Value) (entry, error) {
	if object.Kind() != '{' {
		return entry{}, fmt.Errorf(`found %s where a message should be, such as {"mailbox":"user-42","body":"Hello"}`, excerpt(string(object)))
	}
	message, err := httpapi.DecodeMessage(object)
	if err != nil {
		return entry{}, err
	}
	if err := f.check(line, message); err != nil {
		return entry{}, err
	}
	e := entry{line: line, mailbox: message.Mailbox, json: bytes.Clone(object)}
	if len(object) > broker.MaxRequestBytes/2 { // escapes or padding could overflow a request
		var large wire.BatchMessage
		if err := json.Unmarshal(object, &large); err != nil {
			return entry{}, err
		}
		large.Payload = payload(message.Body)
		e.json, err = json.Marshal(large)
	}
	return e, err
}

func (f *messageFile) check(line int, message broker.Outgoing) error {
	if f.rehearsal.Type == "" {
		f.creatorAt = line
	}
	if f.rehearsal.Type.IsOrdered() && message.Mailbox == "" && message.Type == "" {
		return errors.New(`"mailbox" is missing or empty`)
	}
	err := f.rehearsal.Check(line, message)
	if fault.CodeOf(err) == fault.WrongType && f.creatorAt != 0 && f.creatorAt != line {
		return fmt.Errorf("%w (the topic does not exist yet, and gets its type from line %d)", err, f.creatorAt)
	}
	return err
}

// next returns the next value, stepping in and out of top-level arrays.
func (f *messageFile) next() (jsontext.Value, error) {
	for {
		kind, depth := f.decoder.PeekKind(), f.decoder.StackDepth()
		if isBracket := (kind == '[' && depth == 0) || (kind == ']' && depth == 1); !isBracket {
			return f.decoder.ReadValue()
		}
		if _, err := f.decoder.ReadToken(); err != nil {
			return nil, err
		}
	}
}

// lineAt must be given offsets that never go back.
func (f *messageFile) lineAt(offset int) int {
	f.line += bytes.Count(f.text[f.counted:offset], []byte("\n"))
	f.counted = offset
	return f.line
}

// explain words a syntax error. An object that is not closed fails only on a
// later line, so the line where it starts comes first.
func (f *messageFile) explain(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	at := min(int(syntax.ByteOffset), len(f.text))
	start := len(f.text) - len(bytes.TrimLeft(f.text[f.decoder.InputOffset():], " \t\n,"))
	first, last := f.lineAt(min(start, at)), f.lineAt(at)

	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("line %d: the JSON is cut short by the end of the file", first)
	}
	cause := plaintext.JSONFault(f.text, syntax)
	_, column := plaintext.Place(f.text, at)
	if first == last {
		return fmt.Errorf("line %d, column %d: bad JSON: %s", last, column, cause)
	}
	return fmt.Errorf("line %d: bad JSON, found at line %d, column %d: %s", first, last, column, cause)
}
