package compose

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"switchgate/envfile"
	"switchgate/internal/output/finding"
)

const home = "/home/ann"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, archive string) (string, *Model, finding.List) {
	t.Helper()
	dir := t.TempDir()
	must(t, txtar.Write(txtar.Parse([]byte(archive)), dir))
	data, _ := os.ReadFile(filepath.Join(dir, ".env")) // most stacks here have none
	env, _ := envfile.Parse(filepath.Join(dir, ".env"), data, envfile.Scope{})
	model, findings := Load(t.Context(), Request{Env: env, Home: home})
	return dir, model, findings
}

func features(t *testing.T) (string, *Model) {
	t.Helper()
	archive, err := os.ReadFile("testdata/features.txtar")
	must(t, err)
	dir, model, findings := load(t, string(archive))
	if len(findings) > 0 {
		t.Fatalf("%+v", findings)
	}
	return dir, model
}

func TestModelEqualsTheLibrarysOwn(t *testing.T) {
	dir, model := features(t)
	t.Setenv("HOME", home)
	options, err := cli.NewProjectOptions(model.Project.ComposeFiles, cli.WithEnv([]string{"HOME=" + home, "PWD=" + dir}),
		cli.WithEnvFiles(filepath.Join(dir, ".env")), cli.WithDotEnv, cli.WithDefaultProfiles(), cli.WithDiscardEnvFile)
	must(t, err)
	reference, err := options.LoadProject(t.Context())
	must(t, err)
	web := reference.Services["web"]
	web.LabelFiles = nil
	reference.Services["web"] = web
	want, err := reference.WithoutUnnecessaryResources().MarshalYAML()
	must(t, err)
	got, err := model.Project.MarshalYAML()
	must(t, err)
	if diff := cmp.Diff(string(want), string(got)); diff != "" || len(model.Project.ComposeFiles) != 3 {
		t.Error(diff, model.Project.ComposeFiles)
	}
}

func TestPlacesAndFiles(t *testing.T) {
	dir, model := features(t)
	places := map[string]string{}
	at := func(name, file string, line int) {
		places[name] = fmt.Sprint(strings.TrimPrefix(file, dir+"/"), ":", line)
	}
	for _, path := range []string{"web image", "web ports", "worker privileged", "worker absent", "included image", "extra read_only"} {
		service, attribute, _ := strings.Cut(path, " ")
		place := model.Place(service, attribute)
		at(path, place.File, place.Line)
	}
	for _, v := range model.Environment("web") {
		at(v.Key, v.Place.File, v.Place.Line)
	}
	if diff := cmp.Diff(map[string]string{
		"web image": "compose.yaml:6", "web ports": "compose.override.yaml:3", "worker privileged": "sub/base.yaml:3", "worker absent": "compose.yaml:18",
		"included image": "sub/compose.yaml:2", "extra read_only": "compose.yaml:29",
		"A": "switchgate.yaml:3", "SHARED": "compose.yaml:8", "FIRST": "a.env:2", "AGAIN": "b.env:1", "THIRD": "b.env:2",
	}, places); diff != "" {
		t.Error(diff)
	}
	// Each of these must be vetted before root trusts it.
	want := "a.env b.env compose.override.yaml compose.yaml labels sub/.env sub/base.yaml sub/compose.yaml switchgate.yaml"
	if got := strings.ReplaceAll(strings.Join(model.Files, " "), dir+"/", ""); got != want {
		t.Error(got)
	}
}

// TestShapesAgreeWithTheLibrary gives every attribute of a service every kind of value.
func TestShapesAgreeWithTheLibrary(t *testing.T) {
	keys := []string{"unknown", "x-anything"}
	for _, part := range specification().Defs["service"].parts() {
		keys = slices.AppendSeq(keys, maps.Keys(part.Properties))
	}
	for _, key := range keys {
		for _, value := range []string{"null", "a1", "7", "-2000", "0.5", "true", "[]", "[a]", "[7]", "[[a]]", "[{a: b}]", "{x-a: b}", "{a: b}", "{a: [b]}", "{a: {b: c}}"} {
			text := fmt.Sprintf("services: {web: {%s: %s}}", key, value)
			var document map[string]any
			must(t, yaml.Unmarshal([]byte(text), &document))
			l := &loader{budget: envfile.Budget{Left: MaxBytes}, keys: map[string]bool{}}
			file := &source{yaml: l.parseYAML("f", []byte(text))}
			l.convert(file, scope{})
			l.roots = file.roots
			l.checkShapes()
			// A later file may add a required key, and compose-go converts strings before it looks.
			err := schema.Validate(document)
			if deferred := err != nil && (strings.Contains(err.Error(), "missing propert") && value[0] == '{' || value == "a1"); !deferred && (err != nil) != l.Findings.Blocks() {
				t.Errorf("%s: we find %v, and the library %v", text, l.Findings, err)
			}
		}
	}
}

