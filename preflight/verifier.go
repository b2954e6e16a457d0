package preflight

import (
	"strings"

	"switchgate/internal/agent/verifier"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
)

func (a *auditor) checkVerifier() {
	a.checkVerifierLimits()
	service, ok := a.Model.Project.Services[verifierService]
	if !ok {
		return
	}
	if a.HasWayOut(service) {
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

// checkVerifierLimits takes the settings one at a time, since each service may get a value of its own.
func (a *auditor) checkVerifierLimits() {
	for _, s := range a.settings() {
		if !verifier.IsLimit(s.key) {
			continue
		}
		_, err := verifier.ParseSettings(func(key string) (string, bool) {
			if key != s.key {
				return "", false
			}
			return s.value, true
		})
		for _, f := range finding.Of(err) {
			a.Add(rule.Verifier, s.place, f.Message, f.Fix)
		}
	}
}
