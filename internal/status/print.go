package status

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
)

// Print writes the report for a person.
func (r Report) Print(w io.Writer) {
	for _, stack := range r.Stacks {
		fmt.Fprintf(w, "%s: generation %d, %s\n", stack.Name, stack.Generation, stack.condition())
		if !stack.ConfirmBy.IsZero() {
			fmt.Fprintf(w, "  reverts at %s unless you run `sudo switchgate confirm`\n", stack.ConfirmBy.Local().Format(time.DateTime))
		}
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "  PORT\tLISTENS ON\tWHO GETS IN\tCHECKED BY\tADMITTED\tDROPPED")
		for _, port := range stack.Ports {
			fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%d\t%d", port.Name, port.Listener, port.who(), cmp.Or(strings.Join(port.Layers, ", "), "nothing"), port.Admitted, port.Dropped)
			if port.Remark != "" {
				fmt.Fprintf(table, "\t%s", port.Remark)
			}
			fmt.Fprintln(table)
		}
		_ = table.Flush() // a closed pipe leaves nobody to tell
		for _, bridge := range stack.Bridges {
			edge := "closed to direct routing"
			if !stack.GateActive {
				edge = "not guarded by nft"
			} else if bridge.Contained {
				edge = "contained: nothing gets in or out"
			}
			fmt.Fprintf(w, "  bridge %s (%s) is %s; %d packets dropped\n", bridge.Name, bridge.Subnet, edge, bridge.Dropped)
		}
		fmt.Fprintln(w)
	}
}

func (s Stack) condition() string {
	switch {
	case !s.GateActive:
		return "THE GATE IS NOT ACTIVE"
	case s.Drifts > 0:
		return "gate active, but the host has drifted"
	case !s.Release:
		return "gate active, no release"
	}
	return "gate active, stack running"
}

func (p Port) who() string {
	const shown = 3
	switch {
	case len(p.Layers) == 0:
		return "ANYONE"
	case len(p.Sources) == 0:
		return "no other machine"
	case len(p.Sources) > shown:
		return fmt.Sprintf("%s and %d more", strings.Join(p.Sources[:shown], ", "), len(p.Sources)-shown)
	}
	return strings.Join(p.Sources, ", ")
}
