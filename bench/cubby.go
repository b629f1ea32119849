package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cubbymq/cubby/client"
)

// cubby is a real process with default settings.
type cubby struct {
	program, dir     string
	http, grpc, mqtt string
	store            string // the URL of a database, if it is a node of a cluster
}

func (b *bench) cubbyProgram() string { return b.cache("cubby") }

func (b *bench) buildCubby(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-o", b.cubbyProgram(), "./cmd/cubby")
	cmd.Dir = b.root
	return runToEnd(cmd)
}

func (c *cubby) start(ctx context.Context) (*process, error) {
	addresses, err := freeAddresses(3)
	if err != nil {
		return nil, err
	}
	c.http, c.grpc, c.mqtt = addresses[0], addresses[1], addresses[2]
	cmd := exec.Command(c.program, "serve", "--http", c.http, "--grpc", c.grpc, "--mqtt", c.mqtt)
	if c.store == "" {
		cmd.Args = append(cmd.Args, "--data", filepath.Join(c.dir, "data"))
	} else {
		cmd.Args = append(cmd.Args, "--store", c.store, "--cluster", "127.0.0.1:0")
	}
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CUBBY_") })
	return launch(ctx, cmd, filepath.Join(c.dir, "cubby.log"), "Cubby is ready")
}

// open makes a request about the topic, and returns the body of a successful reply.
func (c *cubby) open(ctx context.Context, method, path, body string) (io.ReadCloser, error) {
	return c.request(ctx, method, "/v1/topics/"+topic+path, body)
}

func (c *cubby) request(ctx context.Context, method, path, body string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.http+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		problem, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s", method, request.URL.Path, problem)
	}
	return response.Body, nil
}

// counts has the figures of a topic, a group or a lane that the checks need.
type counts struct {
	Messages  int `json:"messages"`
	Mailboxes int `json:"mailboxes"`
	Bytes     int `json:"bytes"`
	Backlog   int `json:"backlog"`
	Ready     int `json:"ready_mailboxes"`
	Waiting   int `json:"waiting"`
	InFlight  int `json:"in_flight"`
	Acked     int `json:"acked"`
}

func (c *cubby) call(ctx context.Context, method, path, body string) (reply counts, err error) {
	text, err := c.open(ctx, method, path, body)
	if err != nil {
		return reply, err
	}
	defer text.Close()
	if err := json.NewDecoder(text).Decode(&reply); !errors.Is(err, io.EOF) {
		return reply, err
	}
	return reply, nil
}

func (c *cubby) createGroup(ctx context.Context, _ int) error {
	_, err := c.call(ctx, http.MethodPut, "", "{}")
	if err == nil {
		_, err = c.call(ctx, http.MethodPut, "/groups/"+group, `{"wildcard":true}`)
	}
	return err
}

func (c *cubby) stored(ctx context.Context, _ int) (int, error) {
	reply, err := c.call(ctx, http.MethodGet, "", "")
	return reply.Messages, err
}

type cubbyPublisher struct {
	ctx    context.Context
	client *client.Client
	done   func(client.Sent, error)
}

func (c *cubby) publisher(ctx context.Context, confirm func(error)) (publisher, error) {
	conn, err := client.New(c.grpc)
	return &cubbyPublisher{ctx, conn, func(_ client.Sent, err error) { confirm(err) }}, err
}

func (p *cubbyPublisher) send(mailbox int, body []byte) error {
	return p.client.SendAsync(p.ctx, topic, client.Message{Mailbox: mailboxName(mailbox), Body: body}, p.done)
}

func (p *cubbyPublisher) close() { p.client.Close() }

func (c *cubby) consume(ctx context.Context, _ int, l *ledger) (func() error, error) {
	leave, err := c.join(ctx, depth, l.handle)
	return func() error {
		if err := leave(); err != nil {
			return err
		}
		return c.checkAcked(ctx)
	}, err
}

// join starts a consumer of every mailbox, which acks what it has handled.
func (c *cubby) join(ctx context.Context, inFlight int, handle func(body []byte)) (leave func() error, err error) {
	conn, err := client.New(c.grpc)
	if err != nil {
		return nil, err
	}
	consumer, err := conn.Consume(ctx, client.Subscription{Topic: topic, Group: group, Mailboxes: []string{client.AllMailboxes}, MaxInFlight: inFlight},
		func(_ context.Context, d *client.Delivery) error {
			handle(d.Body)
			return nil
		})
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return func() error { return errors.Join(consumer.Close(ctx), conn.Close()) }, nil
}

func (c *cubby) checkAcked(ctx context.Context) error {
	reply, err := c.call(ctx, http.MethodGet, "/groups/"+group, "")
	if reply.Backlog != 0 {
		return fmt.Errorf("%d messages were not acked", reply.Backlog)
	}
	return err
}
