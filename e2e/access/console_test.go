package access

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/cubbymq/cubby/internal/frontend/console"
)

const signInPath = "/console/sign-in"

// page is a request of the console's, with the fields of its form. The caller signs in first. If
// that fails it goes on with its secret or token as the cookie, and in the header of the API.
func page(request, form string) operation {
	name, _, _ := strings.Cut(request, "?")
	return operation{name, func(s *scene, c caller) answer {
		cookie, _ := s.signIn(c)
		req := s.newRequest(request, form)
		if cookie == "" {
			cookie = cmp.Or(c.token, c.secret)
			req.Header.Set("Authorization", c.authorization())
		}
		req.AddCookie(&http.Cookie{Name: console.Cookie, Value: cookie})
		_, a := s.browse(req)
		return a
	}}
}

var signInForm = operation{"POST " + signInPath, func(s *scene, c caller) answer {
	cookie, a := s.signIn(c)
	if cookie != "" {
		a = answer{served, a.text + "has a cookie"}
	}
	return a
}}

func (s *scene) signIn(c caller) (cookie string, _ answer) {
	return s.browse(s.newRequest("POST "+signInPath, url.Values{"key": {c.key}, "secret": {cmp.Or(c.token, c.secret)}}.Encode()))
}

// browse also returns the session's cookie, if the reply sets it.
func (s *scene) browse(req *http.Request) (cookie string, a answer) {
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	status, header, text := s.exchange(req)
	for _, set := range (&http.Response{Header: header}).Cookies() {
		if set.Name == console.Cookie {
			cookie = set.Value
		}
	}
	switch a.text = header.Get("Location") + "\n" + text; {
	case status == http.StatusUnauthorized, strings.HasPrefix(a.text, signInPath) && strings.Contains(a.text, "next="):
		a.verdict = unauthenticated
	case status == http.StatusForbidden:
		a.verdict = forbidden
	case status >= http.StatusBadRequest:
		a.verdict = failed
	default:
		a.verdict = served
	}
	return cookie, a
}
