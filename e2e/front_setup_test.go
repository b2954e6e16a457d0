package e2e

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

const (
	frontConfig    = stateDir + "/services/web/nginx.conf"
	frontContainer = "switchyard-web-1"
	hopTokenHeader = "X-Switchyard-Proxy-Token"

	// frontOverride makes the example's web a front. The tests themselves serve api's port.
	frontOverride = `services:
  web:
    image: nginx:local
    command: !reset null
    x-switchgate: {role: front, upstream: "api:8080", max-body: 16k, rate: 10}
  api:
    command: sleep 1000d
`
)

// frontedServer is the example behind nginx, with an application that answers with the headers that it got.
type frontedServer struct {
	*harness.Server
	t *testing.T
}

func layOutFront(t *testing.T) frontedServer {
	t.Parallel()
	s := frontedServer{harness.Up(t), t}
	s.WriteFile(harness.StackDir+"/switchgate.yaml", frontOverride, 0o644)
	return s
}

func (s frontedServer) install() {
	installBoth(s.t, s.Server)
	listener, err := s.FromContainer("switchyard-api-1").Listen(":8080")
	if err != nil {
		s.t.Fatal(err)
	}
	application := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_ = json.NewEncoder(w).Encode(r.Header)
	})}
	go func() { _ = application.Serve(listener) }()
	s.t.Cleanup(func() { application.Close() })
	s.awaitStatus(testhost.Proxy, http.StatusOK, "the front serves the proxy")
}

func (s frontedServer) in(t *testing.T) frontedServer { return frontedServer{s.With(t), t} }

func hopHeaders(token, user string) http.Header {
	return http.Header{hopTokenHeader: {token}, "Remote-User": {user}}
}

// askOver sends one request on a connection of its own. The status is 0 if there was no answer.
func askOver(dial func() (net.Conn, error), url string, header http.Header, body io.Reader) (status int, answer string) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	request.Header = header
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return dial() }}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	var text strings.Builder
	if _, err := io.Copy(&text, response.Body); err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, text.String()
}

func (s frontedServer) ask(from testhost.Place, header http.Header, body io.Reader) (status int, answer string) {
	network := s.From(from)
	return askOver(func() (net.Conn, error) { return network.Dial("tcp", harness.Web, 500*time.Millisecond) }, "http://"+harness.Web, header, body)
}

func (s frontedServer) awaitStatus(from testhost.Place, want int, what string) {
	s.t.Helper()
	s.Eventually(what, func() bool {
		status, _ := s.ask(from, hopHeaders(s.Token, "poller"), nil)
		return status == want
	})
}

// editFront changes nginx's configuration behind switchgate's back.
func (s frontedServer) editFront(old, replacement string) {
	s.t.Helper()
	editFile(s.t, s.Server, frontConfig, old, replacement)
	s.Shell(`kill -HUP "$(docker inspect --format '{{.State.Pid}}' "$1")"`, frontContainer)
}
