// Package enforce puts the gate into the kernel. The gate follows from the stacks' records alone,
// so a load takes no argument, and whoever loads last leaves the right one.
package enforce

import (
	"switchgate/internal/state"
	"switchgate/nft"
)

// Compile returns the one table that the records of all stacks stand for.
func Compile(stacks []state.Snapshot) nft.Table { return nft.Render(state.Gates(stacks)...) }

// Tables loads the tables, and returns how the kernel's differed. Another process may write the same table at the same time.
func Tables(conn *nft.Conn, tables ...nft.Table) (drift []string, err error) {
	for range 3 {
		drift, err = conn.Load(tables...)
		if err == nil {
			break
		}
	}
	return drift, err
}

// Loaded notes that the stacks' gates are in the kernel.
func Loaded(stacks []state.Snapshot) {
	for _, stack := range stacks {
		stack.RememberLoaded()
	}
}
