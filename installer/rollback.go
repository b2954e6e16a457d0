package installer

import (
	"context"
	"fmt"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/preflight"
)

// Rollback returns a stack to generation to, or with 0 to the current one's parent. It needs none of the stack's files.
func Rollback(ctx context.Context, name string, to int, options Options) (*Result, error) {
	return exclusively(ctx, options, func(s *session) error {
		stack, err := s.choose(ctx, name)
		if err != nil {
			return err
		}
		return stack.rollback(ctx, to)
	})
}

func (s *stack) rollback(ctx context.Context, to int) error {
	active := s.state.Active()
	if to == 0 {
		if to = active.Parent; to == 0 {
			return finding.Refuse("no-parent", fmt.Sprintf("generation %d is the first, so there is nothing to roll back to", active.Number),
				"To remove the stack and its gate, run: sudo switchgate uninstall")
		}
	}
	generation, kept := s.state.Find(to)
	if !kept {
		return finding.Refuse("no-generation", fmt.Sprintf("%s has no generation %d; only the last %d are kept", s.name, to, state.Kept),
			"`sudo switchgate history` lists them. Name one with --to, or run `sudo switchgate uninstall`.")
	}
	t, err := s.targetFor(state.Ledger{Generations: s.state.Generations, Current: to})
	if err != nil {
		return err
	}
	t.deploy = generation.Release != active.Release || s.state.Deploying
	// Damage to the generation that we leave is a reason to roll back, not an obstacle.
	leaving, _ := s.store.Policy(active)
	if err := s.checkFit(ctx, t.policy, leaving); err != nil {
		return err
	}
	s.result.Access = append(s.result.Access, policy.Changes(leaving.Gate(), t.policy.Gate())...)
	if err := s.converge(ctx, t); err != nil || !s.result.Changed {
		return err
	}
	s.note("Data in volumes and bind mounts is not rolled back.")
	s.report(s.releaseBehind(t)...)
	s.noteDifferences(generation)
	return nil
}

// noteDifferences says how the .env, which is never edited, differs from what generation was made from.
func (s *stack) noteDifferences(generation state.Generation) {
	then, err := s.store.Get[state.Inputs](generation.Inputs)
	if err != nil || len(then.Keys) == 0 {
		return
	}
	path := bindmount.Quote(then.EnvFile)
	env, findings := preflight.OpenEnv(then.EnvFile, false)
	if env == nil || findings.Blocks() {
		s.note("%s cannot be read, so it was not compared with generation %d.", path, generation.Number)
	} else if keys := then.ChangedKeys(state.Inputs{Keys: fingerprints(env)}); len(keys) > 0 {
		s.note("%s is unchanged, and differs from generation %d in %s. The next install applies it again.", path, generation.Number, strings.Join(shownKeys(keys), ", "))
	}
}
