package native

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/pb/cubbypb"
)

// What one stream may have started and not answered. Beyond that it is not read,
// and flow control holds its client back.
const (
	maxUnanswered      = 1024 // requests
	maxUnansweredBytes = 8 << 20
	// messageOverhead is about what a message takes up besides its content.
	messageOverhead = 256
)

// A producing is one Send stream.
type producing struct {
	*Service
	stream  cubbypb.Broker_SendServer
	started chan startedBatch
	room    *semaphore.Weighted
}

type startedBatch struct {
	sending *broker.Sending // nil if the batch is empty
	bytes   int64
}

// Send serves one connection of a producer.
func (s *Service) Send(stream cubbypb.Broker_SendServer) error {
	p := &producing{s, stream, make(chan startedBatch, maxUnanswered), semaphore.NewWeighted(maxUnansweredBytes)}
	return s.run(stream.Context(), p.start, p.answer)
}

func (p *producing) start(ctx context.Context) error {
	// The broker keeps nothing of a batch, so each uses the memory of the last.
	var (
		pipeline *broker.Pipeline
		outgoing []broker.Outgoing
		messages = cubbypb.NewMessages()
	)
	for {
		messages.Empty()
		req := &cubbypb.SendRequest{Messages: messages}
		err := p.stream.RecvMsg(req)
		if errors.Is(err, io.EOF) {
			close(p.started)
			return nil
		}
		if err == nil && pipeline == nil {
			who := req.Producer
			pipeline, err = p.broker.NewPipeline(ctx, who.GetId(), who.GetEpoch(), who.GetResent())
		}
		if err != nil {
			return err
		}
		if outgoing, err = appendOutgoing(outgoing[:0], messages, len(req.Numbers)); err != nil {
			return err
		}

		batch := startedBatch{bytes: int64(min(messages.SizeVT()+len(outgoing)*messageOverhead, maxUnansweredBytes))}
		if err := p.room.Acquire(ctx, batch.bytes); err != nil {
			return err
		}
		if len(outgoing) > 0 {
			batch.sending, err = pipeline.Start(ctx, broker.Batch{Topic: req.Topic, Messages: outgoing, Numbers: req.Numbers, Seen: req.Seen})
			if err != nil {
				return err
			}
		}
		select {
		case p.started <- batch:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *producing) answer(ctx context.Context) error {
	resp := &cubbypb.SendResponse{Ids: &cubbypb.Column{}, Queues: &cubbypb.Column{}, Handles: &cubbypb.Column{}}
	for {
		var results []broker.Sent
		select {
		case batch, open := <-p.started:
			if !open {
				return io.EOF
			}
			if batch.sending != nil {
				var err error
				if results, err = batch.sending.Wait(ctx); err != nil {
					return err
				}
			}
			p.room.Release(batch.bytes)
		case <-ctx.Done():
			return ctx.Err()
		}
		p.describe(resp, results)
		if err := p.stream.Send(resp); err != nil {
			return err
		}
	}
}

func (p *producing) describe(resp *cubbypb.SendResponse, results []broker.Sent) {
	resp.Ids.Empty()
	resp.Queues.Empty()
	resp.Handles.Empty()
	resp.Offsets, resp.Exceptions = resp.Offsets[:0], nil
	var queued, held bool
	for i := range results {
		r := &results[i]
		cubbypb.Add(resp.Ids, r.ID)
		resp.Offsets = append(resp.Offsets, r.Offset)
		queued, held = queued || r.Mailbox != "", held || r.Handle != ""
		if r.Err != nil {
			resp.Exceptions = append(resp.Exceptions, &cubbypb.SendException{Index: uint32(i), Refusal: p.refusal(r.Err)})
		} else if r.Duplicate {
			resp.Exceptions = append(resp.Exceptions, &cubbypb.SendException{Index: uint32(i), Duplicate: true})
		}
	}
	for i := 0; queued && i < len(results); i++ {
		cubbypb.Add(resp.Queues, results[i].Mailbox)
	}
	for i := 0; held && i < len(results); i++ {
		cubbypb.Add(resp.Handles, results[i].Handle)
	}
}

// Supersede skips a mailbox's backlog and sends a control message.
func (s *Service) Supersede(ctx context.Context, req *cubbypb.SupersedeRequest) (*cubbypb.SupersedeResponse, error) {
	control, err := appendOutgoing(nil, req.Control, 1)
	if err != nil {
		return nil, s.status(err)
	}
	control[0].Through = req.Through
	sent, err := s.broker.Supersede(ctx, req.Topic, req.Group, control[0])
	if err != nil {
		return nil, s.status(err)
	}
	return &cubbypb.SupersedeResponse{
		Id: sent.ID, Offset: sent.Offset, Duplicate: sent.Duplicate,
		Boundary: sent.Supersede.Boundary, Skipped: sent.Supersede.Skipped, InFlight: sent.Supersede.InFlight,
	}, nil
}
