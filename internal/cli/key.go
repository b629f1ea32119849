package cli

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

const keysPath = "/v1/keys"

func keyPath(id string) string { return keysPath + "/" + segment(id) }

var keyResource = resource[wire.Key]{settings: []setting{
	{"description", untyped(parseText), "free `text`"},
	{"rate-limit", untyped(atLeast(0)), "largest `number` of messages a second, on each node; 0 is no limit"},
	{"max-connections", untyped(atLeast(0)), "largest `number` of connections and streams, on each node; 0 is no limit"},
}}

func keyCommand() *cobra.Command {
	return family(&cobra.Command{Use: "key", Short: "Manage keys, their grants and tokens"},
		keyListCommand(), keyShowCommand(), keyCreateCommand(), keyEditCommand(), keyRotateCommand(), keyRevokeCommand(), keyTokenCommand())
}

func keys(topic string) listing[wire.KeyList, wire.Key] {
	l := listing[wire.KeyList, wire.Key]{
		path:    keysPath,
		query:   url.Values{"topic": {topic}},
		items:   func(l wire.KeyList) ([]wire.Key, wire.Page) { return l.Keys, l.Page },
		heading: []any{"KEY", "GRANTS", "CREATED", "DESCRIPTION"},
		row: func(k wire.Key) []any {
			const most = 3
			var grants []string
			for _, g := range k.Grants[:min(len(k.Grants), most)] {
				grants = append(grants, formatGrant(g))
			}
			if len(k.Grants) > most {
				grants = append(grants, fmt.Sprintf("and %d more", len(k.Grants)-most))
			}
			return []any{k.ID, strings.Join(grants, " "), k.CreatedAt, excerpt(k.Description)}
		},
		empty: "There are no keys but root.",
	}
	if topic != "" {
		l.empty = "No key but root has a grant on that topic."
	}
	return l
}

func keyListCommand() *cobra.Command {
	var topic string
	cmd := &cobra.Command{Use: "list", Short: "List the keys", Example: "  cubby key list --topic chat"}
	parsedFlag(cmd, &topic, "topic", "", anyText, "only those with a grant on this `topic`")
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error { return keys(topic).print(ctx, c) })
}

func keyShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show [KEY]",
		Short:   "Show a key, or what your own key or token may do",
		Example: "  cubby key show agents\n  cubby key show",
	}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if len(args) == 0 {
			var me wire.Caller
			if err := c.get(ctx, "/v1/caller", &me); err != nil {
				return err
			}
			if me.Key == nil {
				return c.result(me, "The broker is open: it asks for no key, and allows everything.")
			}
			return c.showGrants(me, me.Grants, [][]any{{"key", me.Key}, {"expires_at", me.ExpiresAt}})
		}
		var k wire.Key
		if err := c.get(ctx, keyPath(args[0]), &k); err != nil {
			return err
		}
		return c.showGrants(k, k.Grants, [][]any{
			{"id", k.ID}, {"description", k.Description}, {"rate_limit", k.RateLimit}, {"max_connections", k.MaxConnections},
			{"created_at", k.CreatedAt}, {"rotated_at", k.RotatedAt}, {"old_secret_until", k.OldSecretUntil},
		})
	})
}

// showGrants prints whole as JSON, or else the fields and a line for each grant.
func (p *printer) showGrants(whole any, grants []wire.Grant, fields [][]any) error {
	if p.json {
		return p.printJSON(whole)
	}
	for _, g := range grants {
		fields = append(fields, []any{"grant", formatGrant(g)})
	}
	rows := p.table()
	for _, field := range fields {
		if err := rows.add(field...); err != nil {
			return err
		}
	}
	return rows.flush()
}

// reveal leaves a secret alone on standard output, for a shell to capture.
func (p *printer) reveal(whole any, secret, format string, args ...any) error {
	if !p.json {
		p.note(format, args...)
	}
	return p.result(whole, "%s", secret)
}

