package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	// overMQTT starts the names of the scenarios that speak MQTT.
	overMQTT = "mqtt-"

	mailboxNames  = "$cubby/" + topic + "/"
	ordinaryNames = topic + "/"

	busyBuffer, idleBuffer = 64 << 10, 16
)

// An mqttSystem is any broker's MQTT port, at QoS 1. A mailbox is a name after the prefix.
type mqttSystem struct{ address, prefix string }

// viaMQTT returns the same server, as an MQTT client sees it.
func viaMQTT(s *server, prefix string) (*server, mqttSystem) {
	via, m := *s, mqttSystem{prefix: prefix}
	switch system := s.system.(type) {
	case *cubby:
		m.address = system.mqtt
	case *mosquitto:
		m.address = system.address
	}
	via.system = m
	return &via, m
}

func mqttPublish(ctx context.Context, b *bench, s *server) error {
	via, _ := viaMQTT(s, mailboxNames)
	mailboxes := b.scaled(10_000)
	sent, err := timeSends(ctx, b, via, "mqtt-publish", mailboxes, b.longEnough)
	if err != nil {
		return err
	}
	if s.name == "mosquitto" {
		b.results.remark("mqtt-publish: nobody subscribes, so Mosquitto discards each message, while Cubby stores it.")
		return nil
	}
	return checkStored(ctx, s, mailboxes, sent)
}

func mqttRoundtrip(ctx context.Context, b *bench, s *server) error {
	via, _ := viaMQTT(s, ordinaryNames)
	cost, err := sendAndConsume(ctx, via, 1, b.longEnough)
	if err == nil {
		b.results.record("mqtt-roundtrip", s.name, cost.rate(), "msg/s", cost.String())
	}
	return err
}

// mqttIdle gives each of 10,000 connections a subscription of its own, after the prefix.
func mqttIdle(scenario, prefix string) trial {
	return func(ctx context.Context, b *bench, s *server) error {
		_, m := viaMQTT(s, prefix)
		before, err := s.memory("VmRSS")
		if err != nil {
			return err
		}
		conns := make([]*mqttConn, b.scaled(10_000))
		defer func() {
			for _, c := range conns {
				if c != nil {
					c.Close()
				}
			}
		}()
		err = inParallel(ctx, len(conns), func(i int) (err error) {
			if conns[i], err = dialMQTT(ctx, m.address, mailboxName(i), false, idleBuffer); err != nil {
				return fmt.Errorf("connection %d (is ulimit -n high enough?): %w", i, err)
			}
			return conns[i].subscribe(m.prefix + mailboxName(i))
		})
		if err != nil {
			return err
		}
		// The first pings keep the connections alive, and the second show that none was dropped.
		pingAll := func() error { return inParallel(ctx, len(conns), func(i int) error { return conns[i].ping() }) }
		if err := errors.Join(pingAll(), sleep(ctx, b.connectedFor)); err != nil {
			return err
		}
		after, err := s.memory("VmRSS")
		if err := errors.Join(err, pingAll()); err != nil {
			return err
		}
		b.results.record(scenario, s.name, max(0, after-before)*1024/float64(len(conns)), "KiB", fmt.Sprintf("from %s to %s MiB", number(before), number(after)))
		return nil
	}
}

// inParallel stays below the listen backlog of Mosquitto, which is 100.
func inParallel(ctx context.Context, n int, do func(i int) error) error {
	all, running := errgroup.WithContext(ctx)
	all.SetLimit(64)
	for i := 0; i < n && running.Err() == nil; i++ {
		all.Go(func() error { return do(i) })
	}
	return errors.Join(all.Wait(), context.Cause(ctx))
}

func (mqttSystem) createGroup(context.Context, int) error { return nil }

func (mqttSystem) stored(context.Context, int) (int, error) {
	return 0, errors.New("MQTT cannot count what a broker holds")
}

// An mqttPublisher writes whatever has queued up in one go. The sender's depth bounds that.
type mqttPublisher struct {
	conn    *mqttConn
	prefix  string
	sent    int
	head    []byte
	mu      sync.Mutex
	queued  []byte
	wake    chan struct{}
	workers sync.WaitGroup
}

func (m mqttSystem) publisher(ctx context.Context, confirm func(error)) (publisher, error) {
	conn, err := dialMQTT(ctx, m.address, "publisher", false, busyBuffer)
	if err != nil {
		return nil, err
	}
	p := &mqttPublisher{conn: conn, prefix: m.prefix, wake: make(chan struct{}, 1)}
	p.workers.Go(func() { confirm(p.write()) })
	p.workers.Go(func() { confirm(p.readAcks(confirm)) })
	return p, nil
}

func packetID(sequence int) uint16 { return uint16(sequence%math.MaxUint16) + 1 }

func (p *mqttPublisher) send(mailbox int, body []byte) error {
	const noProperties = 0
	p.head = appendText(p.head[:0], p.prefix+mailboxName(mailbox))
	p.head = append(binary.BigEndian.AppendUint16(p.head, packetID(p.sent)), noProperties)
	p.sent++
	p.mu.Lock()
	p.queued = appendPacket(p.queued, publishPacket, p.head, body)
	p.mu.Unlock()
	select {
	case p.wake <- struct{}{}:
	default:
	}
	return nil
}

// write says why it ended, as readAcks does.
func (p *mqttPublisher) write() error {
	var batch []byte
	for range p.wake {
		p.mu.Lock()
		batch, p.queued = p.queued, batch[:0]
		p.mu.Unlock()
		if _, err := p.conn.Write(batch); err != nil {
			return err
		}
	}
	return net.ErrClosed
}

func (p *mqttPublisher) readAcks(confirm func(error)) error {
	const firstFailure = 0x80
	for acked := 0; ; acked++ {
		ack, err := p.conn.read(pubackPacket)
		if err != nil {
			return err
		}
		if len(ack) < 2 || binary.BigEndian.Uint16(ack) != packetID(acked) || len(ack) > 2 && ack[2] >= firstFailure {
			return fmt.Errorf("the PUBACK for packet %d is %q", packetID(acked), ack)
		}
		confirm(nil)
	}
}

func (p *mqttPublisher) close() {
	close(p.wake)
	p.conn.Close()
	p.workers.Wait()
}

// consume has a persistent session. MQTT does not confirm acks, so its stop waits for nothing.
func (m mqttSystem) consume(ctx context.Context, _ int, l *ledger) (func() error, error) {
	conn, err := dialMQTT(ctx, m.address, "subscriber", true, busyBuffer)
	if err != nil {
		return nil, err
	}
	if err := conn.subscribe(m.prefix + "+"); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	var reading sync.WaitGroup
	reading.Go(func() { l.add(ackAll(conn, l)) })
	return func() error {
		defer reading.Wait()
		return conn.Close()
	}, nil
}

// ackAll hands each delivery to the ledger, and says why the connection ended.
func ackAll(conn *mqttConn, l *ledger) error {
	var acks []byte
	for {
		body, err := conn.read(publishPacket)
		if err != nil {
			return err
		}
		id, payload, err := splitPublish(body)
		if err != nil {
			return err
		}
		l.handle(payload)
		// The acks leave before the next read could block.
		if acks = appendPacket(acks, pubackPacket, id); conn.in.Buffered() < 2*len(body) {
			if _, err := conn.Write(acks); err != nil {
				return err
			}
			acks = acks[:0]
		}
	}
}
