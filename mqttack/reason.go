package mqttack

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/eclipse/paho.golang/packets"
)

// A Code is an MQTT reason code. In an ack, any but Success refuses the message for good: it
// never means "try again". Cubby makes such a message of a mailbox a dead letter.
type Code byte

// The codes that MQTT lets a subscriber send.
const (
	Success              Code = 0x00
	UnspecifiedError     Code = 0x80
	ImplementationError  Code = 0x83
	NotAuthorized        Code = 0x87
	TopicNameInvalid     Code = 0x90
	PacketIDInUse        Code = 0x91
	QuotaExceeded        Code = 0x97
	PayloadFormatInvalid Code = 0x99
)

// A Reason is all that an application can put in an ack. Its strings are UTF-8 with no
// control characters, not even a newline, since a broker may disconnect for one.
type Reason struct {
	Code Code
	// Text is MQTT's reason string.
	Text       string
	Properties Properties
}

// A Property is one of MQTT's user properties.
type Property struct{ Key, Value string }

// Properties keep their order, and may repeat a key.
type Properties []Property

// Get returns the first value of key, or "".
func (ps Properties) Get(key string) string {
	for _, p := range ps {
		if p.Key == key {
			return p.Value
		}
	}
	return ""
}

func (r Reason) check() error {
	switch r.Code {
	case Success, UnspecifiedError, ImplementationError, NotAuthorized, TopicNameInvalid, PacketIDInUse, QuotaExceeded, PayloadFormatInvalid:
	default:
		return fmt.Errorf("a subscriber may not send the reason code 0x%02X", byte(r.Code))
	}
	err := checkText("the reason's text", r.Text)
	for _, p := range r.Properties {
		err = cmp.Or(err, checkText("a property's key", p.Key), checkText("a property's value", p.Value))
	}
	return err
}

// checkText applies MQTT's section 1.5.4, which paho does not.
func checkText(what, s string) error {
	unfit := func(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r) }
	switch {
	case len(s) > math.MaxUint16:
		return fmt.Errorf("%s has %d bytes, and MQTT allows 65535", what, len(s))
	case !utf8.ValidString(s) || strings.ContainsFunc(s, unfit):
		return fmt.Errorf("%s must be UTF-8 with no control characters, not %.80q", what, s)
	}
	return nil
}

// encode returns the PUBACK or PUBREC, which may have limit bytes unless that is 0.
func (r Reason) encode(qos byte, id uint16, limit uint32) ([]byte, error) {
	properties := &packets.Properties{ReasonString: r.Text}
	for _, p := range r.Properties {
		properties.User = append(properties.User, packets.User(p))
	}
	var ack packets.Packet = &packets.Puback{PacketID: id, ReasonCode: byte(r.Code), Properties: properties}
	if qos == 2 {
		ack = &packets.Pubrec{PacketID: id, ReasonCode: byte(r.Code), Properties: properties}
	}
	var b bytes.Buffer
	if _, err := ack.WriteTo(&b); err != nil {
		return nil, err
	}
	if limit > 0 && int64(b.Len()) > int64(limit) {
		return nil, fmt.Errorf("the ack has %d bytes, and the broker takes %d", b.Len(), limit)
	}
	return b.Bytes(), nil
}
