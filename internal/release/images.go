package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

const (
	// tagRepository is under a domain that can never exist, so nobody can publish an image under a name of ours.
	tagRepository = "switchgate.invalid/"
	// oldTagRepository is what an earlier version used. Those tags are removed.
	oldTagRepository = "switchgate/"
	keeperLabel      = "switchgate.keeps-image-for"
)

// Image is an image by ID.
type Image struct {
	ID string `json:"id"`
	// Tag is our own name for it, which never moves. A container has it only if the user's name has moved on.
	Tag string `json:"tag"`
	// Name is the user's. It is empty in a release that an earlier version made.
	Name string `json:"name,omitempty"`

	// asVolume means that containers mount it, which they do by our tag.
	asVolume bool
}

// imageOf has the user's name in our tag, so that `docker ps` still says what it is.
func imageOf(stack, name, id string) Image {
	base, _, _ := strings.Cut(name, "@")
	base, _, _ = strings.Cut(path.Base(base), ":")
	tag := fmt.Sprintf("%s%s:%s.%.16s", tagRepository, strings.ToLower(base), stack, strings.TrimPrefix(id, "sha256:"))
	return Image{ID: id, Tag: tag, Name: name}
}

// ImageAt returns another version of the service's image.
func (s Service) ImageAt(stack, id string) Image {
	image := imageOf(stack, cmp.Or(s.Image.Name, s.Image.Tag), id)
	image.Name = s.Image.Name
	return image
}

// Images lists the images of the release's services and volumes.
func (r *Release) Images() []Image {
	var images []Image
	for _, service := range r.Services {
		if !service.Provider {
			images = append(images, service.ImageAt(r.Stack, service.Image.ID))
		}
		for _, mounted := range service.Mounted {
			mounted.asVolume = true
			images = append(images, mounted)
		}
	}
	return images
}

// ImagesOf lists the images of a stack's containers.
func ImagesOf(stack string, containers []docker.Container) []Image {
	var images []Image
	for _, container := range containers {
		images = append(images, imageOf(stack, userImageName(container), container.Image))
	}
	return images
}

func userImageName(container docker.Container) string {
	return cmp.Or(container.Config.Labels[imageLabel], container.Config.Image)
}

// pin gives each image our tag, unless it is gone.
func (h Host) pin(ctx context.Context, images ...Image) error {
	pinned := map[string]bool{}
	for _, image := range images {
		if pinned[image.Tag] {
			continue
		}
		pinned[image.Tag] = true
		if err := h.Docker.Tag(ctx, image.ID, image.Tag); err != nil && !errors.Is(err, docker.ErrNotFound) {
			return err
		}
	}
	return nil
}

// KeepImages holds on to the images that a rollback or a start may need, and lets go of all others.
func (h Host) KeepImages(ctx context.Context, wanted []Image) error {
	containers, err := h.Docker.Containers(ctx, h.Store.Stack)
	if err != nil {
		return err
	}
	inUse := func(id string) bool {
		return slices.ContainsFunc(containers, func(c docker.Container) bool { return c.Image == id })
	}
	var tagged, untagged, idle []Image
	looked := map[Image]bool{}
	for _, image := range wanted {
		if looked[image] {
			continue
		}
		looked[image] = true
		live, err := h.Docker.Image(ctx, image.ID)
		switch {
		case errors.Is(err, docker.ErrNotFound):
			continue
		case err != nil:
			return err
		case !inUse(image.ID):
			idle = append(idle, image)
		}
		// Beside a name of the user's, ours would only let `docker image prune --all` remove theirs.
		hasUsersName := slices.ContainsFunc(live.RepoTags, func(tag string) bool { return !isOurTag(tag) })
		if hasUsersName && !live.NeedsAName() && !runsUnder(containers, image.Tag) && !image.asVolume {
			continue
		}
		tagged = append(tagged, image)
		if !slices.Contains(live.RepoTags, image.Tag) {
			untagged = append(untagged, image)
		}
	}
	return errors.Join(h.pin(ctx, untagged...), h.syncKeepers(ctx, idle), h.untagAllBut(ctx, tagged, inUse))
}

func isOurTag(name string) bool {
	return strings.HasPrefix(name, tagRepository) || strings.HasPrefix(name, oldTagRepository)
}

// pinLastRun tags the image that a service last ran, where a prune or the next pull would otherwise delete it.
// The tag moves on with the service, so it holds one image at most.
func (h Host) pinLastRun(ctx context.Context, ran state.Ran) error {
	for service, last := range ran.Services {
		live, err := h.Docker.Image(ctx, last.Image())
		atRisk := len(live.RepoTags) == 0 || live.NeedsAName() && !slices.ContainsFunc(live.RepoTags, isOurTag)
		if err != nil || !atRisk {
			continue
		}
		image := imageOf(h.Store.Stack, last.Name, "ran-"+string(state.DigestOf([]byte(service))))
		image.ID = last.Image()
		if err := h.pin(ctx, image); err != nil {
			return err
		}
	}
	return nil
}

func runsUnder(containers []docker.Container, name string) bool {
	return slices.ContainsFunc(containers, func(container docker.Container) bool { return container.Config.Image == name })
}

// syncKeepers gives each idle image a container that never starts, since `docker image prune --all` spares only what one uses.
func (h Host) syncKeepers(ctx context.Context, idle []Image) error {
	keepers, err := h.Docker.Labelled(ctx, keeperLabel+"="+h.Store.Stack)
	errs, kept := []error{err}, map[string]bool{}
	for _, keeper := range keepers {
		kept[keeper.Image] = true
		if !slices.ContainsFunc(idle, func(image Image) bool { return image.ID == keeper.Image }) {
			errs = append(errs, h.Docker.RemoveIdle(ctx, keeper))
		}
	}
	for _, image := range idle {
		if kept[image.ID] {
			continue
		}
		kept[image.ID] = true
		name := fmt.Sprintf("switchgate-keep-%s-%.12s", h.Store.Stack, state.DigestOf([]byte(image.ID)))
		// An image that Compose built carries the project's label, which would make the keeper one of its containers.
		errs = append(errs, h.Docker.CreateIdle(ctx, name, image.ID, map[string]string{keeperLabel: h.Store.Stack, docker.ProjectLabel: ""}))
	}
	return errors.Join(errs...)
}

func (h Host) untagAllBut(ctx context.Context, wanted []Image, inUse func(id string) bool) error {
	var errs []error
	for _, repository := range []string{tagRepository, oldTagRepository} {
		images, err := h.Docker.Images(ctx, repository+"*:"+h.Store.Stack+".*")
		errs = append(errs, err)
		for _, image := range images {
			for _, tag := range image.RepoTags {
				ours := strings.HasPrefix(tag, repository) && strings.Contains(tag, ":"+h.Store.Stack+".")
				if !ours || slices.ContainsFunc(wanted, func(w Image) bool { return w.Tag == tag }) {
					continue
				}
				// Docker does not remove the last name of an image that a container has.
				if err := h.Docker.Untag(ctx, tag); !inUse(image.ID) {
					errs = append(errs, err)
				}
			}
		}
	}
	return errors.Join(errs...)
}
