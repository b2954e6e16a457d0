package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"switchgate/internal/pipeline/compile"
	"switchgate/internal/testhost"
)

// composePlugin is what `docker compose` runs. Calling it directly spares each case Docker's own start-up.
const composePlugin = "/usr/libexec/docker/cli-plugins/docker-compose"

// agreementCompose shows each key both through interpolation and through env_file.
const agreementCompose = `services:
  app:
    image: app:1
    env_file: [.env]
    environment: {SEEN_A: "${A-unset}", SEEN_B: "${B:-empty}", SEEN_C: "${C:+set}${C-}"}
`

// generatedEnvFile is mostly lines that people write, with now and then one that Compose refuses.
func generatedEnvFile(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	text, newline := pick("", "", "", "\uFEFF"), pick("\n", "\n", "\r\n")
	for range 1 + random.IntN(5) {
		value := ""
		for range random.IntN(4) {
			value += pick("v", "two words", "é", "#", " #", "\t#", "=", ":", "$A", "${B}", "${U:-d}", "${C:+p}", "$$", "$1", "pa$word", `\n`, `\$`, `\\`, `\"`, "`x`")
		}
		quote := pick("", "", `"`, "'")
		if quote != "" && random.IntN(6) == 0 {
			value += newline + "more"
		}
		text += pick("", "", "", "export ", "  ") + pick("A", "B", "C") + pick("=", "=", "=", " = ", ": ", "=  ") +
			quote + value + quote + pick("", "", " ", " # note") + newline + pick("", "", newline, "# note's"+newline)
		if random.IntN(25) == 0 {
			text += pick("two words=1", "A=\"open", "B=${U:?}", "\uFEFFC=1", "A=${", "a/b=1", "BARE") + newline
		}
	}
	if random.IntN(4) == 0 {
		return strings.TrimSuffix(text, newline)
	}
	return text
}

func TestEnvFilesReadAsComposeReadsThem(t *testing.T) {
	t.Parallel()
	const count = 200
	host, root, random := testhost.Up(t), t.TempDir(), rand.New(rand.NewPCG(7, 8))
	texts := make([]string, count)
	for i := range texts {
		texts[i] = generatedEnvFile(random)
		dir := filepath.Join(root, fmt.Sprint("case", i))
		for _, err := range []error{
			os.Mkdir(dir, 0o755),
			os.WriteFile(filepath.Join(dir, ".env"), []byte(texts[i]), 0o600),
			os.WriteFile(filepath.Join(dir, "compose.yaml"), []byte(agreementCompose), 0o644),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	host.CopyIn(root, "/opt/cases")
	answers := json.NewDecoder(strings.NewReader(host.Shell(
		`for i in $(seq 0 $1); do cd /opt/cases/case$i; env -i "$2" config --format json 2>/dev/null || echo null; done`, fmt.Sprint(count-1), composePlugin)))

	refused := 0
	for i, text := range texts {
		var theirs *struct {
			Services struct {
				App struct{ Environment map[string]string }
			}
		}
		if err := answers.Decode(&theirs); err != nil {
			t.Fatal(err)
		}
		ours, findings := compile.Load(t.Context(), compile.Input{EnvFile: filepath.Join(root, fmt.Sprint("case", i), ".env")})
		if findings.Blocks() != (theirs == nil) {
			t.Errorf("%q: Compose gives %+v, and we find %+v", text, theirs, findings)
		}
		if findings.Blocks() || theirs == nil {
			refused++
			continue
		}
		got := ours.Model.Project.Services["app"].Environment.ToMapping()
		for key, value := range got {
			got[key] = strings.ReplaceAll(value, "$", "$$") // as `config` prints it
		}
		if diff := cmp.Diff(theirs.Services.App.Environment, map[string]string(got)); diff != "" {
			t.Errorf("%q: -Compose +ours:\n%s", text, diff)
		}
	}
	if refused == 0 || refused > count/2 {
		t.Errorf("%d of %d files were refused, so one side of the comparison is hardly tested", refused, count)
	}
}
