package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Event is something that happened to a container or an image.
type Event struct {
	Type, Action string
	TimeNano     int64
	Actor        struct {
		ID string
		// Attributes has a container's labels, and the name of its image.
		Attributes map[string]string
	}
}

// Time is when it happened.
func (e Event) Time() time.Time { return time.Unix(0, e.TimeNano) }

// Project is the Compose project of the container, or "". An image that Compose has built has the label too, but any stack may use it.
func (e Event) Project() string {
	if e.Type != "container" {
		return ""
	}
	return e.Actor.Attributes[ProjectLabel]
}

// Container returns as much of the container as the event tells.
func (e Event) Container() Container {
	container := Container{ID: e.Actor.ID, Created: e.Time()}
	container.Config.Labels, container.Config.Image = e.Actor.Attributes, e.Actor.Attributes["image"]
	container.State.StartedAt = e.Time()
	return container
}

// Recent returns the events of these actions among the last few hundred of the daemon's.
func (c *Client) Recent(ctx context.Context, actions ...string) ([]Event, error) {
	now := time.Now()
	body, err := c.open(ctx, http.MethodGet, fmt.Sprintf("/events?since=1&until=%d.%09d&%s", now.Unix(), now.Nanosecond(), filter("event", actions...)), nil)
	if err != nil {
		return nil, err
	}
	stream := EventStream{body, json.NewDecoder(body)}
	defer stream.Close()
	var events []Event
	for stream.decoder.More() {
		event, err := stream.Next()
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}

// EventStream is the daemon's events as they happen.
type EventStream struct {
	io.Closer
	decoder *json.Decoder
}

// Follow subscribes to these actions.
func (c *Client) Follow(ctx context.Context, actions ...string) (EventStream, error) {
	// The daemon may answer before it has subscribed, so the stream starts from a time.
	body, err := c.open(ctx, http.MethodGet, fmt.Sprintf("/events?since=%d&%s", time.Now().Unix(), filter("event", actions...)), nil)
	return EventStream{body, json.NewDecoder(body)}, err
}

// Next waits for an event.
func (s EventStream) Next() (event Event, err error) {
	err = s.decoder.Decode(&event)
	return event, err
}
