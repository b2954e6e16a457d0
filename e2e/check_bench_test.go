package e2e

import (
	"fmt"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// generatedStack is a Compose file that passes the check, with the features that real stacks lean on.
func generatedStack(services int) string {
	text := []byte("name: bench\nx-base: &base {image: 'app:${TAG:-1.0}', restart: unless-stopped}\nservices:\n")
	for i := range services {
		text = fmt.Appendf(text, `  s%[1]d:
    <<: *base
    command: [serve, --port, "80"]
    environment: {ID: "%[1]d", DB_PASSWORD: "${DB_PASSWORD}", LEVEL: "${LEVEL:-info}"}
    ports: ["%[2]d:80"]
    volumes: ["./data/%[1]d:/data"]
    x-switchgate: {allow: [{port: %[2]d, from: [100.64.0.20]}]}
`, i, 10000+i)
	}
	return string(text)
}

// BenchmarkCheck runs the whole check and a bare `docker compose config` in turns, process start included.
func BenchmarkCheck(b *testing.B) {
	server := harness.UpEmpty(b)
	server.Shell("mkdir /opt/bench; umask 077; echo DB_PASSWORD=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ') >/opt/bench/.env")
	for _, services := range []int{5, 100, 1000} {
		b.Run(fmt.Sprintf("services=%d", services), func(b *testing.B) {
			host := server.With(b)
			host.WriteFile("/opt/bench/compose.yaml", generatedStack(services), 0o644)
			timed := func(args ...string) time.Duration {
				result := host.Exec(testhost.Command{Args: args, Dir: "/opt/bench"})
				if result.Status != 0 {
					b.Fatal(result)
				}
				return result.Elapsed
			}
			var ours, theirs []time.Duration
			for range 9 {
				ours = append(ours, timed("switchgate", "production-config-check"))
				theirs = append(theirs, timed("docker", "compose", "config"))
			}
			check, config := medianOf(ours).Seconds(), medianOf(theirs).Seconds()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(check*1000, "check-ms")
			b.ReportMetric(config*1000, "compose-config-ms")
			b.ReportMetric(config/check, "times-faster")
		})
	}
}
