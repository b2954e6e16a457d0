package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"switchgate/internal/gate/policy"
)

// Ports prints each published port and who may connect to it.
func Ports(w io.Writer, ports []policy.Port) {
	if len(ports) == 0 {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SERVICE\tADDRESS\tPORT\tADMITS")
	for _, port := range ports {
		address := "all"
		if port.Address.IsValid() {
			address = port.Address.String()
		}
		fmt.Fprintf(table, "%s\t%s\t%s/%s\t%s\n", port.Service, address, port.Host, port.Protocol, admitted(port))
	}
	fmt.Fprintln(table)
	_ = table.Flush() // a closed pipe leaves nobody to tell
}

func admitted(port policy.Port) string {
	const shown = 3
	var names []string
	for _, source := range port.Allow[:min(shown, len(port.Allow))] {
		name := source.Prefix.String()
		if source.Prefix.IsSingleIP() {
			name = source.Prefix.Addr().String()
		}
		if source.Interface != "" {
			name += " on " + source.Interface
		}
		names = append(names, name)
	}
	switch {
	case len(port.Allow) > shown:
		names = append(names, fmt.Sprintf("and %d more", len(port.Allow)-shown))
	case len(names) == 0:
		return "no other machine"
	}
	return strings.Join(names, ", ")
}
