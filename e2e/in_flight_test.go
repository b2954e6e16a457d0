package e2e

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"switchgate/e2e/harness"
)

// Docker finishes a request though its client is dead, so an undo that looks too early sees nothing to do.
func TestUndoOutlastsWhatDockerWasAskedToDo(t *testing.T) {
	t.Parallel()
	s := newSubject(t)
	// Without an init, sleep ignores SIGTERM, so Docker goes on stopping it for the whole grace period.
	const grace = 4 * time.Second
	s.WriteFile(harness.StackDir+"/switchgate.yaml", fmt.Sprintf(`services: {other: {init: false, stop_grace_period: %s}}`, grace), 0o644)
	s.install(running)
	s.configure(updated)
	interrupt := func(signal syscall.Signal, during string, begun func() bool, lasts time.Duration) {
		process := s.Start(s.Command("install-systemd"))
		// Eventually looks too seldom to catch a creation while it lasts.
		for deadline := time.Now().Add(time.Minute); !begun(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%s never began", during)
			}
		}
		over := time.After(lasts)
		process.Signal(signal)
		process.Wait()
		s.recover()
		<-over
		when := fmt.Sprintf("%s during %s", signal, during)
		requireSame(t, when, running, s.observe(when))
	}

	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		layers := s.countLayers()
		interrupt(signal, "a container's creation", func() bool { return s.countLayers() > layers }, time.Second/2)

		since := s.Run("date", "+%s.%N")
		interrupt(signal, "a container's stop", func() bool {
			return s.Shell(`docker events --since="$1" --until="$(date +%s.%N)" --filter=event=kill`, since) != ""
		}, grace+time.Second)
	}
}

// countLayers rises as soon as Docker begins to create a container.
func (s *subject) countLayers() (count int) {
	if err := s.Inside(func() error {
		layers, err := os.ReadDir("/var/lib/docker/overlay2")
		count = len(layers)
		return err
	}); err != nil {
		s.t.Fatal(err)
	}
	return count
}
