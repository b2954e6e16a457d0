package preflight

import (
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/envfile"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/secret"
)

const freshSecretFix = "Set it in the env file to a fresh random value, such as the output of `openssl rand -hex 32`."

// secretAudit judges each secret once, at the line that gives it its value.
type secretAudit struct {
	*auditor
	examples examples
	names    map[string]bool     // of the stack, its services and their accounts, in lower case
	users    map[string][]string // by variable, the services that get it
	feeds    map[string]bool     // variables that fill a secret, whatever their own name
	reported map[string]bool     // variables whose lack of a value has a finding already
}

func (a *auditor) checkSecrets() {
	s := secretAudit{
		auditor: a, examples: a.readExamples(), names: a.wellKnownNames(),
		users: map[string][]string{}, feeds: map[string]bool{}, reported: map[string]bool{},
	}
	for name, service := range a.Model.Services() {
		for _, use := range a.uses[name] {
			s.users[use.Name] = append(s.users[use.Name], name)
			s.reported[use.Name] = s.reported[use.Name] || use.Missing
			if fallback := use.Default.Reveal(); secret.Is(use.Name, fallback) || hasPassword(fallback) {
				s.reportDefault(use.Name, use.Place)
			}
		}
		for _, v := range a.variables[name] {
			if v.InEnvFile {
				s.users[v.Key] = append(s.users[v.Key], name)
			} else {
				s.checkVariable(v)
			}
		}
		for _, used := range service.Secrets {
			if key := a.Model.Project.Secrets[used.Source].Environment; key != "" {
				s.feeds[key], s.users[key] = true, append(s.users[key], name)
			}
		}
		s.checkArguments(service)
		s.checkDatabasePassword(service)
	}
	for _, file := range append([]*envfile.File{a.Env}, a.Model.EnvFiles...) {
		for _, key := range file.Keys() {
			s.checkKey(key, file.Reveal(key), file.Place(key))
		}
	}
	s.checkPublicVariables()
}

// wellKnownNames are what anyone who knows the stack would try first as its password.
func (a *auditor) wellKnownNames() map[string]bool {
	names := map[string]bool{a.Model.Project.Name: true}
	for service := range a.Model.Services() {
		names[strings.ToLower(service)] = true
	}
	for _, s := range a.settings() {
		if hasSuffix(s.key, "USER", "USERNAME", "_DB", "_DATABASE", "DB_NAME") {
			names[strings.ToLower(s.value)] = true
		}
	}
	return names
}

func hasPassword(value string) bool {
	password, ok := secret.InURL(value)
	return ok && !secret.IsLocation(password)
}

// secretIn returns the secret part of a setting, if it has one, and what to call that.
func secretIn(key, value string) (part, subject string) {
	part = secret.Part(key, value)
	if part != value {
		return part, "the password in " + rule.Name(key)
	}
	return part, rule.Name(key)
}

// judge reports a value that is unfit to be a secret, and says whether it did.
func (s secretAudit) judge(key, value, subject string, place rule.Place) bool {
	example := s.examples.of(place.File).Reveal(key)
	inExample, _ := secret.InURL(example)
	switch {
	case secret.IsPlaceholder(value):
		s.Add(rule.SecretPlaceholder, place, subject+" is a placeholder, not a secret", freshSecretFix)
	case value == example || value == inExample:
		s.Add(rule.SecretExample, place, subject+" still has the value from the example env file", freshSecretFix)
	case secret.IsWeak(value):
		s.Add(rule.SecretWeak, place, subject+" is short or easy to guess", freshSecretFix)
	case s.names[strings.ToLower(value)]:
		s.Add(rule.SecretWeak, place, subject+" is also the name of a user, database or service", freshSecretFix)
	default:
		return false
	}
	return true
}

func (s secretAudit) checkKey(key, value string, place rule.Place) {
	part, subject := secretIn(key, value)
	if part == "" && s.feeds[key] {
		part, subject = value, place.Key
	}
	switch {
	case part != "":
		place.Service = s.userOf(key, rule.SecretWeak)
		s.judge(key, part, subject, place)
	case value == "" && secret.KindOf(key) == secret.Password && !secret.IsIssued(key) && !s.reported[key]:
		place.Service = s.userOf(key, rule.SecretEmpty)
		s.Add(rule.SecretEmpty, place, place.Key+" is empty", "Give it a random value, or remove the line if nothing needs it.")
	}
}

// userOf returns a service that gets a variable: one that waives r, if there is one.
func (s secretAudit) userOf(key string, r *rule.Rule) string {
	users := s.users[key]
	if len(users) == 0 {
		return ""
	}
	return users[max(0, slices.IndexFunc(users, func(name string) bool { return s.Model.Extensions[name].Accept[r.Name] != "" }))]
}

