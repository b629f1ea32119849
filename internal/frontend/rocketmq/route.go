package rocketmq

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/cubbymq/cubby/internal/broker"
	pb "github.com/cubbymq/cubby/internal/pb/rocketmqpb"
)

// assignedQueues is how many polls a push consumer keeps open on a topic. For one
// that keeps order each brings one message, so this is what lets it take several
// in one round trip. It never varies, not even when first use fixes the topic's
// type: a client that loses a queue may abandon the messages that came through it.
const assignedQueues = 8

// QueryRoute names one queue, which stands for the whole topic.
func (s *Service) QueryRoute(ctx context.Context, req *pb.QueryRouteRequest) (*pb.QueryRouteResponse, error) {
	queues, err := s.queues(ctx, req.GetTopic(), req.GetEndpoints(), 1)
	return &pb.QueryRouteResponse{Status: s.status(err), MessageQueues: queues}, nil
}

// QueryAssignment gives every push consumer the same queues.
func (s *Service) QueryAssignment(ctx context.Context, req *pb.QueryAssignmentRequest) (*pb.QueryAssignmentResponse, error) {
	if _, _, err := broker.SplitLane(req.GetGroup().GetName()); err != nil {
		return &pb.QueryAssignmentResponse{Status: s.status(err)}, nil
	}
	queues, err := s.queues(ctx, req.GetTopic(), req.GetEndpoints(), assignedQueues)
	res := &pb.QueryAssignmentResponse{Status: s.status(err)}
	for _, queue := range queues {
		res.Assignments = append(res.Assignments, &pb.Assignment{MessageQueue: queue})
	}
	return res, nil
}

func (s *Service) queues(ctx context.Context, topic *pb.Resource, used *pb.Endpoints, count int) ([]*pb.MessageQueue, error) {
	endpoints, err := s.endpoints(used)
	if err != nil {
		return nil, err
	}
	topicType, err := s.broker.Route(ctx, topic.GetName())
	if err != nil {
		return nil, err
	}
	accepted := acceptedTypes(topicType)
	self := &pb.Broker{Name: "cubby", Endpoints: endpoints}
	queues := make([]*pb.MessageQueue, count)
	for i := range queues {
		queues[i] = &pb.MessageQueue{
			Topic:              topic,
			Id:                 int32(i),
			Permission:         pb.Permission_READ_WRITE,
			Broker:             self,
			AcceptMessageTypes: accepted,
		}
	}
	return queues, nil
}

// endpoints returns the address for a route, given the one that the client used.
func (s *Service) endpoints(used *pb.Endpoints) (*pb.Endpoints, error) {
	if s.advertise != "" {
		return parseEndpoints(s.advertise)
	}
	if len(used.GetAddresses()) == 0 {
		return nil, refuse(pb.Code_ILLEGAL_ACCESS_POINT, "the request names no endpoint: give the one that reaches this broker")
	}
	return used, nil
}

// CheckAdvertise refuses a value that [Options.Advertise] cannot have.
func CheckAdvertise(address string) error {
	if address == "" {
		return nil
	}
	_, err := parseEndpoints(address)
	return err
}

func parseEndpoints(address string) (*pb.Endpoints, error) {
	host, portText, splitErr := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil || host == "" || port == 0 {
		return nil, fmt.Errorf("cannot advertise %q: give a host and a port, such as broker.example:8081", address)
	}
	scheme := pb.AddressScheme_DOMAIN_NAME
	if ip, err := netip.ParseAddr(host); err == nil {
		scheme = pb.AddressScheme_IPv6
		if ip.Is4() {
			scheme = pb.AddressScheme_IPv4
		}
	}
	return &pb.Endpoints{Scheme: scheme, Addresses: []*pb.Address{{Host: host, Port: int32(port)}}}, nil
}