func keyCreateCommand() *cobra.Command {
	var grants []wire.Grant
	cmd := &cobra.Command{
		Use:   "create KEY --grant GRANT",
		Short: "Create a key, and print its secret",
		Long:  "Create a key, and print its secret, which is never shown again.",
		Example: `  cubby key create user42 --grant 'send,supersede:chat/user42-*' --grant 'read:replies/user42-*'
  cubby key create agents --grant consume@agents:chat --grant send:replies
  cubby key create sensors --grant 'send:mqtt:sensors/#' --rate-limit 100`,
	}
	grantFlag(cmd, &grants, "a `grant` that the key has (required)")
	must(cmd.MarkFlagRequired("grant"))
	given := keyResource.declareSettings(cmd)
	clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		request := given()
		request["id"], request["grants"] = args[0], grants
		var k wire.Key
		if err := c.post(ctx, keysPath, request, &k); err != nil {
			return err
		}
		return c.reveal(k, k.Secret, "Created key %s. Its secret is shown only this once.", k.ID)
	})
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return cmd
}

func keyEditCommand() *cobra.Command {
	var grants []wire.Grant
	cmd := &cobra.Command{
		Use:     "edit KEY",
		Aliases: []string{"set"},
		Short:   "Change a key's grants or limits",
		Long: `Change a key. What is left out is kept, but --grant replaces all its grants. If it
loses any, its clients have to connect again.`,
		Example: "  cubby key edit user42 --grant 'read:replies/user42-*'\n  cubby key edit sensors --reset rate-limit",
	}
	grantFlag(cmd, &grants, "a `grant` to have in place of the present ones")
	changes := keyResource.declareChanges(cmd)
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		patch, err := changes()
		if err != nil {
			return err
		}
		if grants != nil {
			patch["grants"] = grants
		}
		if len(patch) == 0 {
			return usagef("give --grant, a setting to change, or --reset")
		}
		var k wire.Key
		if err := c.put(ctx, keyPath(args[0]), patch, &k); err != nil {
			return err
		}
		return c.result(k, "Updated key %s.", k.ID)
	})
}

func keyRotateCommand() *cobra.Command {
	var request wire.RotateKey
	cmd := &cobra.Command{
		Use:     "rotate KEY",
		Short:   "Give a key a new secret, and print it",
		Example: "  cubby key rotate agents --overlap 24h\n  cubby key rotate agents --overlap 0s   # after a leak",
	}
	parsedFlag(cmd, &request.Overlap, "overlap", "", parseDuration, "`duration` for which the old secret and its tokens still work; 1h unless given")
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		var k wire.Key
		if err := c.post(ctx, keyPath(args[0])+"/rotate", request, &k); err != nil {
			return err
		}
		old := "no longer works"
		if k.OldSecretUntil.After(k.RotatedAt) {
			old = "works until " + cell(k.OldSecretUntil)
		}
		return c.reveal(k, k.Secret, "Rotated key %s. Its new secret is shown only this once, and the old one %s.", k.ID, old)
	})
}

func keyRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke KEY", Short: "End a key, its tokens and its connections", Example: "  cubby key revoke user42"}
	return clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		if err := c.delete(ctx, keyPath(args[0])); err != nil {
			return err
		}
		return c.done("Revoked key %s.", args[0])
	})
}

func keyTokenCommand() *cobra.Command {
	var request wire.MintToken
	cmd := &cobra.Command{
		Use:     "token --grant GRANT",
		Short:   "Print a short-lived token for part of your key",
		Long:    "Print a short-lived token for part of the grants of the key in CUBBY_KEY.",
		Example: "  cubby key token --grant read:replies/user42-chat1 --ttl 5m",
	}
	grantFlag(cmd, &request.Grants, "a `grant` that the token has (required)")
	must(cmd.MarkFlagRequired("grant"))
	parsedFlag(cmd, &request.TTL, "ttl", "", parseDuration, "`duration` for which it works, up to 24h; 15m unless given")
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		var token wire.Token
		if err := c.post(ctx, "/v1/tokens", request, &token); err != nil {
			return err
		}
		return c.reveal(token, token.Token, "This token works until %s.", cell(token.ExpiresAt))
	})
}
