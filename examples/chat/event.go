package main

import (
	"encoding/json"

	"github.com/cubbymq/cubby/client"
)

// A chat is a mailbox in each of two topics. The two have the same name, which lets
// a prompt's receipt be the fence of its reply.
const (
	prompts = "prompts"
	replies = "replies"
	group   = "agents"
)

// An event is a message of a reply mailbox. Together they are all that is known of a
// chat: the page and the workers keep nothing else.
type event struct {
	// Kind is prompt, start, token, hint, done or stopped.
	Kind string `json:"kind"`
	// Turn is the offset of the prompt that it is about.
	Turn uint64 `json:"turn"`
	Text string `json:"text"`
}

func (e event) message(chat string) client.Message {
	body, _ := json.Marshal(e) // cannot fail
	return client.Message{Mailbox: chat, Body: body}
}

func parse(m client.Message) (e event, err error) {
	err = json.Unmarshal(m.Body, &e)
	return e, err
}
