package preflight_test

import (
	"slices"
	"strings"
	"testing"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/preflight"
)

// breach is one way to break a rule. The stack passes that rule, and all others, without the edit.
type breach struct {
	rule, stack string
	edit        edit
	says        string // in the message or the fix
}

func breaches() []breach {
	return slices.Concat(inputBreaches, networkBreaches, containerBreaches, secretBreaches, switchyardBreaches)
}

func TestStacksPassEveryRule(t *testing.T) {
	for _, name := range []string{"plain", "agents", "switchyard"} {
		if findings := lay(t, name).findings(); len(findings) > 0 {
			t.Errorf("%s: %+v", name, findings)
		}
	}
}

func TestBreachesAreFound(t *testing.T) {
	for _, b := range breaches() {
		t.Run(b.rule, func(t *testing.T) {
			loaded, audited := lay(t, b.stack, b.edit).check()
			matches := func(f finding.Finding) bool { return f.Rule == b.rule && strings.Contains(f.Message+" "+f.Fix, b.says) }
			findings := slices.Concat(loaded, audited)
			if i := slices.IndexFunc(findings, matches); i < 0 {
				t.Fatalf("no finding says %q: %+v", b.says, findings)
			} else if findings[i].File == "" {
				t.Errorf("no file: %+v", findings[i])
			}
			for _, f := range findings {
				r := rule.Named(f.Rule)
				if r == nil {
					t.Fatalf("%s is not in the catalogue", f.Rule)
				}
				if gates := r.Group == rule.Input || r.Group == rule.Network; f.Severity == finding.Error && gates != slices.Contains(loaded, f) {
					t.Errorf("only errors about input and the network block the gate: %+v", f)
				}
			}
		})
	}
}

func TestEveryRuleHasABreach(t *testing.T) {
	for _, r := range rule.All() {
		if r.Group.JudgesFiles() && !slices.ContainsFunc(breaches(), func(b breach) bool { return b.rule == r.Name }) {
			t.Errorf("nothing breaks %s", r.Name)
		}
	}
}

func TestNoFalseAlarms(t *testing.T) {
	for name, c := range map[string]struct {
		stack string
		edit  edit
	}{
		"switches and paths": {"plain", all(
			env("DISABLE_PASSWORD_LOGIN=true", "PASSWORD_MIN_LENGTH=8", "TOKEN_TTL=3600", "SSL_KEY=/certs/site.key", "KEYCLOAK_URL=https://id.example.com",
				"DB_PASSWORD_FILE=/run/secrets/db", "PUBLIC_KEY=abc", "CACHE_KEY=site", "SMTP_TOKEN=", "PROXY_PASS=http://web", "SECRETS_DIR=./s", "PASSPORT_MODE=jwt"),
			service("db", `environment: {MYSQL_ALLOW_EMPTY_PASSWORD: "no", MYSQL_RANDOM_ROOT_PASSWORD: 1, TLS_PRIVATE_KEY: /run/secrets/key}`))},
		"publishable key":          {"plain", env("NEXT_PUBLIC_POSTHOG_KEY=phc_a1b2c3d4e5f6g7h8i9", "VITE_API_URL=https://example.com")},
		"default that is not used": {"plain", service("db", `environment: {ADMIN_PASSWORD: "${DB_PASSWORD:-admin}"}`)},
		"default from another key": {"plain", service("db", `environment: {ADMIN_PASSWORD: "${UNSET:-${DB_PASSWORD}}"}`)},
		"inactive service":         {"plain", service("debug", `image: debug, profiles: [debug], privileged: true, ports: ["1:1"], command: "${UNSET}"`)},
		"digest":                   {"plain", service("db", "image: db@sha256:"+strings.Repeat("ab", 32))},
		"loopback override":        {"plain", service("db", `ports: !override ["[::1]:5432:5432"]`)},
		"both wildcards":           {"plain", service("db", `ports: ["0.0.0.0:53:53", "[::]:53:53"], x-switchgate: {allow: [{port: 53, from: none}]}`)},
		"project's own .docker":    {"plain", service("web", `volumes: ["./.docker/nginx:/etc/nginx:ro", "~/.app/web:/config", "/var/log:/logs:ro"]`)},
		"optional env_file":        {"plain", service("web", "env_file: [{path: absent.env, required: false}, .env]")},
		"private secret file":      {"plain", all(shell("umask 077; echo x >token"), service("web", "secrets: [token]", "secrets: {token: {file: ./token}}"))},
		"tidy repository":          {"plain", shell("git init -q; echo .env >.gitignore; echo public >site.pem; touch schema.sql .env.example.full; git add .")},
		"owned bind":               {"plain", all(shell("mkdir data; chown @UID@:@GID@ data"), service("db", `user: "@UID@:@GID@", volumes: ["./data:/data"]`))},
		"remotes":                  {"plain", env("GITSWARM_REMOTE=git@example.com:team/state.git", "GIT_REMOTE=origin", "GIT_URL=ssh://git@example.com/a.git")},
		"destinations":             {"plain", env("FORGEMIND_GITHUB_REPOSITORY=team/app", "FORGEMIND_JIRA_PROJECT=OPS", `FORGEMIND_SLACK_CHANNEL="#alerts"`, "ANTHROPIC_API_KEY=@SECRET@")},
		"front without Switchyard": {"plain", all(env("SWITCHYARD_REVERSE_PROXY_TOKEN=@SECRET@"), service("web", `x-switchgate: {role: front, upstream: "db:80"}`))},
		"agent without a network":  {"agents", service("agent", "networks: !reset null, network_mode: none")},
		"helper beside the agent":  {"agents", service("cache", "image: cache:1, networks: [agents]")},
		"dry-run command policy":   {"switchyard", env("OPEN_PILOT_COMMAND_POLICY_MODE=dry-run", "OPEN_PILOT_AUTONOMY_MODE=full")},
		"OpenCode keys for others": {"switchyard", env("OPENCODE_IMAGE=opencode:1", "OPENCODE_BASE_URL=http://opencode:4096")},
		"password in a secret file": {"switchyard", all(env("OPENCODE_SERVER_PASSWORD"),
			entrypointInputs("echo @SECRET@ >secrets/OPENCODE_SERVER_PASSWORD", "'./managed:/run/m:ro'"))},
		"password in a bundle": {"switchyard", all(env("OPENCODE_SERVER_PASSWORD"), entrypointInputs("echo OPENCODE_SERVER_PASSWORD=@SECRET@ >secrets/all.env", ""))},
		"file of the service's user": {"plain", all(asRoot, shell("umask 077; echo x >t; chown 4242 t"), env("API_TOKEN_FILE=./t"),
			service("web", "user: '4242', secrets: [t]", "secrets: {t: {file: '${API_TOKEN_FILE}'}}"))},
		"file of the user in PUID": {"plain", all(asRoot, shell("umask 077; echo x >t; chown 4242 t"),
			service("web", "environment: {PUID: 4242, API_TOKEN_FILE: /t}, volumes: ['./t:/t:ro']"))},
		"integration that is off":   {"plain", env("SMTP_PASSWORD=", "GOOGLE_CLIENT_SECRET=", "TOKEN_ISSUER=example.com")},
		"plain devices":             {"plain", service("web", `volumes: ["/dev/null:/etc/motd", "/dev/net/tun:/dev/net/tun"]`)},
		"IPv6 without brackets":     {"plain", service("db", `ports: ["::1:6000:6000"]`)},
		"model host on the gateway": {"switchyard", env("SWITCHYARD_MODEL_BIND_HOST=10.77.0.1", "LLAMA_LINE_PORT=5432")},
	} {
		t.Run(name, func(t *testing.T) {
			if findings := lay(t, c.stack, c.edit).findings(); len(findings) > 0 {
				t.Errorf("%+v", findings)
			}
		})
	}
}

