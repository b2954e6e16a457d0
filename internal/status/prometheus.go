package status

import (
	"fmt"
	"io"
	"strings"
)

// Prometheus writes the report in the text format that node_exporter's textfile collector reads. ok is the command's verdict.
func (r Report) Prometheus(w io.Writer, ok bool) {
	family(w, "ok", "gauge", "1 if status found no drift and no error.").sample(truth(ok))
	family(w, "unguarded_ports", "gauge", "Published ports that no gate covers.").sample(uint64(len(r.Unguarded)))
	for _, gauge := range []struct {
		name, help string
		value      func(Stack) uint64
	}{
		{"generation", "The current generation.", func(s Stack) uint64 { return uint64(s.Generation) }},
		{"gate_active", "1 if the kernel's gate equals the generation's.", func(s Stack) uint64 { return truth(s.GateActive) }},
		{"gate_flush_proof", "1 if the guard holds a table that survives a flush.", func(s Stack) uint64 { return truth(s.FlushProof) }},
		{"ufw_active", "1 if UFW's rules are loaded.", func(s Stack) uint64 { return truth(s.UFWActive) }},
		{"provisional", "1 if a change is waiting to be confirmed.", func(s Stack) uint64 { return truth(!s.ConfirmBy.IsZero()) }},
		{"drifts", "Ways in which the host differs from the generation.", func(s Stack) uint64 { return uint64(s.Drifts) }},
	} {
		metric := family(w, gauge.name, "gauge", gauge.help)
		for _, stack := range r.Stacks {
			metric.sample(gauge.value(stack), label{"stack", stack.Name})
		}
	}
	packets := family(w, "packets_total", "counter", "Packets that the gate judged since its rules were loaded.")
	for _, stack := range r.Stacks {
		seen := map[string]bool{} // a retired port may share its listener, and a repeated series spoils the whole file
		for _, port := range stack.Ports {
			if !seen[port.Listener] {
				seen[port.Listener] = true
				packets.sample(port.Admitted, label{"stack", stack.Name}, label{"listener", port.Listener}, label{"verdict", "admitted"})
				packets.sample(port.Dropped, label{"stack", stack.Name}, label{"listener", port.Listener}, label{"verdict", "dropped"})
			}
		}
	}
}

type metric struct {
	w    io.Writer
	name string
}

type label struct{ name, value string }

func family(w io.Writer, name, kind, help string) metric {
	name = "switchgate_" + name
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
	return metric{w, name}
}

func (m metric) sample(value uint64, labels ...label) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	pairs := make([]string, len(labels))
	for i, l := range labels {
		pairs[i] = l.name + `="` + escape.Replace(l.value) + `"`
	}
	fmt.Fprintf(m.w, "%s %d\n", strings.TrimSuffix(m.name+"{"+strings.Join(pairs, ",")+"}", "{}"), value)
}

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
