package console

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/patch"
)

var keysTrail = []link{{"Keys", keysPath}}

func (c *call) keysPage() error {
	var keys *list[access.Key] // nil on an open broker
	if !c.broker.IsOpen() {
		found, next, err := c.broker.Keys(c.ctx, "", c.form.page("after"))
		if err != nil {
			return err
		}
		keys = &list[access.Key]{found, c.form.pager(keysPath, "after", next)}
	}
	return c.show("keys", page{Title: "Keys", Section: "keys", Data: keys})
}

// A keyForm makes a key, or changes one.
type keyForm struct {
	Key    *access.Key // nil for a new one
	Rows   []int
	Rights []string
}

// checkKeeper refuses a caller that may not manage keys.
func (c *call) checkKeeper() error {
	_, _, err := c.broker.Keys(c.ctx, "", broker.Page{Limit: 1})
	return err
}

func (c *call) newKeyPage() error {
	if err := c.checkKeeper(); err != nil {
		return err
	}
	return c.showKeyForm("Create key", nil)
}

func (c *call) keyPage() error {
	key, err := c.broker.Key(c.ctx, c.key())
	if err != nil {
		return err
	}
	if c.form.grantRows() == 0 {
		c.form.fillKey(key)
	}
	c.form.fill("overlap", duration.Format(broker.DefaultOverlap))
	return c.showKeyForm(key.ID, &key)
}

func (c *call) showKeyForm(title string, key *access.Key) error {
	rows := c.form.grantRows()
	if rows == 0 || c.form.Has("add") {
		rows = min(rows+1, broker.MaxGrants)
	}
	data := keyForm{Key: key, Rights: access.RightNames}
	for row := range rows {
		data.Rows = append(data.Rows, row)
	}
	return c.show("key", page{Title: title, Section: "keys", Trail: keysTrail, Data: data})
}

// cell names one field of a grant's row.
func cell(name string, row int) string { return fmt.Sprintf("%s-%d", name, row) }

func (f form) grantRows() (rows int) {
	for rows <= broker.MaxGrants && (f.Has(cell("topic", rows)) || f.Has(cell("mqtt", rows))) {
		rows++
	}
	return rows
}

func (f form) fillKey(key access.Key) {
	f.Set("description", key.Description)
	for name, limit := range map[string]int{"rate_limit": key.RateLimit, "max_connections": key.MaxConnections} {
		if limit > 0 {
			f.Set(name, strconv.Itoa(limit))
		}
	}
	for row, g := range key.Grants {
		f.Set(cell("topic", row), g.Topic)
		f.Set(cell("mailbox", row), g.Mailbox)
		f.Set(cell("mqtt", row), g.MQTT)
		f.Set(cell("groups", row), strings.Join(g.Groups, ", "))
		f.Values[cell("rights", row)] = g.Rights.Names()
	}
}

// keyPatch reads the form, or returns the field that it cannot.
func (f form) keyPatch() (p broker.KeyPatch, field string, err error) {
	p.Description = patch.Set(f.text("description"))
	rate, err := f.count("rate_limit")
	if err != nil {
		return p, "rate_limit", err
	}
	connections, err := f.count("max_connections")
	if err != nil {
		return p, "max_connections", err
	}
	var grants access.Grants
	for row := range f.grantRows() {
		g := access.Grant{
			Topic: f.value(cell("topic", row)), Mailbox: f.value(cell("mailbox", row)), MQTT: f.value(cell("mqtt", row)),
			Groups: strings.Fields(strings.ReplaceAll(f.Get(cell("groups", row)), ",", " ")),
		}
		if g.Rights, err = access.ParseRights(f.Values[cell("rights", row)]); err != nil {
			return p, "grants", err
		}
		// Emptying a row removes its grant.
		if g.Topic+g.MQTT != "" || g.Rights != 0 {
			grants = append(grants, g)
		}
	}
	p.RateLimit, p.MaxConnections, p.Grants = patch.Set(rate), patch.Set(connections), patch.Set(grants)
	return p, "", nil
}

// saveKey runs save on what the form says, unless the form only asks for another row.
func (c *call) saveKey(page func() error, save func(broker.KeyPatch) error) error {
	if c.form.Has("add") {
		return page()
	}
	settings, field, err := c.form.keyPatch()
	if err != nil {
		return c.again(page, field, err)
	}
	if err = save(settings); err == nil {
		return nil
	}
	field = blame(err, "description", "rate_limit", "max_connections")
	switch code := fault.CodeOf(err); {
	case code == fault.KeyExists, code == fault.InvalidGrant && strings.HasPrefix(err.Error(), "key name"):
		field = "id"
	case code == fault.InvalidGrant:
		field = "grants"
	}
	return c.again(page, field, err)
}

func (c *call) createKey() error {
	return c.saveKey(c.newKeyPage, func(settings broker.KeyPatch) error {
		key, secret, err := c.broker.CreateKey(c.ctx, c.form.value("id"), settings)
		if err != nil {
			return err
		}
		return c.showSecret(key, secret)
	})
}

func (c *call) editKey() error {
	return c.saveKey(c.keyPage, func(settings broker.KeyPatch) error {
		if _, err := c.broker.EditKey(c.ctx, c.key(), settings); err != nil {
			return err
		}
		return c.done(keyPath(c.key()), "saved")
	})
}

func (c *call) rotateKey() error {
	c.form.fill("overlap", duration.Format(broker.DefaultOverlap))
	overlap, err := c.form.duration("overlap")
	if err != nil {
		return c.again(c.keyPage, "overlap", err)
	}
	key, secret, err := c.broker.RotateKey(c.ctx, c.key(), overlap)
	if err != nil {
		return c.again(c.keyPage, blame(err, "overlap"), err)
	}
	return c.showSecret(key, secret)
}

// showSecret answers the form itself, since a secret must not be part of an address.
func (c *call) showSecret(key access.Key, secret string) error {
	return c.show("secret", page{Title: "New secret", Section: "keys", Trail: append(keysTrail[:1:1], link{key.ID, keyPath(key.ID)}), Data: struct {
		access.Key
		Secret string
	}{key, secret}})
}

func (c *call) revokeKey() error {
	if c.form.value("confirm") != c.key() {
		return c.again(c.keyPage, "confirm", fault.New(fault.InvalidArgument, "type the key's id to confirm"))
	}
	if err := c.broker.RevokeKey(c.ctx, c.key()); err != nil {
		return c.again(c.keyPage, "", err)
	}
	return c.done(keysPath, "key-revoked")
}
