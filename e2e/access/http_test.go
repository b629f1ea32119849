package access

import (
	"encoding/base64"
	"io"
	"net/http"
	"strings"
)

// route is a request such as "POST /v1/keys", which may have a query.
func route(request, body string) operation {
	name, _, _ := strings.Cut(request, "?")
	return operation{name, func(s *scene, c caller) answer { return s.call(c, request, body) }}
}

// withTokenInQuery is route as a browser calls it, for which a key first mints a token of all its grants.
func withTokenInQuery(request string) operation {
	return operation{request, func(s *scene, c caller) answer {
		if self := s.call(c, "GET /v1/caller", ""); c.token == "" && self.verdict == served {
			_, grants, _ := strings.Cut(self.text, `"grants":`)
			c.token = field(s.mustAs(c, "POST /v1/tokens", `{"grants":`+grants), "token")
		}
		return s.call(caller{}, request+"?token="+c.token, "")
	}}
}

func (s *scene) newRequest(request, body string) *http.Request {
	method, path, _ := strings.Cut(s.fill(request), " ")
	req, err := http.NewRequestWithContext(s.Context(), method, s.broker.HTTP()+path, strings.NewReader(s.fill(body)))
	s.ok(err)
	return req
}

func (s *scene) call(c caller, request, body string) answer {
	req := s.newRequest(request, body)
	if header := c.authorization(); header != "" {
		req.Header.Set("Authorization", header)
	}
	status, _, text := s.exchange(req)
	switch {
	case status == http.StatusUnauthorized:
		return answer{unauthenticated, text}
	case field(text, "code") == string(forbidden): // also of a message in a batch
		return answer{forbidden, text}
	case status >= 300 || strings.Contains(text, `"error":{`):
		return answer{failed, text}
	default:
		return answer{served, text}
	}
}

// exchange reads an event stream until it has what the row shows, and any other reply to its end.
func (s *scene) exchange(req *http.Request) (status int, header http.Header, text string) {
	resp, err := s.http.Do(req)
	s.ok(err)
	defer resp.Body.Close()
	var body strings.Builder
	if resp.Header.Get("Content-Type") != "text/event-stream" {
		_, err = io.Copy(&body, resp.Body)
	}
	for resp.Header.Get("Content-Type") == "text/event-stream" && err == nil && !strings.Contains(body.String(), s.row.shows) {
		_, err = io.CopyN(&body, resp.Body, 1)
	}
	s.ok(err)
	return resp.StatusCode, resp.Header, body.String()
}

// authorization returns the header for HTTP and the native protocol, or "".
func (c caller) authorization() string {
	switch {
	case c.token != "":
		return "Bearer " + c.token
	case c.key != "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(c.key+":"+c.secret))
	default:
		return ""
	}
}
