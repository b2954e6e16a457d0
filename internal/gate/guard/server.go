package guard

import (
	"context"
	"encoding/json"
	"net"
	"time"

	"switchgate/internal/gate/enforce"
	"switchgate/ufw"
)

// call is a request for the guard's loop. With none, it is the news that a run's connection has ended.
type call struct {
	conn    net.Conn
	request enforce.Request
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
	decoder, fromRun := json.NewDecoder(conn), false
	for {
		var request enforce.Request
		if decoder.Decode(&request) != nil {
			break
		}
		fromRun = fromRun || request == enforce.Watch
		calls <- call{conn, request}
	}
	if fromRun {
		calls <- call{}
	}
}

func (g *guard) answer(ctx context.Context, c call) {
	var err error
	switch c.request {
	case enforce.LoadGate:
		_, err = g.load()
	case enforce.JudgeBridges:
		_, err = ufw.SyncForwarding(ctx, g.bridges)
	case enforce.Watch:
		return
	default:
		g.reviewDue = time.After(reviewPause)
		return
	}
	var response enforce.Response
	if err != nil {
		response.Error = err.Error()
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(time.Second))
	_ = json.NewEncoder(c.conn).Encode(response) // listen notices a caller that has gone.
}
