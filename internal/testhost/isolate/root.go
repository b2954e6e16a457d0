package isolate

import "os"

// Skipper is the part of testing.TB that RequireRoot uses.
type Skipper interface {
	Helper()
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// RequireRoot skips the test without root. In CI and under `make test`, which sets
// SWITCHGATE_REQUIRE_ROOT, it fails instead: a skip there would pass for a result.
func RequireRoot(t Skipper) {
	t.Helper()
	if os.Geteuid() == 0 {
		return
	}
	const reason = "this needs root to create namespaces; `make test` and `make demo` use sudo for it"
	if os.Getenv("CI") == "true" || os.Getenv("SWITCHGATE_REQUIRE_ROOT") != "" {
		t.Fatalf(reason)
	}
	t.Skipf(reason)
}
