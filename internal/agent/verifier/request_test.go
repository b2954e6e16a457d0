package verifier

import (
	"strings"
	"testing"
	"time"

	"switchgate/internal/agent/agenttest"
	"switchgate/internal/agent/environ"
)

func TestTimeoutSpellings(t *testing.T) {
	for text, want := range map[string]time.Duration{
		`90`: 90 * time.Second, `"90"`: 90 * time.Second, `"1m30s"`: 90 * time.Second, `90000000000`: 90 * time.Second,
		`0.5`: time.Second / 2, `null`: 0, `""`: 0,
	} {
		if got, err := parseRequest(strings.NewReader(`{"command": ["a"], "workdir": "/a", "timeout": ` + text + `}`)); err != nil || got.timeout != want {
			t.Errorf("%s: got %v, %v", text, got.timeout, err)
		}
	}
}

func TestBadRequests(t *testing.T) {
	for body, cause := range map[string]string{
		`{"command": "make test", "workdir": "/a"}`:          "must be JSON like",
		`{"command": ["make"]}`:                              "must be JSON like",
		`{"command": ["make"], "workdir": "/a"} {}`:          "must be JSON like",
		`{"command": ["a"], "workdir": "/a", "timeout": -1}`: "timeout must be",
		strings.Repeat(" ", largestRequest+1):                "64 KiB",
	} {
		_, err := parseRequest(strings.NewReader(body))
		agenttest.Refused(t, err, cause)
	}
}

func TestSettingsPastTheirMaximum(t *testing.T) {
	for key, values := range map[string][2]string{
		"SWITCHYARD_VERIFIER_CONCURRENCY":        {"1", "2"},
		"SWITCHYARD_VERIFIER_OUTPUT_BYTES":       {"16777216", "16777217"},
		"SWITCHYARD_VERIFIER_SNAPSHOT_MAX_FILES": {"100000", "100001"},
		"SWITCHYARD_VERIFIER_SNAPSHOT_MAX_BYTES": {"1073741824", "1073741825"},
		timeoutKey:                               {"10m", "601"},
	} {
		_, err := ParseSettings(environ.Variables{key: values[0]}.Lookup)
		agenttest.Must(t, err)
		for _, value := range []string{values[1], "0", "many"} {
			_, err = ParseSettings(environ.Variables{key: value}.Lookup)
			agenttest.Refused(t, err, key)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(`{"command": ["go", "test"], "workdir": "/a", "timeout": "1s"}`)
	f.Add(`{"command": [null], "workdir": "a", "timeout": 1e400}`)
	f.Fuzz(func(t *testing.T, body string) {
		if got, err := parseRequest(strings.NewReader(body)); err == nil && (len(got.command) == 0 || got.workdir == "" || got.timeout < 0) {
			t.Errorf("accepted as %+v", got)
		}
	})
}
