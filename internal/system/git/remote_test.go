package git

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"switchgate/internal/output/printable"
)

func TestRemotesThatAreAccepted(t *testing.T) {
	for raw, want := range map[string]Remote{
		"HTTPS://Git.Example.com/a/b.git":   {Scheme: HTTPS, Host: "git.example.com", Path: "/a/b.git"},
		"http://host_1:3000/a":              {Scheme: HTTP, Host: "host_1", Port: 3000, Path: "/a"},
		"git+ssh://git@[fd00::1]:22/a":      {Scheme: SSH, User: "git", Host: "[fd00::1]", Port: 22, Path: "/a"},
		"a.b~c+d@example.com:team/repo.git": {Scheme: SSH, User: "a.b~c+d", Host: "example.com", Path: "team/repo.git"},
		"[::1]:repo":                        {Scheme: SSH, Host: "[::1]", Path: "repo"},
		"file:///srv/a.git":                 {Scheme: File, Path: "/srv/a.git"},
		"/srv/my répo":                      {Scheme: File, Path: "/srv/my répo"},
	} {
		if got, err := ParseRemote(raw); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", raw, got, err)
		}
	}
}

func TestRemotesThatAreRefused(t *testing.T) {
	for _, raw := range []string{
		"", "-oProxyCommand=x:a", "ext::sh -c x", "git://host/a", "repo", "./a:b", "https:///a", "https://h%41/a", "ssh://-h/a",
		"ssh://-u@h/a", "https://h:0/a", "https://h:65536/a", "https://h:+1/a", "https://h:/a", "ssh://[1.2.3.4]/a", "ssh://[:::]/a",
		"host:", "host:-a", "/a\nb", "/a\xff", "https://h/" + strings.Repeat("a", 5000),
	} {
		if got, err := ParseRemote(raw); err == nil {
			t.Errorf("%q was accepted as %+v", raw, got)
		}
	}
}

func TestCredentialsAreRefusedAndMasked(t *testing.T) {
	secret := rand.Text()
	for _, form := range []string{
		"https://SECRET@host/a", "https://user:SECRET@host/a", "ssh://user:SECRET@host/a", "user:SECRET@host:a", "https://user:1/SECRET@host/a",
		"https://host/a?token=SECRET", "https://host/a?to=me@host&token=SECRET", "https://user:a b@SECRET@host/a", "https://host/a#SECRET",
	} {
		raw := strings.ReplaceAll(form, "SECRET", secret)
		if _, err := ParseRemote(raw); !errors.Is(err, ErrCredentials) {
			t.Errorf("%s: got %v", form, err)
		}
		for _, text := range []string{raw, "unable to access '" + raw + "': 403"} {
			if shown := printable.Masked(text); strings.Contains(shown, secret) {
				t.Errorf("%s is shown as %s", form, shown)
			}
		}
	}
	if got := printable.Masked("https://user:" + secret + "@host/a\x1b[2J"); got != `https://***@host/a\x1b[2J` {
		t.Errorf("got %s", got)
	}
}

func TestOriginMustBeOnTheForge(t *testing.T) {
	forge, err := ParseForge("https://git.example.com/gitea/")
	if err != nil {
		t.Fatal(err)
	}
	repository, err := forge.Repository("https://GIT.example.com:443/gitea/team/project.git")
	if url := forge.URL(repository); err != nil || url != "https://git.example.com/gitea/team/project.git" {
		t.Errorf("got %s, %v", url, err)
	}
	for _, origin := range []string{
		"http://git.example.com/gitea/a/b", "https://git.example.com.example.net/gitea/a/b", "https://git.example.com:444/gitea/a/b",
		"https://git.example.com/a/b", "https://git.example.com/gitea/../b", "https://git.example.com/gitea/a/b/c",
		"https://git.example.com/gitea/%2e%2e/b", "git@git.example.com:gitea/a/b", "/gitea/a/b",
	} {
		if _, err := forge.Repository(origin); err == nil {
			t.Errorf("%s was accepted", origin)
		}
	}
}

func FuzzRemote(f *testing.F) {
	for _, seed := range []string{"https://u:p@h:1/a?b", "git@[::1]:a", "/a\x00", "file:///a", strings.Repeat("\u202e", 200)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if shown := printable.Masked(raw); utf8.RuneCountInString(shown) > printable.Limit || !utf8.ValidString(shown) || strings.ContainsFunc(shown, unicode.IsControl) {
			t.Errorf("shown as %q", shown)
		}
		remote, err := ParseRemote(raw)
		if err == nil && (strings.HasPrefix(remote.Host, "-") || remote.Scheme != SSH && remote.User != "") {
			t.Errorf("accepted as %+v", remote)
		}
	})
}