func (s secretAudit) reportDefault(name string, place rule.Place) {
	if !s.reported[name] {
		s.reported[name] = true
		s.Add(rule.SecretDefault, place.WithKey(name), rule.Name(name)+" has no value, so the default in the Compose file is the secret", freshSecretFix)
	}
}

// checkVariable traces a secret in a service's environment back to the env file, a default or a literal.
func (s secretAudit) checkVariable(v compose.Variable) {
	part, subject := secretIn(v.Key, v.Value.Reveal())
	if part == "" {
		return
	}
	literal := true
	for _, use := range v.Uses {
		value, fallback := use.Value.Reveal(), use.Default.Reveal()
		switch ownPart, _ := secretIn(use.Name, value+fallback); {
		case fallback != "" && (fallback == part || ownPart != ""):
			s.reportDefault(use.Name, v.Place)
			return
		case ownPart != "" && strings.Contains(part, ownPart):
			return // judged at its own line
		case value == part && s.Env.Reveal(use.Name) == part:
			s.feeds[use.Name] = true
			return
		case value != "" && strings.Contains(part, value):
			literal = false
		}
	}
	if !s.judge(v.Key, part, subject+" of "+v.Place.Service, v.Place) && literal {
		s.Add(rule.SecretLiteral, v.Place, subject+" of "+v.Place.Service+" is written into a Compose file",
			"Move it to the env file, and refer to it with ${…}.")
	}
}

// checkArguments finds a bad password after a flag such as --password or --requirepass.
func (s secretAudit) checkArguments(service types.ServiceConfig) {
	for i, argument := range service.Command {
		flag, value, joined := strings.Cut(argument, "=")
		if !joined && i+1 < len(service.Command) {
			value = service.Command[i+1]
		}
		if !strings.HasPrefix(flag, "--") || secret.KindOf(flag) != secret.Password || !secret.Is(flag, value) || strings.ContainsAny(value[:1], "-$") {
			continue
		}
		if j := slices.IndexFunc(s.uses[service.Name], func(use compose.PlacedUse) bool {
			return use.Value.Reveal()+use.Default.Reveal() == value
		}); j < 0 {
			s.judge(flag, value, rule.Name(flag)+" in the command of "+service.Name, s.Model.Place(service.Name, "command"))
		} else if use := s.uses[service.Name][j]; use.Default.Reveal() != "" {
			s.reportDefault(use.Name, use.Place)
		} else {
			s.feeds[use.Name] = true
		}
	}
}

// checkDatabasePassword knows the images that refuse to start with an empty password.
func (s secretAudit) checkDatabasePassword(service types.ServiceConfig) {
	for _, v := range s.variables[service.Name] {
		if v.Value.Reveal() != "" || !slices.Contains([]string{"POSTGRES_PASSWORD", "MYSQL_ROOT_PASSWORD", "MARIADB_ROOT_PASSWORD"}, v.Key) {
			continue
		}
		engine, _, _ := strings.Cut(strings.ToLower(v.Key), "_")
		runsIt := strings.Contains(service.Image, engine) || service.Name == engine || engine == "mysql" && strings.Contains(service.Image, "mariadb")
		replaced := slices.ContainsFunc(s.variables[service.Name], func(other compose.Variable) bool {
			return other.Value.Reveal() != "" && (other.Key == v.Key+"_FILE" || strings.HasSuffix(other.Key, "_RANDOM_ROOT_PASSWORD"))
		})
		if runsIt && !replaced && !slices.ContainsFunc(v.Uses, func(use compose.Use) bool { return use.Missing }) {
			s.reported[v.Key] = true
			for _, use := range v.Uses {
				s.reported[use.Name] = true
			}
			s.Add(rule.SecretRequired, v.Place, v.Key+" of "+service.Name+" is empty, so the database would not start, or would ask for no password", freshSecretFix)
		}
	}
}

func (s secretAudit) checkPublicVariables() {
	all := s.settings()
	for name, service := range s.Model.Services() {
		if service.Build != nil {
			for key, value := range service.Build.Args.ToMapping() {
				if value != s.Env.Reveal(key) {
					all = append(all, setting{key, value, s.Model.Place(name, "build", "args").WithKey(key)})
				}
			}
		}
	}
	for _, v := range all {
		if !secret.IsPublic(v.key) {
			continue
		}
		// A bare _KEY here is usually a publishable one.
		named := secret.Is(v.key, v.value) && (secret.KindOf(v.key) != secret.Key || secret.IsTokenShaped(v.value))
		copied := secret.KindOf(v.key) != secret.Key && s.exposesSecret(v.key, v.value)
		if v.place.Service == "" {
			v.place.Service = s.userOf(v.key, rule.SecretPublic)
		}
		if named || copied {
			s.Add(rule.SecretPublic, v.place, v.place.Key+" holds a secret, and its prefix puts it into the code that browsers get",
				"Rename it without the prefix, read it only on the server, and revoke the old value.")
		}
	}
}
