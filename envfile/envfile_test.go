package envfile

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/google/go-cmp/cmp"
)

func values(file *File) map[string]string {
	all := map[string]string{}
	for _, key := range file.Keys() {
		all[key] = file.Reveal(key)
	}
	return all
}

func TestValuesAndFindings(t *testing.T) {
	for text, want := range map[string]struct{ value, finding string }{
		"K=ab$cd":                {"ab", "env-surprise K 1"},
		`K="ab$cd"`:              {"ab", "env-surprise K 1"},
		"K='ab$cd'":              {"ab$cd", ""},
		"K=ab$$cd":               {"ab$cd", ""},
		`K="ab\$cd"`:             {"ab$cd", ""},
		"K=${U:-v}":              {"v", ""},
		"A=v\nK=$A":              {"v", ""},
		"K=v # c":                {"v", ""},
		"K=v#c":                  {"v#c", ""},
		"K=#c":                   {"#c", ""},
		"K=   # c":               {"# c", "env-surprise K 1"},
		"K=v\t# c":               {"v\t# c", "env-surprise K 1"},
		"K=“v”":                  {"“v”", "env-surprise K 1"},
		"K=\"a\"b\n":             {"a", "env-surprise K 1"},
		"\uFEFFexport K = v\r\n": {"v", ""},
		"K=a\n\nK=b":             {"b", "env-repeated-key K 3"},
		"A='x\ny'\nword\nK=v":    {"v", "env-surprise  3"},
		"A=1\n\uFEFFB=2\nK=v":    {"v", "env-syntax  2"},
		"A=\"open\nK=v":          {"v", "env-syntax A 1"},
		"A=${U:?why}\nK=v":       {"v", "env-syntax A 1"},
		"A=${\nK=v":              {"v", "env-syntax A 1"},
		"K=v\nlast":              {"v", "env-syntax  2"},
		"# caf\xe9\nK=v":         {"v", ""},
		"K=caf\xe9":              {"", "encoding K 1"},
		"K\x00=\x00v\x00":        {"", "encoding  1"},
		"K=v\nA=\x00":            {"", "encoding  2"},
		"# c\rK=v\r":             {"", "encoding  1"},
	} {
		file, findings := Parse("f", []byte(text), Scope{})
		got, found := "", ""
		if file != nil {
			got = file.Reveal("K")
		}
		for _, f := range findings {
			found += fmt.Sprint(f.Rule, " ", f.Key, " ", f.Line)
		}
		if got != want.value || found != want.finding {
			t.Errorf("%q: got %q and %q, want %+v", text, got, found, want)
		}
	}
}

// agreeWithLibrary holds our line-by-line reading against compose-go's reading of the whole file.
func agreeWithLibrary(t *testing.T, text string) {
	t.Helper()
	file, findings := Parse("f", []byte(text), Scope{})
	want, err := dotenv.Parse(strings.NewReader(text))
	if _, nameless := want[""]; nameless || len(findings) > 0 && strings.Contains(fmt.Sprint(findings), "encoding") || file == nil {
		return // the library lets these through, and Compose or our limits do not
	}
	if findings.Blocks() != (err != nil) {
		t.Fatalf("%q: we find %v, and the library %v", text, findings, err)
	}
	if diff := cmp.Diff(want, values(file)); err == nil && diff != "" {
		t.Fatalf("%q:\n%s", text, diff)
	}
}

func TestAgreesWithLibrary(t *testing.T) {
	pieces := []string{"\nA=", "\nB=", "\nexport A", "A", "B", "=", ":", " ", "\t", "\n", "\r\n", "#", " #", `"`, `"`, "'", `\`, `\n`, "$", "$A", "${B", ":-", "}", "é", "\u00a0"}
	random := rand.New(rand.NewPCG(3, 4))
	for range 20_000 {
		text := "A="
		for range random.IntN(12) {
			text += pieces[random.IntN(len(pieces))]
		}
		agreeWithLibrary(t, text+"\n")
	}
}

func FuzzAgreesWithLibrary(f *testing.F) {
	f.Add("export A='x'\nB=\"$A\\n\" # c\r\nC: ${D:-e}\n")
	f.Fuzz(agreeWithLibrary)
}

func TestSecretIsUnprintable(t *testing.T) {
	value := "hunter" + "2222"
	s := NewSecret(value)
	holder := struct {
		Exported Secret
		hidden   Secret
	}{s, s}
	encoded, err := json.Marshal(holder)
	shown := string(encoded)
	for verb := range strings.FieldsSeq("%v %+v %#v %s %q %d %x") {
		shown += fmt.Sprintf(verb+verb+verb, s, &s, holder)
	}
	if err != nil || strings.Contains(shown, value) || strings.Contains(shown, fmt.Sprintf("%x", value)) || s.Reveal() != value {
		t.Error(shown, err)
	}
}

func TestDecodeReportsEveryKeyAndReadsOnlyTheFile(t *testing.T) {
	t.Setenv("ABSENT", "7")
	file, _ := Parse("f", []byte("GOOD=1\nBAD=x\nWORSE=\"\\0000\"\nEMPTY=\n"), Scope{})
	var settings struct {
		Bad    int `envconfig:"BAD" desc:"b"`
		Worse  int `envconfig:"WORSE" desc:"w"`
		Absent int `envconfig:"ABSENT" desc:"a"`
		Empty  int `envconfig:"EMPTY" default:"5"`
		Good   int `envconfig:"GOOD"`
	}
	if diff := cmp.Diff([]Problem{{"ABSENT", "a", true}, {"BAD", "b", false}, {"WORSE", "w", false}}, file.Decode(&settings)); diff != "" {
		t.Error(diff)
	}
	if _, leaked := os.LookupEnv("GOOD"); leaked || os.Getenv("ABSENT") != "7" || settings.Good != 1 || settings.Empty != 5 || settings.Absent != 0 {
		t.Errorf("%+v", settings)
	}
}

func TestRewriteKeepsEveryOtherByte(t *testing.T) {
	got := Rewrite([]byte("# top\r\nA=old # why\r\nexport B='x\ny'\nC=\r\nD=  # note\nKEEP=1\nE="), func(key, written string) string {
		if key == "KEEP" {
			return written
		}
		return "new"
	})
	if want := "# top\r\nA=new # why\r\nexport B=new\nC=new\r\nD=new # note\nKEEP=1\nE=new"; string(got) != want {
		t.Errorf("%q", got)
	}
}

func TestParseRaw(t *testing.T) {
	file := ParseRaw("f", []byte("# c\nA=\"$x\" # y\r\n\nB\nC\n"), Scope{Before: func(key string) (string, bool) { return "outer", key == "B" }})
	if diff := cmp.Diff(map[string]string{"A": `"$x" # y`, "B": "outer"}, values(file)); diff != "" {
		t.Error(diff)
	}
}
