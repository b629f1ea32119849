package main

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"

	"github.com/cubbymq/cubby/client"
)

//go:embed page
var files embed.FS

// web is the page's server. It has no users: whoever knows a chat's name may use it.
type web struct{ cubby *client.Client }

func (s web) handler() http.Handler {
	page, _ := fs.Sub(files, "page") // the name is valid
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(page))
	routes.HandleFunc("GET /chats/{chat}/events", s.events)
	routes.Handle("POST /chats/{chat}/prompt", action(s.prompt))
	routes.Handle("POST /chats/{chat}/steer", action(s.steer))
	routes.Handle("POST /chats/{chat}/stop", action(s.stop))

	// Other sites' pages are kept out, also if they point a name of theirs at this machine.
	hosts := http.NewServeMux()
	hosts.Handle("127.0.0.1/", routes)
	hosts.Handle("localhost/", routes)
	return http.NewCrossOriginProtection().Handler(hosts)
}

// prompt queues a turn, and shows it to every page that has the chat open.
func (s web) prompt(ctx context.Context, chat string, e event) error {
	sent, err := s.cubby.Send(ctx, prompts, client.Message{Mailbox: chat, Body: []byte(e.Text)})
	if err == nil {
		_, err = s.cubby.Send(context.WithoutCancel(ctx), replies, event{"prompt", sent.Offset, e.Text}.message(chat))
	}
	return err
}

// steer gets a hint to the busy worker, ahead of the queue.
func (s web) steer(ctx context.Context, chat string, e event) error {
	_, err := s.cubby.Steer(ctx, prompts, group, event{"hint", e.Turn, e.Text}.message(chat))
	return err
}

// stop cancels the turn that the user saw, and never a later one.
func (s web) stop(ctx context.Context, chat string, e event) error {
	_, err := s.cubby.Supersede(ctx, prompts, group, client.Message{Mailbox: chat}, client.Through(e.Turn))
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Code == client.CodeTooLate {
		return nil // it has ended already
	}
	return err
}

// events passes a reply mailbox on as Server-Sent Events. Each id is an offset, so a
// browser that reconnects goes on where it was, and one that reloads gets it all again.
func (s web) events(w http.ResponseWriter, r *http.Request) {
	from := client.Oldest()
	if last, err := strconv.ParseUint(r.Header.Get("Last-Event-ID"), 10, 64); err == nil {
		from = client.AtOffset(last + 1)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	flush := http.NewResponseController(w).Flush
	if flush() != nil {
		return
	}
	for m, err := range s.cubby.Read(r.Context(), replies, r.PathValue("chat"), from) {
		// Any error but a gap, which expiry leaves, is the last thing that Read yields.
		if err != nil {
			continue
		}
		if e, err := parse(m); err == nil {
			line, _ := json.Marshal(e) // cannot fail
			if fmt.Fprintf(w, "id: %d\ndata: %s\n\n", m.Offset, line); flush() != nil {
				return
			}
		}
	}
}

// An action is what a button does.
type action func(ctx context.Context, chat string, e event) error

func (act action) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var e event
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 64<<10)).Decode(&e); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else if err := act(r.Context(), r.PathValue("chat"), e); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}
