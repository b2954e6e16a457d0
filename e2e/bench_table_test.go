package e2e

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// speedRow is one job, done by switchgate and perhaps by something to compare it with.
type speedRow struct {
	job, rival   string
	goal         speedGoal
	ours, theirs []timing
}

// speedGoal is at most one of two bounds.
type speedGoal struct{ timesFaster, shareOfTime float64 }

type speedTable []*speedRow

func (t *speedTable) add(job, rival string, goal speedGoal) *speedRow {
	row := &speedRow{job: job, rival: rival, goal: goal}
	*t = append(*t, row)
	return row
}

func (r *speedRow) addOurs(t timing)   { r.ours = append(r.ours, t) }
func (r *speedRow) addTheirs(t timing) { r.theirs = append(r.theirs, t) }

func (t *speedTable) print() {
	rows := [][]string{{"job", "median", "fastest", "peak RSS", "runs", "against", "median", "runs", "ratio", "goal"}}
	for _, row := range *t {
		ours := elapsedOf(row.ours)
		peak := slices.MaxFunc(row.ours, func(a, b timing) int { return a.peakKiB - b.peakKiB }).peakKiB
		cells := []string{row.job, inMilliseconds(medianOf(ours)), inMilliseconds(slices.Min(ours)), fmt.Sprint(peak/1024, " MiB"), fmt.Sprint(len(ours))}
		if theirs := elapsedOf(row.theirs); len(theirs) > 0 {
			cells = append(cells, row.rival, inMilliseconds(medianOf(theirs)), fmt.Sprint(len(theirs)))
			cells = append(cells, row.goal.judge(float64(medianOf(ours))/float64(medianOf(theirs)))...)
		}
		rows = append(rows, cells)
	}
	printBenchTable(rows)
}

// judge words switchgate's share of the rival's time as the goal does.
func (g speedGoal) judge(share float64) []string {
	if g.timesFaster > 0 {
		return []string{fmt.Sprintf("%.1fx faster", 1/share), fmt.Sprintf("%gx: %s", g.timesFaster, metOrMissed(1/share >= g.timesFaster))}
	}
	cells := []string{fmt.Sprintf("%.2f of the time", share)}
	if g.shareOfTime > 0 {
		cells = append(cells, fmt.Sprintf("%g: %s", g.shareOfTime, metOrMissed(share <= g.shareOfTime)))
	}
	return cells
}

func metOrMissed(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// printBenchTable does not use the benchmark's log, which is cut off after ten lines.
func printBenchTable(rows [][]string) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table)
	for _, cells := range rows {
		fmt.Fprintln(table, strings.Join(cells, "\t")+strings.Repeat("\t", len(rows[0])-len(cells)))
	}
	fmt.Fprintln(table)
	_ = table.Flush()
}

func elapsedOf(timings []timing) (elapsed []time.Duration) {
	for _, t := range timings {
		elapsed = append(elapsed, t.elapsed)
	}
	return elapsed
}

func medianOf[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func inMilliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
