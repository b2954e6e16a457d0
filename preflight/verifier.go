package preflight

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"switchgate/internal/rule"
)

const maxCommandTimeout = 10 * time.Minute

var verifierCaps = []struct {
	key string
	max uint64
}{
	{"SWITCHYARD_VERIFIER_CONCURRENCY", 1},
	{"SWITCHYARD_VERIFIER_OUTPUT_BYTES", 16 << 20},
	{"SWITCHYARD_VERIFIER_SNAPSHOT_MAX_FILES", 100_000},
	{"SWITCHYARD_VERIFIER_SNAPSHOT_MAX_BYTES", 1 << 30},
}

func (a *auditor) checkVerifier() {
	for _, s := range a.settings() {
		if s.value != "" {
			a.checkVerifierCap(s)
		}
	}
	service, ok := a.Model.Project.Services[verifierService]
	if !ok {
		return
	}
	if a.hasWayOut(service) {
		a.Add(rule.Verifier, a.Model.Place(verifierService, "networks"), "the verifier runs untrusted code, and is on a network that is not internal",
			"Attach it only to a network of this stack with `internal: true`.")
	}
	if len(service.Ports) > 0 {
		a.Add(rule.Verifier, a.Model.Place(verifierService, "ports"), "the verifier has no authentication, and publishes ports", "Remove `ports`.")
	}
	if len(service.CapAdd) > 0 || len(loosenings(service)) > 0 {
		a.Add(rule.Verifier, a.Model.Place(verifierService, "cap_add"), "the verifier has added capabilities or host access", "Remove cap_add, host namespaces and unconfined options.")
	}
	if missing := missingHardening(service); len(missing) > 0 {
		a.Add(rule.Verifier, a.Model.Place(verifierService), "the verifier is not hardened and capped", "Add "+strings.Join(missing, ", ")+".")
	}
}

func (a *auditor) checkVerifierCap(s setting) {
	for _, limit := range verifierCaps {
		if n, err := strconv.ParseUint(s.value, 10, 64); s.key == limit.key && (err != nil || n < 1 || n > limit.max) {
			a.Add(rule.Verifier, s.place, fmt.Sprintf("%s must be a number from 1 to %d", s.key, limit.max), "Correct the value, or remove the key.")
		}
	}
	if s.key != "OPEN_PILOT_COMMAND_TIMEOUT" {
		return
	}
	timeout, err := time.ParseDuration(s.value)
	if err != nil {
		timeout, _ = time.ParseDuration(s.value + "s") // a bare number is seconds
	}
	if timeout <= 0 || timeout > maxCommandTimeout {
		a.Add(rule.Verifier, s.place, s.key+" must be a duration of at most 10m", "Write it as in 120s.")
	}
}
