package mqtt

import (
	"strings"
	"unicode"

	"github.com/cubbymq/cubby/internal/frontend/mqtt/packet"
)

// isDisallowed reports whether a client may hang up on a string that has r (MQTT 5, 1.5.4).
// Mosquitto's do, and would be sent the same message after every reconnect.
func isDisallowed(r rune) bool {
	return unicode.IsControl(r) || r >= 0xFDD0 && unicode.Is(unicode.Noncharacter_Code_Point, r)
}

// harmless is for the text of a mailbox's message, which other protocols may have sent.
func harmless(text string) string {
	return strings.Map(func(r rune) rune {
		if isDisallowed(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// checkForwarded is for an ordinary message, which subscribers must get unaltered.
func checkForwarded(p *packet.Publish) error {
	has := func(text string) bool { return strings.ContainsFunc(text, isDisallowed) }
	found := has(p.Topic) || has(p.Properties.ContentType) || has(p.Properties.ResponseTopic)
	for _, user := range p.Properties.User {
		found = found || has(user.Key) || has(user.Value)
	}
	switch {
	case found:
		return refuse(packet.MalformedPacket, "a topic name or property may have no control character, such as a newline, and no noncharacter")
	case strings.ContainsAny(p.Properties.ResponseTopic, "+#"):
		return refuse(packet.ProtocolError, "a response topic may not have + or #")
	}
	return nil
}
