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
	"syscall"
	"time"

	"switchgate/internal/output/finding"
)

// Socket is the system daemon's address.
const Socket = "/run/docker.sock"

// ErrNotFound is Docker's answer about an object that does not exist.
var ErrNotFound = errors.New("no such object")

// ErrSilent means that the daemon did not answer in time.
var ErrSilent = errors.New("no answer")

// Client calls the Engine API without a version, so that every daemon answers in its own.
type Client struct {
	http http.Client
}

// New returns a client. It does not connect yet.
func New() *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", Socket)
	}
	return &Client{http.Client{Transport: &http.Transport{DialContext: dial, MaxIdleConnsPerHost: 8}}}
}

// Running reports whether the daemon is up. Asking the socket would start it.
func Running() bool {
	text, _ := os.ReadFile("/run/docker.pid")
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
	request, err := http.NewRequestWithContext(ctx, method, "http://docker"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, &finding.NoVerdict{
			Dependency: "connecting to Docker", Cause: errors.Unwrap(err),
			Fix: "Run: sudo systemctl start docker. Rootless Docker is not supported.",
		}
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	operation, _, _ := strings.Cut(method+" "+path, "?")
	switch {
	case response.StatusCode == http.StatusNotFound:
		return nil, fmt.Errorf("Docker: %s: %w", operation, ErrNotFound) //nolint:staticcheck // a name
	case response.StatusCode >= http.StatusBadRequest:
		return nil, fmt.Errorf("Docker refused %s: %s", operation, Explain(string(answer), response.Status)) //nolint:staticcheck // a name
	}
	return answer, err
}

func filter(key, value string) string {
	encoded, _ := json.Marshal(map[string][]string{key: {value}})
	return "filters=" + url.QueryEscape(string(encoded))
}
