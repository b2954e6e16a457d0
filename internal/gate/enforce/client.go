package enforce

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"switchgate/internal/state"
	"switchgate/nft"
	"switchgate/ufw"
)

// SocketPath is where the guard listens. Only root can enter its directory.
const SocketPath = state.RunDir + "/gate.sock"

// Request asks the guard to bring one layer in line with the records.
type Request string

// The requests.
const (
	LoadGate     Request = "load"
	JudgeBridges Request = "judge"
	// Watch only says that the connection is a run's. It has no response.
	Watch Request = "watch"
)

// Response is the guard's answer, which it gives once it has read the result back.
type Response struct {
	Error string `json:"error,omitempty"`
}

const (
	// closingPatience is how long a closing waits for the guard, or for another load, before it goes ahead alone.
	closingPatience = time.Second
	guardPatience   = 45 * time.Second
)

var (
	errNoGuard = errors.New("the guard is not running")
	errSilent  = errors.New("the guard does not answer")
)

// Client loads the gate through the guard, which alone can change the held table, or by itself if no guard runs.
type Client struct {
	Kernel  *nft.Conn
	guard   net.Conn
	watched bool
}

// GuardRunning reports whether a guard is listening.
func GuardRunning() bool {
	conn, err := net.Dial("unix", SocketPath)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Watch puts the guard on watch for the end of this process. Recovery does not ask for that, or its failure would start it again at once.
func (c *Client) Watch() {
	c.watched = true
	c.connect()
}

func (c *Client) connect() {
	if c.guard != nil {
		return
	}
	c.guard, _ = net.Dial("unix", SocketPath) // With no guard, the client loads the gate by itself.
	if c.guard != nil && c.watched {
		_ = json.NewEncoder(c.guard).Encode(Watch) // The next request finds a guard that has gone.
	}
}

// Close ends the connection.
func (c *Client) Close() {
	if c.guard != nil {
		c.guard.Close()
		c.guard = nil
	}
}

// Load returns once the gate is in the kernel, and has been read back.
func (c *Client) Load() error {
	err := c.ask(LoadGate, guardPatience)
	if errors.Is(err, errNoGuard) {
		return c.loadOrdinaryTable()
	}
	return err
}

// LoadClosing is Load for taking access away, which the ordinary table does by itself, since a packet must pass both.
func (c *Client) LoadClosing() error {
	if c.ask(LoadGate, closingPatience) == nil {
		return nil
	}
	return c.loadOrdinaryTable()
}

// JudgeBridges puts UFW in charge of the bridges of every stack.
func (c *Client) JudgeBridges(ctx context.Context) error {
	err := c.ask(JudgeBridges, guardPatience)
	if !errors.Is(err, errNoGuard) {
		return err
	}
	stacks, err := state.Host.Snapshots()
	if err != nil {
		return err
	}
	_, err = ufw.SyncForwarding(ctx, ufw.Bridges(state.Gates(stacks)...))
	return err
}

func (c *Client) loadOrdinaryTable() error {
	// The lock keeps an older view of the records from being loaded over a newer one.
	ctx, cancel := context.WithTimeout(context.Background(), closingPatience)
	defer cancel()
	if lock, err := state.GateMutex.Lock(ctx, func() {}); err == nil {
		defer lock.Close()
	}
	stacks, err := state.Host.Snapshots()
	if err != nil {
		return err
	}
	if _, err := Tables(c.Kernel, Compile(stacks)); err != nil {
		return err
	}
	Loaded(stacks)
	return nil
}

func (c *Client) ask(request Request, patience time.Duration) error {
	// A second try finds a guard that has restarted since the last request.
	for range 2 {
		c.connect()
		if c.guard == nil {
			break
		}
		response, err := c.exchange(request, patience)
		switch {
		case err == nil && response.Error == "":
			return nil
		case err == nil:
			return fmt.Errorf("the guard could not load the gate: %s", response.Error)
		}
		c.Close()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return errSilent
		}
	}
	return errNoGuard
}

func (c *Client) exchange(request Request, patience time.Duration) (response Response, err error) {
	_ = c.guard.SetDeadline(time.Now().Add(patience))
	if err := json.NewEncoder(c.guard).Encode(request); err != nil {
		return response, err
	}
	err = json.NewDecoder(c.guard).Decode(&response)
	return response, err
}
