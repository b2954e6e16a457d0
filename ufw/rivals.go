package ufw

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// rivalPatience is how long to wait for other ufw commands. One may sit at a prompt, and the guard mends what it does later.
const rivalPatience = 10 * time.Second

// runningCommands returns the process of each ufw command.
func runningCommands() []int {
	var pids []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && isRunningCommand(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func isRunningCommand(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	_, state, isUFW := strings.Cut(string(stat), " (ufw) ")
	return isUFW && !strings.HasPrefix(state, "Z")
}

// awaitExit reports whether all the commands have ended.
func awaitExit(ctx context.Context, pids []int) bool {
	ctx, cancel := context.WithTimeout(ctx, rivalPatience)
	defer cancel()
	for slices.ContainsFunc(pids, isRunningCommand) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(10 * time.Millisecond):
		}
	}
	return true
}
