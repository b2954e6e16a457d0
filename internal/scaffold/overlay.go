package scaffold

import (
	"fmt"
	"strconv"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/load/compose"
)

const overlayHeader = `# Who may connect to this stack. switchgate merges this file last, so the Compose files need no edit.
#
#   port       the published host port: 8080, 8443/udp or 52000-52100/udp
#   from       a list of addresses and CIDRs, or any, or none
#   interface  where they must arrive (optional); a tailnet source means tailscale0
#
# After a change, run: sudo switchgate install-web-gate
`

// overlay renders a switchgate.yaml. The bindings are sorted by service, and the sources are validated.
func overlay(bindings []policy.Binding, sources []string) []byte {
	if len(bindings) == 0 {
		return []byte(overlayHeader + "\n# No published port needs a decision yet.\nservices: {}\n")
	}
	from := "none"
	if len(sources) > 0 {
		quoted := make([]string, len(sources))
		for i, source := range sources {
			quoted[i] = strconv.Quote(source)
		}
		from = "[" + strings.Join(quoted, ", ") + "]"
	}
	out := []byte(overlayHeader + "\nservices:\n")
	for i, b := range bindings {
		if i == 0 || b.Service != bindings[i-1].Service {
			out = fmt.Appendf(out, "  %s:\n    %s:\n      allow:\n", compose.YAMLKey(b.Service), compose.ExtensionKey)
		}
		out = fmt.Appendf(out, "        # container port %s\n        - {port: %s, from: %s}\n",
			policy.PortRange{First: b.Target, Last: b.Target + b.Host.Last - b.Host.First}, compose.Ports{Range: b.Host, Protocol: b.Protocol}, from)
	}
	return out
}
