package command

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"

	"switchgate/internal/agent/environ"
)

func parse(t testing.TB, settings environ.Variables) Policy {
	t.Helper()
	policy, err := ParsePolicy(settings.Lookup)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestModesAndLists(t *testing.T) {
	argv := []string{"git", "status"}
	if err := parse(t, environ.Variables{ModeKey: " Allow "}).Admit(argv); err != nil {
		t.Fatal(err)
	}
	for _, settings := range []environ.Variables{
		{},
		{ModeKey: "", "OPEN_PILOT_AUTONOMY_MODE": "full"},
		{ModeKey: "allow", AllowedKey: ""},
		{ModeKey: "allow", AllowedKey: " , "},
		{ModeKey: "allow", GitVerbsKey: ""},
		{ModeKey: "allow", DeniedKey: "git"},
	} {
		if parse(t, settings).Admit(argv) == nil {
			t.Errorf("admitted under %v", settings)
		}
	}
	if err := parse(t, environ.Variables{ModeKey: "dry-run"}).Admit(argv); !errors.Is(err, ErrDryRun) {
		t.Errorf("in a dry run: %v", err)
	}
}

func TestBadSettingsAreNamedByKey(t *testing.T) {
	secret := rand.Text()
	_, err := ParsePolicy(environ.Variables{ModeKey: secret, AllowedKey: "/bin/" + secret}.Lookup)
	if err == nil || !strings.Contains(err.Error(), ModeKey) || !strings.Contains(err.Error(), AllowedKey) || strings.Contains(err.Error(), secret) {
		t.Errorf("got %v", err)
	}
}

func TestCommands(t *testing.T) {
	policy := parse(t, environ.Variables{ModeKey: "allow", GitVerbsKey: "status diff log grep commit add rebase"})
	for _, line := range []string{
		"go test -run TestA ./...", "make test", "git status -sb --porcelain=v2", "git diff --check -U0 main..HEAD -- a/b", "git log -3 --format=%s",
	} {
		if err := policy.Admit(strings.Fields(line)); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
	for _, line := range []string{
		"", "sh x", "python3 x", "./make", "/usr/bin/make", "make a;b", "make $(a)", "make `a`", "make a|b", "make >a", "make a\x00",
		"git", "git -c a=b status", "git push", "git rebase main", "git status --help", "git diff --ext-diff", "git diff --ext",
		"git diff --textconv", "git diff --output=a", "git diff /etc/passwd a", "git diff ../a b", "git grep -iOvi a", "git commit -S",
		"git commit -m -- --edit", "git add -p", "git log --show-signature",
	} {
		if policy.Admit(strings.Fields(line)) == nil {
			t.Errorf("%q was admitted", line)
		}
	}
}

func FuzzAdmit(f *testing.F) {
	f.Add("git,make", "git diff --stat")
	f.Add("sh", "sh -c a;b")
	f.Add("", "git --exec-path=a status")
	f.Fuzz(func(t *testing.T, allowed, line string) {
		policy, _ := ParsePolicy(environ.Variables{ModeKey: "allow", AllowedKey: allowed}.Lookup)
		argv := strings.Split(line, " ")
		if policy.Admit(argv) != nil {
			return
		}
		if !strings.Contains(allowed, argv[0]) || argv[0] == "sh" || strings.Contains(argv[0], "/") || strings.ContainsAny(line, "|&;<>`$()\r\n\x00") {
			t.Fatal("admitted")
		}
		runsProgram := func(word string) bool {
			name, _, _ := strings.Cut(word, "=")
			return len(name) > 2 && slices.ContainsFunc([]string{"--ext-diff", "--textconv", "--gpg-sign", "--edit", "--help"}, func(option string) bool {
				return strings.HasPrefix(option, name)
			})
		}
		if argv[0] == "git" && (!slices.Contains(policy.GitVerbs, argv[1]) || slices.ContainsFunc(argv, runsProgram)) {
			t.Fatal("admitted")
		}
	})
}
