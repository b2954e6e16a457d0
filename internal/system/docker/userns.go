package docker

import (
	"bytes"
	"encoding/json"
	"os"
)

// RemapsUsers reports whether the daemon has userns-remap, under which a container's user has another ID on the host.
// It needs neither root nor a running daemon.
func RemapsUsers() bool {
	var settings struct {
		Remap string `json:"userns-remap"`
	}
	file, _ := os.ReadFile("/etc/docker/daemon.json") // Most hosts have none.
	_ = json.Unmarshal(file, &settings)               // The daemon does not start on a broken one.
	pid, _ := os.ReadFile(pidFile)
	arguments, _ := os.ReadFile("/proc/" + string(bytes.TrimSpace(pid)) + "/cmdline")
	return settings.Remap != "" || bytes.Contains(arguments, []byte("--userns-remap"))
}
