package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/docker"
)

const (
	// A container with no health check has to stay up this long; one that has crashed, longer.
	settleTime      = 750 * time.Millisecond
	settleAfterExit = 10 * time.Second
	// Many services exit a few times while their database starts. Docker's back-off makes this about six seconds.
	toleratedExits = 6
)

func serving(c docker.Container) bool {
	return c.State.Status == "running" && (c.State.Health == nil || c.State.Health.Status == "healthy")
}

// finished reports whether the container is a one-shot job that succeeded. A server exits 0 too, when it is stopped.
func finished(c docker.Container) bool {
	return c.State.Status == "exited" && c.State.ExitCode == 0 && !c.ReturnsAtBoot() && len(c.Bindings()) == 0
}

// failure says why a container will not become healthy, or is empty if it still may. exits counts from when we began to watch.
func failure(c docker.Container, exits int) string {
	switch {
	case c.State.Error != "" && !c.State.Running:
		return "could not start: " + docker.Explain(c.State.Error, "`sudo docker inspect "+c.Name+"` has the error")
	case c.State.OOMKilled && !c.State.Running:
		return "ran out of memory"
	case c.State.Status == "exited" && !finished(c), c.State.Status == "dead":
		return fmt.Sprintf("exited with status %d", c.State.ExitCode)
	case c.State.Status == "restarting" && exits >= toleratedExits && c.State.ExitCode == 0:
		return `keeps exiting with status 0; a one-shot service needs restart: "no"`
	case c.State.Status == "restarting" && exits >= toleratedExits:
		return fmt.Sprintf("keeps exiting with status %d", c.State.ExitCode)
	case c.State.Status == "running" && c.State.Health != nil && c.State.Health.Status == "unhealthy":
		return "fails its health check"
	}
	return ""
}

func ready(c docker.Container, exits int) bool {
	settle := settleTime
	if exits > 0 {
		settle = settleAfterExit
	}
	return finished(c) || serving(c) && (c.State.Health != nil || time.Since(c.State.StartedAt).Abs() >= settle)
}

func (h Host) unhealthy(ctx context.Context, container docker.Container, why string) error {
	fix := "Correct the service, and run the command again."
	// An undo may be about to remove the container, and its log with it.
	if log, err := h.Docker.Log(ctx, container); err == nil && len(log) > 0 {
		if path := h.keepLog(container.Service()+".log", log); path != "" {
			fix = "Its last output, which may hold secrets, is in " + path + "."
		}
	}
	return finding.Refusal{rule.Unhealthy.At(rule.Place{Service: container.Service()}, container.Service()+" "+why, fix)}
}

// blame puts the service at fault before Compose's own failure.
func (h Host) blame(ctx context.Context, target Target, cause error) error {
	containers, _ := h.Docker.Containers(ctx, h.Store.Stack)
	for _, container := range containers {
		service, _ := target.Release.Service(container.Service())
		stoppedByUs := container.State.Error == "" && container.State.ExitCode > 128
		if why := failure(container, toleratedExits); why != "" && !stoppedByUs && target.runs(service.Name) && container.Config.Labels[hashLabel] == service.Hash {
			return errors.Join(h.unhealthy(ctx, container, why), cause)
		}
	}
	return cause
}

// AwaitHealthy returns once every service is healthy, has stayed up, or has finished with status 0.
func (h Host) AwaitHealthy(ctx context.Context, target Target, timeout time.Duration) error {
	earlierExits, announced := map[string]int{}, ""
	for start := time.Now(); ; {
		containers, err := h.Docker.Containers(ctx, h.Store.Stack)
		if err != nil {
			return err
		}
		containers = slices.DeleteFunc(containers, func(container docker.Container) bool { return !target.runs(container.Service()) })
		var waiting []docker.Container
		var names []string
		for _, container := range containers {
			if _, seen := earlierExits[container.ID]; !seen {
				earlierExits[container.ID] = container.RestartCount
			}
			exits := container.RestartCount - earlierExits[container.ID]
			if why := failure(container, exits); why != "" {
				return h.unhealthy(ctx, container, why)
			} else if !ready(container, exits) {
				waiting, names = append(waiting, container), append(names, container.Service())
			}
		}
		if len(waiting) == 0 {
			return target.complete(containers)
		}
		if time.Since(start) > timeout {
			return h.unhealthy(ctx, waiting[0], fmt.Sprintf("is not healthy after %s; --timeout allows longer", timeout))
		}
		if list := strings.Join(names, ", "); list != announced && time.Since(start) > settleTime {
			announced = list
			h.Progress("waiting for " + list)
		}
		if err := pause(ctx, min(time.Second, 20*time.Millisecond+time.Since(start)/20)); err != nil {
			return err
		}
	}
}

func (t Target) complete(containers []docker.Container) error {
	have := byService(containers)
	for name, run := range t.services {
		// A job that has completed may have been pruned.
		if len(have[name]) != run.replicas && !slices.Contains(t.Gap.Rerun, name) {
			return fmt.Errorf("%s has %d containers instead of %d", name, len(have[name]), run.replicas)
		}
	}
	return nil
}
