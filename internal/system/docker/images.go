package docker

import (
	"context"
	"net/url"
	"strings"
)

// Image is the part of `docker image inspect` that we read.
type Image struct {
	ID       string `json:"Id"`
	RepoTags []string
	Config   struct{ Env []string }
}

// Image looks up an image by name or ID. The error wraps ErrNotFound if it is not on the host.
func (c *Client) Image(ctx context.Context, name string) (Image, error) {
	return c.get[Image](ctx, "/images/"+(&url.URL{Path: name}).EscapedPath()+"/json")
}

// Tags lists the tags that match a pattern such as "repository/*:prefix*".
func (c *Client) Tags(ctx context.Context, pattern string) ([]string, error) {
	images, err := c.get[[]Image](ctx, "/images/json?"+filter("reference", pattern))
	var tags []string
	for _, image := range images {
		tags = append(tags, image.RepoTags...)
	}
	return tags, err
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