func TestEditorSchemaKeepsStepWithTheParser(t *testing.T) {
	const path = "../../../../docs/switchgate.schema.json"
	data, err := os.ReadFile(path)
	must(t, err)
	var written struct {
		Defs map[string]struct{ Properties map[string]json.RawMessage } `json:"$defs"`
	}
	must(t, json.Unmarshal(data, &written))
	for name, keys := range map[string][]string{"extension": extensionKeys, "allow": allowKeys} {
		if diff := cmp.Diff(slices.Sorted(slices.Values(keys)), slices.Sorted(maps.Keys(written.Defs[name].Properties))); diff != "" {
			t.Error(name, diff)
		}
	}

	editor, err := jsonschema.NewCompiler().Compile(path)
	must(t, err)
	samples := map[string]bool{
		"{}": true, "[]": false, "{other: 1}": false, "{role: boss}": false, "{role: agent}": true,
		"{allow: [{port: 80, from: none}]}": true, "{allow: [{port: 80}]}": false, "{allow: [{port: 80, from: []}]}": false,
		`{allow: [{port: 1-9/udp, from: [10.0.0.0/8, "::1", any], interface: eth0}]}`: true, `{allow: [{port: "${P:-80}", from: "10.0.0.1, 10.0.0.2"}]}`: true,
		"{allow: [{port: 0, from: any}]}": false, "{allow: [{port: 80/sctp, from: any}]}": false, "{allow: [{port: 80, from: host.lan}]}": false,
		"{allow: [{port: 80, from: any, interface: a/b}]}": false, "{allow: {port: 80, from: any}}": false,
		"{host-ports: [5432, 53/udp]}": true, "{host-ports: [65536]}": false, "{accept: {privileged: why}}": true, "{accept: {privileged: true}}": false,
		"{role: egress-proxy, egress: [.example.com]}": true, "{role: egress-proxy, egress: ['*.example.com']}": false, "{role: egress-proxy, egress: [10.0.0.1]}": false,
		"{role: front, upstream: 'api:80', max-body: 16k, rate: 5}": true, "{role: front, upstream: api}": false,
		"{role: front, upstream: 'api:80', rate: 0}": false, "{role: front, upstream: 'api:80', max-body: lots}": false,
		"{agent-binary: true}": true, "{agent-binary: 2}": false,
	}
	for sample, valid := range samples {
		text := "services: {api: {image: a}, web: {image: a, x-switchgate: " + sample + "}}"
		var document any
		must(t, yaml.Unmarshal([]byte(text), &document))
		_, _, findings := load(t, "-- compose.yaml --\n"+text)
		if err := editor.Validate(document); (err == nil) != valid || findings.Blocks() == valid {
			t.Errorf("%s: the schema says %v, and the parser %v", sample, err, findings)
		}
	}
}

func TestFrontSettings(t *testing.T) {
	for attributes, want := range map[string]Front{
		"":                         {"api:8080", 1 << 20, 20},
		", max-body: 16k, rate: 3": {"api:8080", 16 << 10, 3},
	} {
		_, model, _ := load(t, "-- compose.yaml --\nservices: {api: {image: a}, web: {image: a, x-switchgate: {role: front, upstream: 'api:8080'"+attributes+"}}}")
		if got := model.Extensions["web"].Front; got != want {
			t.Errorf("%q: %+v", attributes, got)
		}
	}
}

// A service is hashed, and one whose hash changes is re-created.
func TestRestartStaysAsWrittenBesideARestartPolicy(t *testing.T) {
	_, model, findings := load(t, `-- compose.yaml --
services:
  unstated: {image: app, deploy: {restart_policy: {condition: on-failure, max_attempts: 3}}}
  stated: {image: app, restart: always, deploy: {restart_policy: {condition: on-failure}}}
`)
	if model == nil {
		t.Fatalf("%+v", findings)
	}
	if services := model.Project.Services; services["unstated"].Restart != "" || services["stated"].Restart != "always" {
		t.Errorf("got %q and %q", services["unstated"].Restart, services["stated"].Restart)
	}
}
