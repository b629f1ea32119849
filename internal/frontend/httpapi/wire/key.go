package wire

import "time"

// A Grant gives rights on some mailboxes, or on some ordinary MQTT names.
type Grant struct {
	Topic   string   `json:"topic,omitzero" doc:"A topic, a prefix that ends in *, or * for all."`
	Mailbox *string  `json:"mailbox,omitzero" doc:"A mailbox, or a prefix such as user42-*. Left out, it is * for all."`
	MQTT    string   `json:"mqtt,omitzero" doc:"In place of topic and mailbox: a filter of ordinary MQTT names."`
	Groups  []string `json:"groups,omitzero" doc:"The only groups, or shared subscriptions, that it is for. Left out, it is for all."`
	Rights  []string `json:"rights" doc:"Any of send, consume, read, supersede and admin, which includes the others."`
}

// KeyPatch is the request of PUT /v1/keys/{id}.
type KeyPatch struct {
	Description    Setting[string]  `json:"description,omitzero" doc:"Free text."`
	Grants         Setting[[]Grant] `json:"grants,omitzero" doc:"All that the key may do: 1 to 100 grants."`
	RateLimit      Setting[int]     `json:"rate_limit,omitzero" doc:"The most messages a second on each node, and as many supersedes, and as many other calls. 0, the default, is no limit."`
	MaxConnections Setting[int]     `json:"max_connections,omitzero" doc:"The most MQTT connections, streams and waiting calls on each node. 0, the default, is no limit."`
}

// CreateKey is the request of POST /v1/keys.
type CreateKey struct {
	ID string `json:"id" doc:"1 to 64 letters, digits and _ - . @"`
	KeyPatch
}

// RotateKey is the request of POST /v1/keys/{id}/rotate.
type RotateKey struct {
	Overlap *Duration `json:"overlap,omitzero" doc:"How long the present secret and its tokens go on working: 0s to 30d. The default is 1h."`
}

// A Key is an identity and what it may do.
type Key struct {
	ID             string    `json:"id" doc:"The key's name, which is also its user name."`
	Secret         string    `json:"secret,omitzero" doc:"Shown once, when the key is created or rotated."`
	Description    string    `json:"description" doc:"Free text."`
	Grants         []Grant   `json:"grants" doc:"All that it may do."`
	RateLimit      *int64    `json:"rate_limit" doc:"The most messages a second on each node, or null."`
	MaxConnections *int64    `json:"max_connections" doc:"The most connections, streams and waiting calls on each node, or null."`
	CreatedAt      time.Time `json:"created_at" doc:"When it was created."`
	RotatedAt      time.Time `json:"rotated_at,omitzero" doc:"When it last got a new secret."`
	OldSecretUntil time.Time `json:"old_secret_until,omitzero" doc:"When the secret before that stops working."`
}

// KeyList is the reply of GET /v1/keys.
type KeyList struct {
	Keys []Key `json:"keys" doc:"By id. Root is not among them."`
	Page
}

// MintToken is the request of POST /v1/tokens.
type MintToken struct {
	Grants []Grant   `json:"grants" doc:"What the token may do, within the grants of the key."`
	TTL    *Duration `json:"ttl,omitzero" doc:"How long it works: 1s to 24h. The default is 15m."`
}

// A Token stands in for part of a key, for a short time.
type Token struct {
	Token     string    `json:"token" doc:"Pass it as a bearer, as ?token=, or as the password of the user token."`
	ExpiresAt time.Time `json:"expires_at" doc:"When it stops working, and its streams end."`
}

// A Caller is the reply of GET /v1/caller.
type Caller struct {
	Key       *string   `json:"key" doc:"The caller's key, or null if the broker is open."`
	Grants    []Grant   `json:"grants" doc:"All that the caller may do."`
	ExpiresAt time.Time `json:"expires_at,omitzero" doc:"When its token ends, if it came with one."`
}
