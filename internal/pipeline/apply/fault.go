//go:build !faults

package apply

// faultPoint marks a place where the crash tests stop a run. In a release it is nothing.
func faultPoint() error { return nil }
