package packet

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"

	paho "github.com/eclipse/paho.golang/packets"
)

// A pahoPair is one MQTT 5 packet, as this package and as paho.golang hold it.
type pahoPair struct {
	ours   Packet
	theirs paho.Packet
}

// pahoPairs covers every type of packet and every property.
func pahoPairs() []pahoPair {
	no, yes := new(byte(0)), new(byte(1))
	user, pahoUser := []User{{"k", "ü"}, {"k", ""}}, []paho.User{{Key: "k", Value: "ü"}, {Key: "k"}}
	why, pahoWhy := Properties{ReasonString: "why", User: user}, &paho.Properties{ReasonString: "why", User: pahoUser}
	return []pahoPair{
		{
			&Connect{
				Version: V5, CleanStart: true, KeepAlive: 300, ClientID: "c", UserName: new("u"), Password: []byte{0, 1},
				Properties: Properties{
					SessionExpiry: new(uint32(70_000)), ReceiveMaximum: 2, TopicAliasMaximum: 3, MaximumPacketSize: 4,
					AuthenticationMethod: "m", AuthenticationData: []byte{5},
					NoProblemInformation: true, RequestResponseInformation: true, User: user,
				},
				Will: &Publish{Topic: "w", QoS: 1, Retain: true, Payload: []byte("gone"), Properties: Properties{WillDelay: 6}},
			},
			&paho.Connect{
				ProtocolName: "MQTT", ProtocolVersion: 5, CleanStart: true, KeepAlive: 300, ClientID: "c",
				UsernameFlag: true, Username: "u", PasswordFlag: true, Password: []byte{0, 1},
				Properties: &paho.Properties{
					SessionExpiryInterval: new(uint32(70_000)), ReceiveMaximum: new(uint16(2)), TopicAliasMaximum: new(uint16(3)),
					MaximumPacketSize: new(uint32(4)), AuthMethod: "m", AuthData: []byte{5},
					RequestProblemInfo: no, RequestResponseInfo: yes, User: pahoUser,
				},
				WillFlag: true, WillTopic: "w", WillQOS: 1, WillRetain: true, WillMessage: []byte("gone"),
				WillProperties: &paho.Properties{WillDelayInterval: new(uint32(6))},
			},
		},
		{
			&Connack{SessionPresent: true, Properties: Properties{
				ServerKeepAlive: new(uint16(60)), AssignedClientID: "c", ResponseInformation: "r", ServerReference: "s", MaximumQoS: yes,
				NoRetain: true, NoWildcards: true, NoSubscriptionIDs: true, NoSharedSubscriptions: true,
			}},
			&paho.Connack{SessionPresent: true, Properties: &paho.Properties{
				ServerKeepAlive: new(uint16(60)), AssignedClientID: "c", ResponseInfo: "r", ServerReference: "s", MaximumQOS: yes,
				RetainAvailable: no, WildcardSubAvailable: no, SubIDAvailable: no, SharedSubAvailable: no,
			}},
		},
		{
			&Publish{Topic: "a/b", ID: 300, QoS: 2, Retain: true, Dup: true, Payload: make([]byte, 200), Properties: Properties{
				PayloadIsText: true, MessageExpiry: new(uint32(1)), ContentType: "t", ResponseTopic: "r", CorrelationData: []byte{2},
				SubscriptionIDs: []uint32{20_000}, TopicAlias: 3, User: user,
			}},
			&paho.Publish{Topic: "a/b", PacketID: 300, QoS: 2, Retain: true, Duplicate: true, Payload: make([]byte, 200), Properties: &paho.Properties{
				PayloadFormat: yes, MessageExpiry: new(uint32(1)), ContentType: "t", ResponseTopic: "r", CorrelationData: []byte{2},
				SubscriptionIdentifier: new(20_000), TopicAlias: new(uint16(3)), User: pahoUser,
			}},
		},
		{&Ack{Puback, 1, Success, Properties{}}, &paho.Puback{PacketID: 1, Properties: &paho.Properties{}}},
		{&Ack{Puback, 1, QuotaExceeded, why}, &paho.Puback{PacketID: 1, ReasonCode: paho.PubackQuotaExceeded, Properties: pahoWhy}},
		{&Ack{Pubrec, 2, NotAuthorized, why}, &paho.Pubrec{PacketID: 2, ReasonCode: paho.PubrecNotAuthorized, Properties: pahoWhy}},
		{&Ack{Pubrel, 3, Success, why}, &paho.Pubrel{PacketID: 3, Properties: pahoWhy}},
		{&Ack{Pubcomp, 4, PacketIdentifierNotFound, why}, &paho.Pubcomp{PacketID: 4, ReasonCode: paho.PubcompPacketIdentifierNotFound, Properties: pahoWhy}},
		{
			&Subscribe{5, Properties{SubscriptionIDs: []uint32{1}}, []Subscription{{"a", 2, true, false, 1}, {"b", 0, false, true, 2}}},
			&paho.Subscribe{PacketID: 5, Properties: &paho.Properties{SubscriptionIdentifier: new(1)}, Subscriptions: []paho.SubOptions{
				{Topic: "a", QoS: 2, NoLocal: true, RetainHandling: 1}, {Topic: "b", RetainAsPublished: true, RetainHandling: 2},
			}},
		},
		{
			&Suback{5, why, []Reason{GrantedQoS2, TopicFilterInvalid}},
			&paho.Suback{PacketID: 5, Properties: pahoWhy, Reasons: []byte{paho.SubackGrantedQoS2, paho.SubackTopicFilterinvalid}},
		},
		{
			&Unsubscribe{6, Properties{User: user}, []string{"a", "b"}},
			&paho.Unsubscribe{PacketID: 6, Properties: &paho.Properties{User: pahoUser}, Topics: []string{"a", "b"}},
		},
		{
			&Unsuback{6, why, []Reason{NoSubscriptionExisted}},
			&paho.Unsuback{PacketID: 6, Properties: pahoWhy, Reasons: []byte{paho.UnsubackNoSubscriptionFound}},
		},
		{&Pingreq{}, &paho.Pingreq{}},
		{&Pingresp{}, &paho.Pingresp{}},
		{&Disconnect{SessionTakenOver, why}, &paho.Disconnect{ReasonCode: paho.DisconnectSessionTakenOver, Properties: pahoWhy}},
		{&Disconnect{Reason: DisconnectWithWill}, &paho.Disconnect{ReasonCode: paho.DisconnectDisconnectWithWillMessage, Properties: &paho.Properties{}}},
		{
			&Auth{ReAuthenticate, Properties{AuthenticationMethod: "m"}},
			&paho.Auth{ReasonCode: paho.AuthReauthenticate, Properties: &paho.Properties{AuthMethod: "m"}},
		},
	}
}

func TestAgreesWithPaho(t *testing.T) {
	for _, pair := range pahoPairs() {
		t.Run(fmt.Sprintf("%T", pair.theirs), func(t *testing.T) {
			got, err := paho.ReadPacket(bytes.NewReader(pair.ours.Append(nil, V5)))
			if err != nil || !reflect.DeepEqual(got.Content, pair.theirs) {
				t.Errorf("paho read %v, %v; want %v", got, err, pair.theirs)
			}
			var written bytes.Buffer
			if _, err := pair.theirs.WriteTo(&written); err != nil {
				t.Fatal(err)
			}
			wantPacket(t, written.Bytes(), V5, pair.ours)
		})
	}
}
