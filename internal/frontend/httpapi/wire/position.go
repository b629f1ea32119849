package wire

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// A Position is a place in a mailbox, in a form that [ParsePosition] reads. In
// JSON, an offset may also be a number.
type Position string

// UnmarshalJSON takes a string or a number, and refuses one that is no position.
func (p *Position) UnmarshalJSON(data []byte) error {
	text := string(data)
	if text == "null" {
		return nil
	}
	if strings.HasPrefix(text, `"`) {
		if err := json.Unmarshal(data, &text); err != nil {
			return err
		}
	}
	*p = Position(text)
	_, err := ParsePosition(text)
	return err
}

// ParsePosition reads "oldest", "end", an offset, "last:N" or an RFC 3339 time.
func ParsePosition(text string) (mailbox.Position, error) {
	word := plaintext.Keyword(text)
	switch word {
	case "oldest":
		return mailbox.Position{Kind: mailbox.AtOldest}, nil
	case "end":
		return mailbox.Position{Kind: mailbox.AtEnd}, nil
	}
	digits, isLast := strings.CutPrefix(word, "last:")
	if n, err := strconv.ParseUint(plaintext.Trim(digits), 10, 64); err == nil {
		if isLast {
			return mailbox.Position{Kind: mailbox.AtLast, N: n}, nil
		}
		return mailbox.Position{Kind: mailbox.AtOffset, N: n}, nil
	}
	if at, err := time.Parse(time.RFC3339, plaintext.Trim(text)); err == nil {
		return mailbox.Position{Kind: mailbox.AtTime, Time: at}, nil
	}
	return mailbox.Position{}, fmt.Errorf(
		"%.40q is not a position; use oldest, end, an offset, last:N or a time such as 2026-01-02T15:04:05Z", text)
}
