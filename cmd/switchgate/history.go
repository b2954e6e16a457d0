package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"switchgate/installer"
	"switchgate/internal/output/report"
	"switchgate/internal/state"
)

// historyEntry is a generation as users see it, apart from how it is stored.
type historyEntry struct {
	Number      int       `json:"number"`
	Parent      int       `json:"parent"`
	Time        time.Time `json:"time"`
	User        string    `json:"user"`
	Current     bool      `json:"current"`
	Provisional bool      `json:"provisional"`
	Release     bool      `json:"release"`
	Failed      bool      `json:"failed"`
	Changes     []string  `json:"changes"`
	Keys        []string  `json:"keys"`
}

func (a *app) historyCommand() *cobra.Command {
	var name string
	command := &cobra.Command{
		Use: "history", Args: cobra.NoArgs,
		Short: "List a stack's generations",
		Long:  "Shows when each kept generation was made, by whom, and what access changed. Of the env file it shows only which keys changed.",
		Run: func(*cobra.Command, []string) {
			stack, stored, err := installer.History(name)
			verdict, entries := a.conclude(nil, err), historyEntries(stored)
			a.show(struct {
				outcome
				Stack       string         `json:"stack"`
				Current     int            `json:"current"`
				Generations []historyEntry `json:"generations"`
			}{verdict, stack, stored.Current, entries}, func() {
				printHistory(a.stdout, entries)
				report.Findings(a.stderr, verdict.Findings)
			})
		},
	}
	stackFlag(command, &name)
	return command
}

func historyEntries(stored state.State) []historyEntry {
	entries := []historyEntry{}
	for _, g := range stored.Generations {
		current := g.Number == stored.Current
		entries = append(entries, historyEntry{
			Number: g.Number, Parent: g.Parent, Time: g.Time, User: g.User, Release: g.Release != "", Failed: g.Failed,
			Current: current, Provisional: current && stored.Provisional != nil,
			Changes: append([]string{}, g.Changes...), Keys: append([]string{}, g.Keys...),
		})
	}
	return entries
}

func printHistory(w io.Writer, entries []historyEntry) {
	for _, entry := range slices.Backward(entries) {
		fmt.Fprintf(w, "generation %d, %s, by %s", entry.Number, entry.Time.Local().Format(time.DateTime+" MST"), entry.User)
		if entry.Parent != entry.Number-1 {
			fmt.Fprintf(w, ", from generation %d", entry.Parent)
		}
		if !entry.Release {
			fmt.Fprint(w, ", gate only")
		}
		if entry.Failed {
			fmt.Fprint(w, ", failed")
		}
		if entry.Provisional {
			fmt.Fprint(w, " (current, not confirmed)")
		} else if entry.Current {
			fmt.Fprint(w, " (current)")
		}
		fmt.Fprintln(w)
		for _, change := range entry.Changes {
			fmt.Fprintln(w, "  "+change)
		}
		if len(entry.Keys) > 0 {
			fmt.Fprintln(w, "  changed keys: "+strings.Join(entry.Keys, ", "))
		}
	}
}
