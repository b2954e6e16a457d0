package guard

import (
	"context"
	"encoding/json"
	"net"
	"slices"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/state"
	"switchgate/ufw"
)

// call is a request for the guard's loop, or with ended the news that its connection has closed.
type call struct {
	conn net.Conn
	request
	ended bool
}

func accept(listener net.Listener, calls chan<- call) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go listen(conn, calls)
	}
}

func listen(conn net.Conn, calls chan<- call) {
	defer conn.Close()
	decoder, wantsRecovery := json.NewDecoder(conn), false
	for {
		var question request
		if decoder.Decode(&question) != nil || !state.ValidName(question.Gate.Stack) {
			calls <- call{conn: conn, Recover: wantsRecovery, ended: true}
			return
		}
		wantsRecovery = question.Recover
		calls <- call{conn: conn, request: question}
	}
}

func (g *guard) answer(ctx context.Context, c call) {
	if c.ended {
		for stack, owner := range g.owners {
			if owner == c.conn {
				delete(g.owners, stack)
				g.returnToStored(ctx, stack, c.Recover)
			}
		}
		return
	}
	g.owners[c.Gate.Stack] = c.conn
	var answer response
	if err := g.enforceQuickly(ctx, c.Gate); err != nil {
		answer.Error = err.Error()
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(time.Second))
	_ = json.NewEncoder(c.conn).Encode(answer) // a caller that has gone is noticed by listen
}

// enforceQuickly leaves the forwarding chains alone when the bridges stay the same, as the guard watches them anyway.
// Any iptables command that follows an nft deletion waits some 15 ms for the kernel.
func (g *guard) enforceQuickly(ctx context.Context, gate policy.Gate) error {
	if known, ok := g.gates[gate.Stack]; !ok || !slices.Equal(known.bridges, ufw.Bridges(gate)) || g.forwardingDue != nil || g.retryDue != nil {
		return g.Enforce(ctx, gate)
	}
	g.Set(gate)
	_, err := g.Tables(gate.Stack)
	return err
}

// returnToStored changes nothing after a run that committed, and takes back the gate of one that was killed.
func (g *guard) returnToStored(ctx context.Context, stack string, mayRecover bool) {
	gate, damage, err := Stored(stack)
	if err == nil {
		err = g.Enforce(ctx, gate)
	}
	if err != nil {
		g.log.Printf("could not return to the stored gate of %s: %v", stack, err)
		g.retryDue = time.After(retryPause)
	} else if damage != nil {
		g.reportClosed(stack, damage)
	}
	if stored, _ := (state.Store{Root: state.Host, Stack: stack}).Load(); !mayRecover || stored.Pending == nil {
		return
	}
	go g.startRecovery(ctx, "a run on "+stack+" was cut short")
}
