package docker

import (
	"context"
	"encoding/json"
	"net/url"
	"strings"
	"time"
)

// Image is the part of `docker image inspect` that we read.
type Image struct {
	ID       string `json:"Id"`
	RepoTags []string
	// Created is text here, and a number in a list of images.
	Created  json.RawMessage
	Config   struct{ Env []string }
	Metadata struct{ LastTagTime time.Time }
	// Descriptor is set only by the containerd image store.
	Descriptor *struct{}
}

// BuiltAfter reports whether the image is the more recent of the two. Both must have been looked up one by one.
func (i Image) BuiltAfter(other Image) bool {
	var built, otherBuilt time.Time
	return json.Unmarshal(i.Created, &built) == nil && json.Unmarshal(other.Created, &otherBuilt) == nil && built.After(otherBuilt)
}

// NeedsAName reports whether the store may drop the image once it has no name, even while a container uses it.
func (i Image) NeedsAName() bool { return i.Descriptor != nil }

// Image looks up an image by name or ID. The error wraps ErrNotFound if it is not on the host.
func (c *Client) Image(ctx context.Context, name string) (Image, error) {
	return c.get[Image](ctx, "/images/"+(&url.URL{Path: name}).EscapedPath()+"/json")
}

// Images lists the images that have a tag which matches a pattern such as "repository/*:prefix*".
func (c *Client) Images(ctx context.Context, pattern string) ([]Image, error) {
	return c.get[[]Image](ctx, "/images/json?"+filter("reference", pattern))
}

// Tag gives an image another name.
func (c *Client) Tag(ctx context.Context, id, name string) error {
	repository, tag, _ := strings.Cut(name, ":")
	return c.act(ctx, "/images/"+id+"/tag?"+url.Values{"repo": {repository}, "tag": {tag}}.Encode())
}

// Untag removes a name, and the image if it has no other.
func (c *Client) Untag(ctx context.Context, name string) error {
	return c.remove(ctx, "/images/"+name+"?noprune=1")
}

// CreateIdle creates a container that is never started.
func (c *Client) CreateIdle(ctx context.Context, name, image string, labels map[string]string, binds ...string) error {
	type hostConfig struct {
		NetworkMode string
		Binds       []string
	}
	return c.post(ctx, "/containers/create?name="+url.QueryEscape(name), struct {
		Image      string
		Entrypoint []string
		Labels     map[string]string
		HostConfig hostConfig
	}{image, []string{"/never-started"}, labels, hostConfig{"none", binds}})
}

// RemoveIdle removes such a container, with the empty volumes that its image asked for.
func (c *Client) RemoveIdle(ctx context.Context, container Container) error {
	return c.remove(ctx, "/containers/"+container.ID+"?v=1")
}
