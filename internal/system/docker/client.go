// Package docker speaks to the host's own Docker daemon, and to no other, whatever the environment says.
package docker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"switchgate/internal/output/finding"
)

// Socket is the system daemon's address.
const Socket = "/run/docker.sock"

const pidFile = "/run/docker.pid"

// ErrNotFound is Docker's answer about an object that does not exist.
var ErrNotFound = errors.New("no such object")

// ErrSilent means that the daemon did not answer in time.
var ErrSilent = errors.New("no answer")

// newestAPI is the last minor version of the Engine API whose answers we know.
const newestAPI = 51

// Client calls the Engine API in the newest version that both sides know.
type Client struct {
	http http.Client
	// minor is that version, once the daemon has been asked.
	minor atomic.Int32
}

// New returns a client. It does not connect yet.
func New() *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", Socket)
	}
	return &Client{http: http.Client{Transport: &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 8}}}
}

// Running reports whether the daemon is up. Asking the socket would start it.
func Running() bool {
	text, _ := os.ReadFile(pidFile)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return err == nil && pid > 0 && syscall.Kill(pid, 0) == nil
}

// WithPatience returns a context in which a daemon that hangs fails a call after that long.
func WithPatience(ctx context.Context, patience time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, patience, &finding.NoVerdict{
		Dependency: "asking Docker", Cause: fmt.Errorf("%w within %s", ErrSilent, patience), Fix: "See why with: sudo systemctl status docker",
	})
}

// LiveRestore reports whether the daemon says that it leaves containers running while it is down.
func (c *Client) LiveRestore(ctx context.Context) bool {
	info, _ := c.get[struct{ LiveRestoreEnabled bool }](ctx, "/info")
	return info.LiveRestoreEnabled
}

func (c *Client) get[T any](ctx context.Context, path string) (result T, err error) {
	body, err := c.call(ctx, http.MethodGet, path, nil)
	if err == nil {
		err = json.Unmarshal(body, &result)
	}
	return result, err
}

func (c *Client) post[T any](ctx context.Context, path string, request T) error {
	body, err := json.Marshal(request)
	if err == nil {
		_, err = c.call(ctx, http.MethodPost, path, body)
	}
	return err
}

func (c *Client) act(ctx context.Context, path string) error {
	_, err := c.call(ctx, http.MethodPost, path, nil)
	return err
}

func (c *Client) remove(ctx context.Context, path string) error {
	if _, err := c.call(ctx, http.MethodDelete, path, nil); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

func (c *Client) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	answer, err := c.open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	return io.ReadAll(answer)
}

// open returns the body of a successful answer.
func (c *Client) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	version, err := c.version(ctx)
	if err != nil {
		return nil, err
	}
	response, err := c.send(ctx, method, version+path, body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusBadRequest {
		return response.Body, nil
	}
	defer response.Body.Close()
	operation, _, _ := strings.Cut(method+" "+path, "?")
	if response.StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("Docker: %s: %w", operation, ErrNotFound) //nolint:staticcheck // a name
	}
	reason, _ := io.ReadAll(response.Body)                                                               // The status stands in for a reason that cannot be read.
	return nil, fmt.Errorf("Docker refused %s: %s", operation, Explain(string(reason), response.Status)) //nolint:staticcheck // a name
}

// version returns the prefix of every path.
func (c *Client) version(ctx context.Context) (string, error) {
	if c.minor.Load() == 0 {
		response, err := c.send(ctx, http.MethodHead, "/_ping", nil)
		if err != nil {
			return "", err
		}
		response.Body.Close()
		theirs, err := strconv.ParseInt(strings.TrimPrefix(response.Header.Get("Api-Version"), "1."), 10, 32)
		if err != nil {
			return "", &finding.NoVerdict{Dependency: "asking Docker for its API version", Cause: err, Fix: "See why with: sudo systemctl status docker"}
		}
		c.minor.Store(min(int32(theirs), newestAPI))
	}
	return fmt.Sprintf("/v1.%d", c.minor.Load()), nil
}

func (c *Client) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://docker"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	switch {
	case err == nil:
		return response, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	return nil, &finding.NoVerdict{
		Dependency: "connecting to Docker", Cause: errors.Unwrap(err),
		Fix: "Run: sudo systemctl start docker. Rootless Docker is not supported.",
	}
}

func filter(key string, values ...string) string {
	encoded, _ := json.Marshal(map[string][]string{key: values})
	return "filters=" + url.QueryEscape(string(encoded))
}
