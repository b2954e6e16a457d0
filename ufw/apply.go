package ufw

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"switchgate/internal/system/safefile"
)

const lockPath = "/run/ufw.lock"

// Apply meets the request, and returns once files and kernel have been read back.
// It first goes by filter, which may be out of date: reading it anew would wait for the kernel to finish the nft change.
func (r Request) Apply(ctx context.Context, filter Filter) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("other ufw commands have kept UFW busy for a minute"))
	defer cancel()
	for {
		rivals, err := r.applyLocked(ctx, filter)
		if err != nil || len(rivals) == 0 {
			return err
		}
		// The ufw command reads its files before it takes the lock, so one that is waiting now may undo what we wrote.
		if !awaitExit(ctx, rivals) {
			return nil
		}
		if filter, err = ReadFilter(ctx); err != nil {
			return err
		}
	}
}

// applyLocked works under UFW's own lock. It returns the ufw commands that may have read the files before it changed them.
func (r Request) applyLocked(ctx context.Context, filter Filter) (rivals []int, err error) {
	unlock, waited, err := lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	wrote := false
	// One pass writes and the next confirms. A forced replacement takes one more.
	for pass := range 5 {
		if pass > 0 || waited {
			if filter, err = ReadFilter(ctx); err != nil {
				return nil, err
			}
		}
		host, err := Observe(ctx, filter, slices.Concat(r.Want, r.Leased))
		if err != nil {
			return nil, err
		}
		plan, err := r.Plan(host)
		if err != nil {
			return nil, err
		}
		if !plan.Changes() && pass > 0 {
			if wrote {
				rivals = runningCommands()
			}
			return rivals, nil
		}
		wrote = wrote || plan.Changes()
		for _, e := range plan.edits {
			if err := e.apply(ctx); err != nil && pass > 0 {
				return nil, err
			}
		}
	}
	return nil, errors.New("UFW's rules do not read back as they were written")
}

func (e edit) apply(ctx context.Context) error {
	for _, rule := range e.overrides {
		_ = e.family.restore(ctx, []string{"-D " + rule}) // it may never have been loaded
	}
	if e.text != "" {
		if err := rewrite(e.family.rulesFile(), e.text); err != nil {
			return err
		}
	}
	if len(e.overrides) > 0 {
		return nil // the commands were planned for a kernel that we have just changed
	}
	return e.family.restore(ctx, e.commands)
}

// rewrite keeps the owner and mode that the administrator gave the file.
func rewrite(path, text string) error {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return safefile.WriteFrom(path, strings.NewReader(text), os.FileMode(stat.Mode).Perm(), safefile.Owner{UID: int(stat.Uid), GID: int(stat.Gid)})
}

// lock takes the fcntl lock that the ufw command waits for.
func lock(ctx context.Context) (unlock func(), waited bool, err error) {
	file, err := os.OpenFile(lockPath, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, false, err
	}
	for unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) != nil {
		select {
		case <-ctx.Done():
			file.Close()
			return nil, true, context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
			waited = true
		}
	}
	return func() { file.Close() }, waited, nil
}
