package guard

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"switchgate/internal/gate/policy"
)

// socketPath is in a directory that only root can enter.
const socketPath = "/run/switchgate/guard.sock"

// request asks the guard to enforce a gate. When the connection ends, the guard returns to the stored one.
type request struct {
	Gate policy.Gate `json:"gate"`
	// Recover asks for a recovery run if the connection ends with the stack's work unfinished.
	Recover bool `json:"recover"`
}

type response struct {
	Error string `json:"error,omitempty"`
}

// ErrNotRunning means that no guard answered.
var ErrNotRunning = errors.New("the guard is not running")

// Client is an installer's line to the guard. Keep it open until the run has committed.
type Client struct {
	Recover bool
	conn    net.Conn
}

// Running reports whether a guard is listening.
func Running() bool {
	conn, err := net.Dial("unix", socketPath)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Enforce returns once the guard has loaded gate and read it back.
func (c *Client) Enforce(gate policy.Gate) error {
	var answer response
	// A second try finds a guard that has restarted since the last request.
	for range 2 {
		if err := c.exchange(request{gate, c.Recover}, &answer); err != nil {
			c.Close()
			continue
		}
		if answer.Error != "" {
			return fmt.Errorf("the guard could not load the gate: %s", answer.Error)
		}
		return nil
	}
	return ErrNotRunning
}

func (c *Client) exchange(question request, answer *response) (err error) {
	if c.conn == nil {
		if c.conn, err = net.Dial("unix", socketPath); err != nil {
			return err
		}
	}
	_ = c.conn.SetDeadline(time.Now().Add(2 * time.Minute))
	if err := json.NewEncoder(c.conn).Encode(question); err != nil {
		return err
	}
	return json.NewDecoder(c.conn).Decode(answer)
}

// Close ends the connection.
func (c *Client) Close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// Connected reports whether the guard that answered last is still there.
func (c *Client) Connected() bool {
	unixConn, ok := c.conn.(*net.UnixConn)
	if !ok {
		return false
	}
	raw, err := unixConn.SyscallConn()
	if err == nil {
		// The guard never speaks first, so anything but "no data yet" is the end of the connection.
		_ = raw.Control(func(fd uintptr) { _, _, err = unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_DONTWAIT|unix.MSG_PEEK) })
	}
	return errors.Is(err, unix.EAGAIN)
}
