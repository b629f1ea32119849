package console

import (
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/httpstatus"
)

// Cookie holds the token of whoever has signed in. The secret is never kept.
const Cookie = "cubby_session"

// A browser drops a cookie of more than 4 KiB, and a token may have 8.
var cookieParts = []string{Cookie, Cookie + "_2", Cookie + "_3"}

const (
	cookiePartBytes = 3800
	sessionTTL      = 8 * time.Hour
)

func (c *call) token() (token string) {
	for _, name := range cookieParts {
		if cookie, err := c.r.Cookie(name); err == nil {
			token += cookie.Value
		}
	}
	return token
}

// keepToken replaces the browser's token, or with "" removes it.
func (c *call) keepToken(token string, expires time.Time) {
	// The origin tells of a proxy that has ended TLS.
	secure := c.r.TLS != nil || strings.HasPrefix(c.r.Header.Get("Origin"), "https://")
	for _, name := range cookieParts {
		cookie := http.Cookie{Name: name, Path: "/", MaxAge: -1, HttpOnly: true, Secure: secure, SameSite: http.SameSiteStrictMode}
		if n := min(len(token), cookiePartBytes); n > 0 {
			cookie.Value, cookie.MaxAge, token = token[:n], int(time.Until(expires)/time.Second)+1, token[n:]
		} else if _, err := c.r.Cookie(name); err != nil {
			continue
		}
		http.SetCookie(c.w, &cookie)
	}
}

func (c *call) signIn() error {
	caller, err := c.broker.SignIn(access.Credentials{Secret: c.token(), From: c.r.RemoteAddr})
	if err == nil {
		c.caller, c.ctx = caller, access.NewContext(c.ctx, caller)
	}
	return err
}

// askToSignIn answers a request whose token is missing or has ended.
func (c *call) askToSignIn() {
	notice := ""
	if c.token() != "" {
		notice = "expired"
	}
	if c.r.Method != http.MethodPost && c.r.Header.Get(liveHeader) == "" {
		next := with(c.r.URL.RequestURI(), "done", "")
		_ = c.done(with(signInPath, "next", next), notice)
		return
	}
	c.caller, c.form, c.problem = nil, newForm(url.Values{}), notices["expired"]
	if err := c.signInPage(); err != nil {
		c.showError(sentence(c.explain(err).Message))
	}
}

func (c *call) signInPage() error {
	if c.broker.IsOpen() {
		return c.done("/", "")
	}
	if c.status == http.StatusUnauthorized {
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="cubby"`)
	}
	// A link from another site brings no cookie even if there is one, so the page tries
	// that address again, now from this site.
	retry := ""
	if c.r.Header.Get("Sec-Fetch-Site") == "cross-site" {
		retry = ownAddress(c.form.Get("next"))
	}
	return c.show("signin", page{Title: "Sign in", Data: retry})
}

// startSession trades a key's secret for a token. A token is kept as it is.
func (c *call) startSession() error {
	next := ownAddress(c.form.Get("next"))
	if c.broker.IsOpen() {
		return c.done(next, "")
	}
	key, token := c.form.value("key"), c.form.value("secret")
	caller, err := c.broker.SignIn(access.Credentials{Key: key, Secret: token, From: c.r.RemoteAddr})
	var expires time.Time
	if err == nil {
		if expires = caller.Expires(); expires.IsZero() {
			token, expires, err = c.broker.MintToken(access.NewContext(c.ctx, caller), nil, sessionTTL)
		}
	}
	if err != nil {
		refusal := c.explain(err)
		c.status, c.problem = httpstatus.Of(refusal.Code), sentence(refusal.Message)
		if refusal.Code == fault.Unauthenticated && token == "" {
			c.problem = "Give a key and its secret, or a token."
		}
		return c.signInPage()
	}
	c.keepToken(token, expires)
	return c.done(next, "")
}

func (c *call) endSession() error {
	c.keepToken("", time.Time{})
	return c.done(signInPath, "signed-out")
}

// ownAddress returns an address if it is one of the console's, and otherwise the first page.
func ownAddress(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme+u.Host != "" || u.Path != path.Clean(u.Path) || u.Path != "/" && !strings.HasPrefix(u.Path, "/console/") {
		return "/"
	}
	return u.RequestURI()
}
