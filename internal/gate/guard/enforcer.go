// Package guard keeps every stack's gate in the kernel: at boot, after a flush, and after any edit.
package guard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/state"
	"switchgate/nft"
	"switchgate/ufw"
)

// Enforcer writes gates to the kernel. The guard has one; any other process uses one only while no guard runs.
type Enforcer struct {
	Conn  *nft.Conn
	holds bool // also keep the tables that last only as long as Conn
	gates map[string]rendered
}

type rendered struct {
	bridges []string
	table   *nft.Table // nil for a gate that guards nothing
}

// Set makes gate the one to enforce for its stack.
func (e *Enforcer) Set(gate policy.Gate) {
	if e.gates == nil {
		e.gates = map[string]rendered{}
	}
	entry := rendered{bridges: ufw.Bridges(gate)}
	if !gate.Empty() {
		entry.table = new(nft.Render(gate))
	}
	e.gates[gate.Stack] = entry
}

// Stored returns a stack's gate from disk. If its generation is damaged, that is the closed fallback, and damage says why.
func Stored(stack string) (gate policy.Gate, damage, err error) {
	store := state.Store{Root: state.Host, Stack: stack}
	stored, damage := store.Load()
	if damage == nil {
		if gate, damage = store.Gate(stored); damage == nil {
			return gate, nil, nil
		}
	}
	if gate, err = store.Fallback(); err != nil {
		return gate, damage, fmt.Errorf("%w, and so is its closed fallback", damage)
	}
	return gate, damage, nil
}

// Tables loads one stack's tables if they differ, and returns how they differed.
func (e *Enforcer) Tables(stack string) (drift []string, err error) { return e.load(stack, e.holds) }

func (e *Enforcer) load(stack string, heldToo bool) (drift []string, err error) {
	entry, known := e.gates[stack]
	switch {
	case !known:
		return nil, nil
	case entry.table == nil:
		return nil, e.Conn.Remove(stack)
	case heldToo:
		return e.Conn.Load(*entry.table, entry.table.Held())
	}
	return e.Conn.Load(*entry.table)
}

// Forwarding keeps UFW in charge of every stack's bridges.
func (e *Enforcer) Forwarding(ctx context.Context) (changed bool, err error) {
	var bridges []string
	for _, entry := range e.gates {
		bridges = append(bridges, entry.bridges...)
	}
	slices.Sort(bridges)
	return ufw.SyncForwarding(ctx, slices.Compact(bridges))
}

// Enforce sets gate, and writes its tables and the forwarding chains.
func (e *Enforcer) Enforce(ctx context.Context, gate policy.Gate) error {
	e.Set(gate)
	if _, err := e.Tables(gate.Stack); err != nil {
		return err
	}
	_, err := e.Forwarding(ctx)
	return err
}

// LoadStored enforces the stored gate of every stack. A damaged one is passed to closed;
// the error is about the stacks for which nothing could be loaded.
func (e *Enforcer) LoadStored(closed func(stack string, damage error)) error {
	var failures []error
	for _, stack := range state.Host.Stacks() {
		gate, damage, err := Stored(stack)
		if err == nil {
			e.Set(gate)
			_, err = e.Tables(stack)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("stack %s: %w", stack, err))
		} else if damage != nil {
			closed(stack, damage)
		}
	}
	return errors.Join(failures...)
}

func (e *Enforcer) stacks() []string { return slices.Sorted(maps.Keys(e.gates)) }
