package httpapi

import (
	"net/http"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/patch"
)

func (a *api) listKeys(c *call) (reply wire.KeyList, err error) {
	page, err := c.page()
	if err != nil {
		return reply, err
	}
	keys, next, err := a.broker.Keys(c.ctx, c.query.Get("topic"), page)
	return wire.KeyList{Keys: convertAll(keys, func(key access.Key) wire.Key { return keyReply(key, "") }), Page: pageReply(next)}, err
}

func (a *api) createKey(c *call, req *wire.CreateKey) (wire.Key, error) {
	settings, err := keyPatchOf(&req.KeyPatch)
	if err != nil {
		return wire.Key{}, err
	}
	key, secret, err := a.broker.CreateKey(c.ctx, req.ID, settings)
	c.status = http.StatusCreated
	return keyReply(key, secret), err
}

func (a *api) getKey(c *call) (wire.Key, error) {
	key, err := a.broker.Key(c.ctx, c.pathValue("id"))
	return keyReply(key, ""), err
}

func (a *api) editKey(c *call, req *wire.KeyPatch) (wire.Key, error) {
	settings, err := keyPatchOf(req)
	if err != nil {
		return wire.Key{}, err
	}
	key, err := a.broker.EditKey(c.ctx, c.pathValue("id"), settings)
	return keyReply(key, ""), err
}

func (a *api) rotateKey(c *call, req *wire.RotateKey) (wire.Key, error) {
	key, secret, err := a.broker.RotateKey(c.ctx, c.pathValue("id"), durationOr(req.Overlap, broker.DefaultOverlap))
	return keyReply(key, secret), err
}

func (a *api) revokeKey(c *call) (noContent, error) {
	return noContent{}, a.broker.RevokeKey(c.ctx, c.pathValue("id"))
}

func (a *api) mintToken(c *call, req *wire.MintToken) (reply wire.Token, err error) {
	if req.Grants == nil { // so that a slip cannot hand a browser the whole key
		return reply, missing("grants", "a list of what the token may do")
	}
	grants, err := grantsOf(req.Grants)
	if err == nil {
		reply.Token, reply.ExpiresAt, err = a.broker.MintToken(c.ctx, grants, durationOr(req.TTL, broker.DefaultTokenTTL))
	}
	return reply, err
}

func (a *api) getCaller(c *call) (reply wire.Caller, err error) {
	caller, err := a.broker.Caller(c.ctx)
	if err != nil {
		return reply, err
	}
	if reply = (wire.Caller{Grants: convertAll(caller.Grants(), grantReply), ExpiresAt: caller.Expires().UTC()}); !a.broker.IsOpen() {
		reply.Key = new(caller.Key())
	}
	return reply, nil
}

func keyPatchOf(req *wire.KeyPatch) (broker.KeyPatch, error) {
	settings := broker.KeyPatch{Description: req.Description.Field(), RateLimit: req.RateLimit.Field(), MaxConnections: req.MaxConnections.Field()}
	if settings.Grants.Given = req.Grants.Given; req.Grants.Value == nil {
		return settings, nil
	}
	grants, err := grantsOf(*req.Grants.Value)
	settings.Grants = patch.Set(grants)
	return settings, err
}

// grantsOf refuses an empty mailbox or list of groups, which the broker would take for all.
func grantsOf(given []wire.Grant) (access.Grants, error) {
	grants := make(access.Grants, len(given))
	for i, g := range given {
		rights, err := access.ParseRights(g.Rights)
		if g.Mailbox != nil && *g.Mailbox == "" || g.Groups != nil && len(g.Groups) == 0 {
			err = fault.New(fault.InvalidGrant, "its mailbox or its groups are empty; to grant all, leave them out")
		}
		if err != nil {
			return nil, fault.New(fault.InvalidGrant, "grant %d: %v", i+1, err)
		}
		if grants[i] = (access.Grant{Topic: g.Topic, MQTT: g.MQTT, Groups: g.Groups, Rights: rights}); g.Mailbox != nil {
			grants[i].Mailbox = *g.Mailbox
		}
	}
	return grants, nil
}

func grantReply(g access.Grant) wire.Grant {
	reply := wire.Grant{Topic: g.Topic, MQTT: g.MQTT, Groups: g.Groups, Rights: g.Rights.Names()}
	if g.MQTT == "" {
		reply.Mailbox = &g.Mailbox
	}
	return reply
}

func keyReply(key access.Key, secret string) wire.Key {
	return wire.Key{
		ID: key.ID, Secret: secret, Description: key.Description, Grants: convertAll(key.Grants, grantReply),
		RateLimit: quotaReply(int64(key.RateLimit)), MaxConnections: quotaReply(int64(key.MaxConnections)),
		CreatedAt: key.CreatedAt, RotatedAt: key.RotatedAt, OldSecretUntil: key.OldSecretUntil,
	}
}
