package preflight_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/report"
	"switchgate/preflight"
)

// canary is a secret that is also a valid name, path and host, so that it gets as far as any value can.
var canary = strings.Join([]string{"zq7", "canary", "4k9w", "2x8v", "5j3m", "6h1p", "0r7t", "9d2f"}, "")

// outputs returns everything that the check can print about a stack.
func (s *stack) outputs() string {
	var out bytes.Buffer
	deployment, findings := s.load()
	if deployment != nil {
		if !findings.Blocks() {
			report.Ports(&out, deployment.Policy.Ports)
		}
		findings = slices.Concat(findings, preflight.Audit(s.t.Context(), deployment))
		fmt.Fprintf(&out, "%v %+v %#v", deployment.Published, deployment.Policy, deployment.Env)
	}
	for _, print := range []func(finding.List){
		func(l finding.List) { report.Findings(&out, l) },
		func(l finding.List) { report.SARIF(&out, l) },
		func(l finding.List) { must(s.t, json.NewEncoder(&out).Encode(l)) },
	} {
		print(findings)
	}
	return out.String()
}

func (s *stack) wantNoCanary() {
	s.t.Helper()
	if output := s.outputs(); strings.Contains(output, canary[3:13]) {
		s.t.Fatalf("the canary shows:\n%s", output)
	}
}

func TestNoKeyShowsItsValue(t *testing.T) {
	s := lay(t, "switchyard", appendEnv("COMPOSE_PROFILES=\nGITSWARM_REMOTE=\nFORGEMIND_JIRA_PROJECT=\nAPI_PORT=\nOPEN_PILOT_ALLOWED_COMMANDS=\n"))
	clean := s.read(".env")
	for line := range strings.Lines(clean) {
		key, _, _ := strings.Cut(line, "=")
		for _, form := range []string{"%s", "'%s", "a$%s", "${%s", "a\n%s=", "https://u:%s@h/?q"} {
			all(file(".env", clean), env(key+"="+fmt.Sprintf(form, canary)))(s)
			s.wantNoCanary()
		}
	}
}

// FuzzSecretStaysHidden puts a secret in the env file, and lets the fuzzer refer to it and write all around it.
func FuzzSecretStaysHidden(f *testing.F) {
	for _, attributes := range []string{
		"image: $S_TOKEN", "user: '7', volumes: ['/srv/$S_TOKEN:/$S_TOKEN']", "ports: ['$S_TOKEN']", "networks: [$S_TOKEN]", "env_file: $S_TOKEN",
		"depends_on: [$S_TOKEN]", "extends: {file: $S_TOKEN, service: a}", "cpus: $S_TOKEN", "environment: [$S_TOKEN, ${S_TOKEN}_PASSWORD=a]",
		"network_mode: 'container:$S_TOKEN'", "stop_grace_period: $S_TOKEN", "volumes: [{type: $S_TOKEN}]", "pid: $S_TOKEN, cap_add: [$S_TOKEN]",
		"x-switchgate: {role: $S_TOKEN, accept: {privileged: $S_TOKEN}, allow: [{port: $S_TOKEN, from: $S_TOKEN, interface: $S_TOKEN}]}",
		"x-switchgate: {role: agent}, volumes: ['./$S_TOKEN:/secrets'], command: '--password $S_TOKEN'",
	} {
		f.Add("", "", "services: {web: {"+attributes+"}}")
	}
	f.Add("A=\"", "\"x\nB=${", "name: $S_TOKEN")
	f.Add("", "", "name: $S_TOKEN")
	f.Add("\uFEFF", "$x #\r", "include: [$S_TOKEN]")
	f.Add("", "\nCOMPOSE_PROJECT_NAME=$S_TOKEN\nCOMPOSE_FILE=$S_TOKEN", "networks: {default: {name: $S_TOKEN, driver: $S_TOKEN}}")
	f.Add("", "", "networks: {default: {ipam: {config: [{subnet: $S_TOKEN}]}, driver_opts: {com.docker.network.bridge.name: $S_TOKEN}}}")
	f.Fuzz(func(t *testing.T, before, after, compose string) {
		lay(t, "plain", appendEnv(before+"\nS_TOKEN="+canary+after), overlay(compose)).wantNoCanary()
	})
}
