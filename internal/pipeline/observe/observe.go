// Package observe reads the host into plain values, and changes nothing.
// Each source has a deadline. One that does not answer is unknown, and the planner does what it can without it.
package observe

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"switchgate/internal/output/rule"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/systemd"
	"switchgate/nft"
	"switchgate/ufw"
)

// Answer is what a source said. If Err is set, the value is unknown.
type Answer[T any] struct {
	Value T
	Err   error
}

func answer[T any](value T, err error) Answer[T] { return Answer[T]{value, err} }

// How long each source may take.
const (
	// GatePatience is for a question to Docker that the gate can do without.
	GatePatience = 5 * time.Second
	// ReleasePatience is for one that a release depends on.
	ReleasePatience = 30 * time.Second

	// readAheadLife ends a read that was made before a wait.
	readAheadLife = time.Second

	ufwPatience     = 20 * time.Second
	systemdPatience = 20 * time.Second
)

// Observer holds the connections to the host's sources.
type Observer struct {
	Kernel  *nft.Conn
	Docker  *docker.Client
	Systemd systemd.Manager

	// filterAhead, if set, is a read of the filter table that began before it was needed.
	filterAhead   func() (ufw.Filter, error)
	aheadSince    time.Time
	aheadRevision string
	// suspect, if set, says whether an installed program may have been spoiled without a trace, as by a disk.
	suspect func() bool
	// dockerSilence is how long Docker has once failed to answer, so that other stacks need not wait as long again.
	dockerSilence Answer[time.Duration]
}

// RequireRoot refuses to go on as anyone else.
func RequireRoot() error {
	if os.Geteuid() != 0 {
		return rule.NotRoot.Refuse("this command needs root", "Run it with sudo.")
	}
	return nil
}

// New returns an observer, which needs root.
func New() (*Observer, error) {
	if err := RequireRoot(); err != nil {
		return nil, err
	}
	kernel, err := nft.Dial()
	if err != nil {
		return nil, err
	}
	return &Observer{Kernel: kernel, Docker: docker.New()}, nil
}

// Close disconnects.
func (o *Observer) Close() {
	o.Systemd.Close()
	o.Kernel.Close()
}

// ReadAhead starts to read UFW's table, which takes a process, while the caller does other work.
func (o *Observer) ReadAhead(ctx context.Context) {
	// What another run is about to change is not worth reading.
	if state.HostMutex.Busy() {
		return
	}
	o.aheadSince, o.aheadRevision = time.Now(), ufw.Revision()
	read := sync.OnceValues(func() (ufw.Filter, error) { return readFilter(ctx) })
	go func() { _, _ = read() }()
	o.filterAhead = read
}

// VerifyPrograms has each observation hold the installed programs against their checksums.
func (o *Observer) VerifyPrograms() { o.suspect = func() bool { return true } }

// ComparePrograms is VerifyPrograms only if a copy differs from the binary at hand. That is quicker to learn, and begins now.
func (o *Observer) ComparePrograms() {
	o.suspect = sync.OnceValue(func() bool {
		programs := ReadPrograms()
		return programs.Main.differs() || programs.Agent.differs()
	})
	go o.suspect()
}

// DropReadAhead is for when the table may have changed since ReadAhead.
func (o *Observer) DropReadAhead() { o.filterAhead = nil }

func (o *Observer) filter(ctx context.Context) (ufw.Filter, error) {
	if o.filterAhead != nil && time.Since(o.aheadSince) < readAheadLife && o.aheadRevision == ufw.Revision() {
		return o.filterAhead()
	}
	return readFilter(ctx)
}

func readFilter(ctx context.Context) (ufw.Filter, error) {
	ctx, cancel := context.WithTimeout(ctx, ufwPatience)
	defer cancel()
	return ufw.ReadFilter(ctx)
}

// askDocker puts a question under a deadline.
func (o *Observer) askDocker[T any](ctx context.Context, patience time.Duration, question func(context.Context) (T, error)) Answer[T] {
	if patience <= o.dockerSilence.Value {
		return Answer[T]{Err: o.dockerSilence.Err}
	}
	ctx, cancel := docker.WithPatience(ctx, patience)
	defer cancel()
	said := answer(question(ctx))
	if cause := context.Cause(ctx); said.Err != nil && errors.Is(cause, docker.ErrSilent) {
		said.Err, o.dockerSilence = cause, answer(patience, cause)
	}
	return said
}

func (o *Observer) unitActive(ctx context.Context, unit string) Answer[bool] {
	ctx, cancel := context.WithTimeout(ctx, systemdPatience)
	defer cancel()
	activeState, err := o.Systemd.ActiveState(ctx, unit)
	return answer(activeState == "active", err)
}
