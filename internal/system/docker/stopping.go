package docker

import (
	"context"
	"errors"
	"time"
)

const (
	defaultGrace = 10 * time.Second
	// killPatience is for the SIGKILL that ends a grace period to take effect.
	killPatience = 5 * time.Second
)

// AwaitStops waits for the project's containers that Docker is in the middle of stopping.
// They inspect as running, so only the daemon's recent events give them away.
func (c *Client) AwaitStops(ctx context.Context, project string) error {
	signalled, err := c.lastSignals(ctx)
	if err != nil {
		return err
	}
	containers, err := c.Containers(ctx, project)
	for _, container := range containers {
		if at := signalled[container.ID]; err == nil && container.State.Running && at.After(container.State.StartedAt) {
			err = c.awaitExit(ctx, container, at.Add(container.grace()+killPatience))
		}
	}
	return err
}

func (c Container) grace() time.Duration {
	if c.Config.StopTimeout == nil {
		return defaultGrace
	}
	return time.Duration(*c.Config.StopTimeout) * time.Second
}

// lastSignals returns, by container ID, when Docker last sent it a signal.
func (c *Client) lastSignals(ctx context.Context) (map[string]time.Time, error) {
	events, err := c.Recent(ctx, "kill")
	signalled := map[string]time.Time{}
	for _, event := range events {
		signalled[event.Actor.ID] = event.Time()
	}
	return signalled, err
}

// awaitExit lets a container be that outlives the deadline: its signal was no stop.
func (c *Client) awaitExit(ctx context.Context, container Container, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := c.act(ctx, "/containers/"+container.ID+"/wait"); !errors.Is(err, ErrNotFound) && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
