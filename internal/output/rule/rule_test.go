package rule

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"switchgate/internal/output/finding"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/rules.md")

const generatedMark = "<!-- The rest is generated: go test ./internal/output/rule -update -->\n"

func tables() string {
	var out strings.Builder
	for _, group := range Groups {
		fmt.Fprintf(&out, "\n## %s\n\n| Rule | Level | Waiver | What must hold |\n|---|---|---|---|\n", group)
		for _, r := range All() {
			if r.Group == group {
				fmt.Fprintf(&out, "| `%s` | %s | %s | %s |\n", r.Name, r.Severity, map[bool]string{true: "yes", false: "no"}[r.Waivable], r.Summary)
			}
		}
	}
	return out.String()
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestManualListsEveryRule(t *testing.T) {
	const path = "../../../docs/rules.md"
	introduction, listed, _ := strings.Cut(read(t, path), generatedMark)
	if *update {
		if err := os.WriteFile(path, []byte(introduction+generatedMark+tables()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if listed != tables() {
		t.Error("docs/rules.md is out of date: run go test ./internal/output/rule -update")
	}
}

func TestPolicyMapNamesRealRules(t *testing.T) {
	links := regexp.MustCompile(`\[([a-z-]+)\]`).FindAllStringSubmatch(read(t, "../../../docs/policies.md"), -1)
	if len(links) == 0 {
		t.Error("no rule is named")
	}
	for _, link := range links {
		if Named(link[1]) == nil {
			t.Errorf("%s is no rule", link[1])
		}
	}
}

func TestNameWithholdsPiecesOfSecrets(t *testing.T) {
	for name := range strings.FieldsSeq("DB_PASSWORD SWITCHYARD_API_CONTAINER_IPV4 x-switchgate WEBPASSWORD Jellyfin__PublishedServerUrl S3_KEY OAUTH2CLIENTID") {
		if Name(name) != name {
			t.Errorf("%s is withheld", name)
		}
	}
	sum := sha256.Sum256([]byte("seed"))
	for _, name := range []string{hex.EncodeToString(sum[:]), hex.EncodeToString(sum[:10]), base64.RawStdEncoding.EncodeToString(sum[:]), "a\x1b[2J"} {
		if Name(name) != Withheld {
			t.Errorf("%q is shown", name)
		}
	}
}

func TestEveryRuleHasANameOfItsOwn(t *testing.T) {
	for _, r := range All() {
		if Named(r.Name) != r {
			t.Errorf("two rules are named %s", r.Name)
		}
	}
}

func TestFindingsOfPlainErrorsAreInTheCatalogue(t *testing.T) {
	for _, err := range []error{os.ErrClosed, &finding.NoVerdict{Cause: os.ErrClosed}} {
		if name := finding.Of(err)[0].Rule; Named(name) == nil {
			t.Errorf("%s is no rule", name)
		}
	}
}
