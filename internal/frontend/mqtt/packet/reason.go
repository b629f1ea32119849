package packet

import "fmt"

// Reason is an MQTT 5 reason code. From 0x80 up it reports a failure.
type Reason byte

// The reason codes of MQTT 5, section 2.4.
const (
	Success                             Reason = 0x00
	NormalDisconnection                 Reason = 0x00
	GrantedQoS0                         Reason = 0x00
	GrantedQoS1                         Reason = 0x01
	GrantedQoS2                         Reason = 0x02
	DisconnectWithWill                  Reason = 0x04
	NoMatchingSubscribers               Reason = 0x10
	NoSubscriptionExisted               Reason = 0x11
	ContinueAuthentication              Reason = 0x18
	ReAuthenticate                      Reason = 0x19
	UnspecifiedError                    Reason = 0x80
	MalformedPacket                     Reason = 0x81
	ProtocolError                       Reason = 0x82
	ImplementationSpecificError         Reason = 0x83
	UnsupportedProtocolVersion          Reason = 0x84
	ClientIdentifierNotValid            Reason = 0x85
	BadUserNameOrPassword               Reason = 0x86
	NotAuthorized                       Reason = 0x87
	ServerUnavailable                   Reason = 0x88
	ServerBusy                          Reason = 0x89
	Banned                              Reason = 0x8A
	ServerShuttingDown                  Reason = 0x8B
	BadAuthenticationMethod             Reason = 0x8C
	KeepAliveTimeout                    Reason = 0x8D
	SessionTakenOver                    Reason = 0x8E
	TopicFilterInvalid                  Reason = 0x8F
	TopicNameInvalid                    Reason = 0x90
	PacketIdentifierInUse               Reason = 0x91
	PacketIdentifierNotFound            Reason = 0x92
	ReceiveMaximumExceeded              Reason = 0x93
	TopicAliasInvalid                   Reason = 0x94
	PacketTooLarge                      Reason = 0x95
	MessageRateTooHigh                  Reason = 0x96
	QuotaExceeded                       Reason = 0x97
	AdministrativeAction                Reason = 0x98
	PayloadFormatInvalid                Reason = 0x99
	RetainNotSupported                  Reason = 0x9A
	QoSNotSupported                     Reason = 0x9B
	UseAnotherServer                    Reason = 0x9C
	ServerMoved                         Reason = 0x9D
	SharedSubscriptionsNotSupported     Reason = 0x9E
	ConnectionRateExceeded              Reason = 0x9F
	MaximumConnectTime                  Reason = 0xA0
	SubscriptionIdentifiersNotSupported Reason = 0xA1
	WildcardSubscriptionsNotSupported   Reason = 0xA2
)

// reasons names each code and the packets that may carry it.
var reasons = [256]struct {
	name string
	in   kinds
}{
	Success:                             {"success", in(connack, Puback, Pubrec, Pubrel, Pubcomp, suback, unsuback, disconnect, auth)},
	GrantedQoS1:                         {"granted QoS 1", in(suback)},
	GrantedQoS2:                         {"granted QoS 2", in(suback)},
	DisconnectWithWill:                  {"disconnect with will", in(disconnect)},
	NoMatchingSubscribers:               {"no matching subscribers", in(Puback, Pubrec)},
	NoSubscriptionExisted:               {"no subscription existed", in(unsuback)},
	ContinueAuthentication:              {"continue authentication", in(auth)},
	ReAuthenticate:                      {"re-authenticate", in(auth)},
	UnspecifiedError:                    {"unspecified error", in(connack, Puback, Pubrec, suback, unsuback, disconnect)},
	MalformedPacket:                     {"malformed packet", in(connack, disconnect)},
	ProtocolError:                       {"protocol error", in(connack, disconnect)},
	ImplementationSpecificError:         {"implementation specific error", in(connack, Puback, Pubrec, suback, unsuback, disconnect)},
	UnsupportedProtocolVersion:          {"unsupported protocol version", in(connack)},
	ClientIdentifierNotValid:            {"client identifier not valid", in(connack)},
	BadUserNameOrPassword:               {"bad user name or password", in(connack)},
	NotAuthorized:                       {"not authorized", in(connack, Puback, Pubrec, suback, unsuback, disconnect)},
	ServerUnavailable:                   {"server unavailable", in(connack)},
	ServerBusy:                          {"server busy", in(connack, disconnect)},
	Banned:                              {"banned", in(connack)},
	ServerShuttingDown:                  {"server shutting down", in(disconnect)},
	BadAuthenticationMethod:             {"bad authentication method", in(connack, disconnect)},
	KeepAliveTimeout:                    {"keep alive timeout", in(disconnect)},
	SessionTakenOver:                    {"session taken over", in(disconnect)},
	TopicFilterInvalid:                  {"topic filter invalid", in(suback, unsuback, disconnect)},
	TopicNameInvalid:                    {"topic name invalid", in(connack, Puback, Pubrec, disconnect)},
	PacketIdentifierInUse:               {"packet identifier in use", in(Puback, Pubrec, suback, unsuback)},
	PacketIdentifierNotFound:            {"packet identifier not found", in(Pubrel, Pubcomp)},
	ReceiveMaximumExceeded:              {"receive maximum exceeded", in(disconnect)},
	TopicAliasInvalid:                   {"topic alias invalid", in(disconnect)},
	PacketTooLarge:                      {"packet too large", in(connack, disconnect)},
	MessageRateTooHigh:                  {"message rate too high", in(disconnect)},
	QuotaExceeded:                       {"quota exceeded", in(connack, Puback, Pubrec, suback, disconnect)},
	AdministrativeAction:                {"administrative action", in(disconnect)},
	PayloadFormatInvalid:                {"payload format invalid", in(connack, Puback, Pubrec, disconnect)},
	RetainNotSupported:                  {"retain not supported", in(connack, disconnect)},
	QoSNotSupported:                     {"QoS not supported", in(connack, disconnect)},
	UseAnotherServer:                    {"use another server", in(connack, disconnect)},
	ServerMoved:                         {"server moved", in(connack, disconnect)},
	SharedSubscriptionsNotSupported:     {"shared subscriptions not supported", in(suback, disconnect)},
	ConnectionRateExceeded:              {"connection rate exceeded", in(connack, disconnect)},
	MaximumConnectTime:                  {"maximum connect time", in(disconnect)},
	SubscriptionIdentifiersNotSupported: {"subscription identifiers not supported", in(suback, disconnect)},
	WildcardSubscriptionsNotSupported:   {"wildcard subscriptions not supported", in(suback, disconnect)},
}

func (r Reason) String() string {
	if name := reasons[r].name; name != "" {
		return fmt.Sprintf("%s (0x%02X)", name, byte(r))
	}
	return fmt.Sprintf("0x%02X", byte(r))
}

// returnCodes lists the CONNACK return codes of 3.1.1, in order.
var returnCodes = [...]Reason{
	Success, UnsupportedProtocolVersion, ClientIdentifierNotValid, ServerUnavailable, BadUserNameOrPassword, NotAuthorized,
}

// returnCode is the CONNACK return code of 3.1.1 that comes nearest to r.
func (r Reason) returnCode() byte {
	switch r {
	case Success:
		return 0
	case UnsupportedProtocolVersion:
		return 1
	case ClientIdentifierNotValid:
		return 2
	case BadUserNameOrPassword, BadAuthenticationMethod:
		return 4
	case NotAuthorized, Banned:
		return 5
	default:
		return 3
	}
}
