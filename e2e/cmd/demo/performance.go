package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"

	"switchgate/internal/testhost"
)

// performance stands in for a test, so that the demo can use the test host.
type performance struct {
	failed   bool
	cleanups []func()
}

// perform runs script, then its cleanups, and reports whether nothing failed.
func perform(script func(testhost.TB)) bool {
	p := new(performance)
	done := make(chan struct{})
	go func() {
		defer close(done)
		script(p)
	}()
	<-done
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
	return !p.failed
}

func (p *performance) Helper() {}

func (p *performance) Cleanup(cleanup func()) { p.cleanups = append(p.cleanups, cleanup) }

func (p *performance) Logf(format string, args ...any) {
	fmt.Println(indent(fmt.Sprintf(format, args...)))
}

func (p *performance) Errorf(format string, args ...any) {
	p.failed = true
	fmt.Fprintln(os.Stderr, "demo:", fmt.Sprintf(format, args...))
}

func (p *performance) Fatalf(format string, args ...any) {
	p.Errorf(format, args...)
	runtime.Goexit()
}

func (p *performance) Skipf(format string, args ...any) { p.Fatalf(format, args...) }
