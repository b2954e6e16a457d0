package verifier

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"
)

const largestRequest = 64 << 10

type request struct {
	command []string
	workdir string
	timeout time.Duration // 0 when the client names none
}

type response struct {
	Output    string `json:"output"`
	Error     string `json:"error,omitempty"`
	Manifest  string `json:"manifest,omitempty"`
	Truncated bool   `json:"truncated,omitempty"`
}

// parseRequest reads the body to its end, after which the server notices a client that leaves.
func parseRequest(body io.Reader) (request, error) {
	text, err := io.ReadAll(io.LimitReader(body, largestRequest+1))
	if err != nil || len(text) > largestRequest {
		return request{}, errors.New("the request is incomplete or larger than 64 KiB")
	}
	var wire struct {
		Command []string        `json:"command"`
		Workdir string          `json:"workdir"`
		Timeout json.RawMessage `json:"timeout"`
	}
	if json.Unmarshal(text, &wire) != nil || len(wire.Command) == 0 || wire.Workdir == "" {
		return request{}, errors.New(`the request must be JSON like {"command": ["go", "test", "./..."], "workdir": "/path/of/worktree"}`)
	}
	parsed := request{command: wire.Command, workdir: wire.Workdir}
	if timeout := strings.Trim(string(wire.Timeout), `"`); timeout != "" && timeout != "null" {
		parsed.timeout, err = parseTimeout(timeout)
	}
	return parsed, err
}
