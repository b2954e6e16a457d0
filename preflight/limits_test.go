package preflight_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
)

// lines repeats format, which takes the line's number and the one before it.
func lines(n int, format string) string {
	var text strings.Builder
	for i := 1; i <= n; i++ {
		text.WriteString(strings.NewReplacer("#", fmt.Sprint(i), "^", fmt.Sprint(i-1)).Replace(format))
	}
	return text.String()
}

func sources(n int) edit {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf("10.0.%d.%d", i/256, i%256)
	}
	return service("web", "x-switchgate: !override {allow: [{port: 8080, from: ["+strings.Join(list, ",")+"]}]}")
}

// allocated returns how many bytes work allocates, which bounds both its memory and, unlike a clock, its effort.
func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestHostileInputIsRefusedCheaply(t *testing.T) {
	bomb := "x-0: &a0 [a]\n" + lines(40, "x-#: &a# [*a^, *a^, *a^, *a^]\n")
	diamond := func(s *stack) {
		for i := range 40 {
			file(fmt.Sprint(i), fmt.Sprintf("include: ['%[1]d', '%[1]d']", i+1))(s)
		}
		all(file("40", "{}"), overlay("include: ['0']"))(s)
	}
	for name, c := range map[string]struct {
		edit edit
		says string
	}{
		"alias bomb":           {overlay(bomb), "250,000 YAML"},
		"included alias bomb":  {all(file("b.yaml", bomb), overlay("include: [b.yaml]")), "250,000 YAML"},
		"long string aliased":  {overlay("x-a: &a " + strings.Repeat("a", 1<<20) + "\nx-b: [" + strings.Repeat("*a,", 20) + "]"), "16 MiB"},
		"variable repeated":    {all(env("BIG="+strings.Repeat("a", 1<<19)), overlay("x-a: "+strings.Repeat("$BIG", 1000))), "16 MiB"},
		"defaults on one line": {overlay("x-a: " + strings.Repeat("${A:-a}", 100_000)), "16 MiB"},
		"doubling variables":   {appendEnv("V0=ab\n" + lines(60, "V#=$V^$V^\n")), "1 MiB"},
		"include cycle":        {all(file("b.yaml", "include: [switchgate.yaml]"), overlay("include: [b.yaml]")), "cycle"},
		"include diamond":      {diamond, "2,000 files"},
		"Compose FIFO":         {shell("mkfifo switchgate.yaml"), "not a regular file"},
		"included FIFO":        {all(shell("mkfifo pipe"), overlay("include: [pipe]")), "not a regular file"},
		"include's env FIFO":   {all(file("sub/c.yaml", "{}"), shell("mkfifo sub/.env"), overlay("include: [sub/c.yaml]")), "not a regular file"},
		"extended FIFO":        {all(shell("mkfifo pipe"), service("web", "extends: {file: pipe, service: a}")), "not a regular file"},
		"label FIFO":           {all(shell("mkfifo pipe"), service("web", "label_file: [pipe]")), "not a regular file"},
		"endless env_file":     {service("web", "env_file: /dev/zero"), "not a regular file"},
		"oversized Compose":    {shell("truncate -s 10G switchgate.yaml"), "16 MiB"},
		"oversized env":        {shell("truncate -s 10G .env"), "1 MiB"},
		"millions of values":   {overlay("x-a: [" + strings.Repeat("a,", 4<<20) + "]"), "250,000 YAML"},
		"deep nesting":         {overlay("x-a: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000)), "100 levels"},
		"wide mapping":         {overlay(lines(120_000, "x-#: a\n")), "5,000 keys"},
		"one anchor":           {overlay("x-a: &a v\nx-b: [" + strings.Repeat("*a,", 60_000) + "]"), "5,000 aliases"},
		"documents":            {overlay(strings.Repeat("---\nx-a: b\n", 5000)), "100 documents"},
		"no env file at all":   {appendEnv(strings.Repeat("a b\n", 250_000)), "1,000 problems"},
		"services":             {overlay("services:\n" + lines(999, "  s#: {image: a:1}\n")), "1,000 services"},
		"ports":                {service("web", "ports: ["+lines(3, "'10.0.0.#:1-65535:1-65535',")+"]"), "131,072"},
		"sources":              {sources(10_001), "10,000 sources"},
	} {
		t.Run(name, func(t *testing.T) {
			s, start := lay(t, "plain", c.edit), time.Now()
			used := allocated(func() {
				if _, findings := s.load(); !findings.Blocks() || !strings.Contains(fmt.Sprint(findings), c.says) {
					t.Errorf("want a refusal that says %q: %+v", c.says, findings)
				}
			})
			if elapsed := time.Since(start); used > 256<<20 || elapsed > 20*time.Second {
				t.Errorf("took %d MiB and %s", used>>20, elapsed)
			}
		})
	}
}

func TestInputAtTheLimitIsAccepted(t *testing.T) {
	wantEqual(t, 10_000, len(lay(t, "plain", sources(10_000)).policy().Ports[1].Allow))
}

func TestEffortGrowsLinearly(t *testing.T) {
	effort := func(services int) uint64 {
		s := lay(t, "plain", overlay("x-env: &env {DB_PASSWORD: '${DB_PASSWORD}'}\nservices:\n  s0: {image: a:1}\n"+lines(services-3,
			"  s#: {image: a, environment: *env, depends_on: [s^, s0], ports: ['1#:80'], volumes: ['./d#:/d'], x-switchgate: {allow: [{port: 1#, from: any}]}}\n")))
		file("switchgate.yaml", strings.Replace(s.read("switchgate.yaml"), "[s0, s0]", "[s0]", 1))(s)
		return allocated(func() {
			if findings := s.findings(); findings.Blocks() || len(findings) != services-3 {
				t.Fatalf("want one floating image a service: %+v", findings)
			}
		})
	}
	if small, large := effort(100), effort(1000); large > 13*small {
		t.Errorf("100 services allocate %d bytes, and 1,000 allocate %d", small, large)
	}
}
