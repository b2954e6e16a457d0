package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

const benchTools = "/opt/bench"

// timing is one run of a command.
type timing struct {
	elapsed time.Duration
	peakKiB int
}

// timedServer times commands from the inside, so that entering the server counts for neither side.
type timedServer struct {
	*harness.Server
	b *benchRound
}

// benchRound takes its servers down at its own end, so that they do not slow later rounds.
type benchRound struct {
	*testing.B
	number   int
	cleanups []func()
}

func (r *benchRound) Cleanup(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func inRounds(b *testing.B, rounds int, run func(*benchRound)) {
	b.ReportMetric(0, "ns/op") // the table has the figures
	for number := range rounds {
		func() {
			r := &benchRound{B: b, number: number}
			defer func() {
				for _, cleanup := range slices.Backward(r.cleanups) {
					cleanup()
				}
			}()
			run(r)
		}()
	}
}

// server boots a server on which no installer has run, with every program's files already read once.
func (r *benchRound) server() timedServer {
	s := timedServer{harness.Up(r), r}
	s.CopyIn("testdata", benchTools)
	s.Run("rm", "-r", "/etc/systemd/system-generators") // a daemon-reload must cost what it does on stock Debian
	s.Shell(`sync /usr/local/bin/* && switchgate --version && ufw status && nft --version && docker compose version`)
	return s
}

func (s timedServer) stopwatch(args ...string) (timing, testhost.Result) {
	s.b.Helper()
	result := s.Exec(testhost.Command{Args: append([]string{benchTools + "/stopwatch"}, args...), Dir: harness.StackDir})
	settleSystemd(s.Server) // what the command left running must not slow the next one
	var t timing
	_, figures, _ := strings.Cut(result.Stderr, "\nstopwatch:")
	if _, err := fmt.Sscan(figures, &t.elapsed, &t.peakKiB); err != nil || result.Status != 0 {
		s.b.Fatalf("%.60q: %v", strings.Join(args, " "), result)
	}
	return t, result
}

func (s timedServer) time(args ...string) timing {
	s.b.Helper()
	t, _ := s.stopwatch(args...)
	return t
}

// timeChange and timeNoOp make sure that what was timed is what the table calls it.
func (s timedServer) timeChange(command string) timing { return s.timeSwitchgate(command, true) }
func (s timedServer) timeNoOp(command string) timing   { return s.timeSwitchgate(command, false) }

func (s timedServer) timeSwitchgate(command string, changes bool) timing {
	s.b.Helper()
	t, result := s.stopwatch("switchgate", command, "--json")
	if s.Decode(result).Changed != changes {
		s.b.Fatalf("%s should report changed: %t: %v", command, changes, result)
	}
	return t
}

// raceAgainst times a switchgate command and its rival back to back. They take turns at going first.
func raceAgainst(row *speedRow, timeOurs func(command string) timing, command string, theirs timedServer, rival ...string) {
	oursFirst := len(row.ours)%2 == 0
	if oursFirst {
		row.addOurs(timeOurs(command))
	}
	row.addTheirs(theirs.time(rival...))
	if !oursFirst {
		row.addOurs(timeOurs(command))
	}
}