func TestWaiverShowsItsReason(t *testing.T) {
	findings := lay(t, "plain", service("web",
		`volumes: ["/var/run/docker.sock:/s"], x-switchgate: {accept: {docker-socket: "routes by \e labels ${DB_PASSWORD}"}}`)).findings()
	if len(findings) != 1 || findings.Blocks() || !strings.Contains(findings[0].Message, `(accepted: routes by \x1b labels ${DB_PASSWORD})`) {
		t.Errorf("%+v", findings)
	}
}

func TestWaiverCoversOnlyItsService(t *testing.T) {
	findings := lay(t, "plain", overlay("services:\n  web: {privileged: true, x-switchgate: {accept: {privileged: why}}}\n  db: {privileged: true}")).findings()
	if !slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Service == "db" && f.Severity == finding.Error }) {
		t.Errorf("%+v", findings)
	}
}

func TestSomeFindingsCannotBeWaived(t *testing.T) {
	for name, s := range map[string]*stack{
		"port-undecided":     lay(t, "plain", service("db", `ports: ["9:9"], x-switchgate: {accept: {port-undecided: why}}`)),
		"secret-placeholder": lay(t, "plain", env("DB_PASSWORD=changeme"), service("db", "x-switchgate: {accept: {secret-placeholder: why}}")),
		"privileged":         lay(t, "agents", service("agent", "privileged: true, x-switchgate: {accept: {privileged: why}}")),
	} {
		if findings := s.findings(); !slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Rule == name && f.Severity == finding.Error }) {
			t.Errorf("%s was waived: %+v", name, findings)
		}
	}
}

func TestImageEnvOfAnAgent(t *testing.T) {
	s := lay(t, "agents")
	deployment, _ := s.load()
	image := []string{"PATH=/bin", "GPG_KEY=" + strings.Repeat("A035C8C1", 5), "NPM_TOKEN=" + s.secret, "INNOCENT=" + s.secret}
	findings := preflight.AuditImageEnv(deployment, "agent", image)
	if len(findings) != 2 || findings[0].Key != "INNOCENT" || findings[1].Key != "NPM_TOKEN" || !findings.Blocks() {
		t.Errorf("%+v", findings)
	}
	if findings := preflight.AuditImageEnv(deployment, "proxy", image); len(findings) > 0 {
		t.Errorf("%+v", findings)
	}
}

func TestARequiredVariableIsReportedOnce(t *testing.T) {
	findings := lay(t, "plain", service("db", `environment: {A: "${NEEDED}", B: "${NEEDED:?}"}`)).findings()
	if len(findings) != 1 || findings[0].Rule != rule.VariableRequired.Name {
		t.Errorf("%+v", findings)
	}
}
