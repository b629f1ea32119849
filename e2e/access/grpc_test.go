package access

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/cubbymq/cubby/internal/pb/cubbypb"
	"github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// native is a call of the Go client's protocol, whose requests are in Protobuf's text format.
func native(method string, requests ...string) operation {
	return rpc(cubbypb.Broker_ServiceDesc.ServiceName, method, requests, func(c caller) []string {
		return []string{"authorization", c.authorization()}
	})
}

// rocketMQ is the same for a stock client, whose id is the name of the scene's consumer.
func rocketMQ(method string, requests ...string) operation {
	return rpc(rocketmqpb.MessagingService_ServiceDesc.ServiceName, method, requests, func(c caller) []string {
		const date = "20260101T000000Z"
		headers := []string{"x-mq-client-id", "worker", "x-mq-date-time", date, "x-mq-session-token", c.token}
		if c.key == "" {
			return headers
		}
		mac := hmac.New(sha1.New, []byte(c.secret))
		mac.Write([]byte(date))
		return append(headers, "authorization", fmt.Sprintf("MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=x-mq-date-time, Signature=%X", c.key, mac.Sum(nil)))
	})
}

// rpc reads replies until the call ends, is refused, or has what the row shows.
func rpc(service, method string, requests []string, headers func(caller) []string) operation {
	return operation{service + "/" + method, func(s *scene, c caller) (a answer) {
		files, _ := registriesOf(service)
		found, err := files.FindDescriptorByName(protoreflect.FullName(service + "." + method))
		s.ok(err)
		described := found.(protoreflect.MethodDescriptor)
		ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(s.Context(), headers(c)...), patience)
		defer cancel()
		stream, err := s.grpc.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+service+"/"+method)
		s.ok(err)
		for _, text := range requests {
			request := s.newMessage(described.Input())
			s.ok(prototext.Unmarshal([]byte(s.fill(text)), request))
			_ = stream.SendMsg(request) // RecvMsg has the cause
		}
		if s.row.shows == "" || !described.IsStreamingClient() {
			s.ok(stream.CloseSend())
		}
		for a.verdict = served; a.verdict == served && (s.row.shows == "" || !strings.Contains(a.text, s.fill(s.row.shows))); {
			reply := s.newMessage(described.Output())
			if err := stream.RecvMsg(reply); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return answer{verdictOfStatus(status.Code(err)), a.text + err.Error()}
			}
			a.text += prototext.MarshalOptions{}.Format(reply) + "\n"
			a.verdict = verdictOfReplies(a.text)
		}
		return a
	}}
}

func registriesOf(name string) (*protoregistry.Files, *protoregistry.Types) {
	if strings.HasPrefix(name, "apache.rocketmq.") {
		return rocketmqpb.Files, rocketmqpb.Types
	}
	return protoregistry.GlobalFiles, protoregistry.GlobalTypes
}

func (s *scene) newMessage(described protoreflect.MessageDescriptor) proto.Message {
	_, types := registriesOf(string(described.FullName()))
	kind, err := types.FindMessageByName(described.FullName())
	s.ok(err)
	return kind.New().Interface()
}

func verdictOfStatus(code codes.Code) verdict {
	switch code {
	case codes.Unauthenticated:
		return unauthenticated
	case codes.PermissionDenied:
		return forbidden
	default:
		return failed
	}
}

var codeInReply = regexp.MustCompile(`\bcode:\s*"?(\w+)`)

func verdictOfReplies(text string) verdict {
	for _, match := range codeInReply.FindAllStringSubmatch(text, -1) {
		switch match[1] {
		case "OK", "NOT_IMPLEMENTED":
		case "UNAUTHORIZED":
			return unauthenticated
		case "FORBIDDEN", "forbidden":
			return forbidden
		default:
			return failed
		}
	}
	return served
}
