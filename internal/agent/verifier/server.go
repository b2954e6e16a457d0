package verifier

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"time"

	"switchgate/internal/command"
)

const mostWaiting = 64

// Server is the verifier. A process has one at most, and starts no other children while it serves.
type Server struct {
	Settings
	// CacheDir keeps the build tools' caches between requests. If it is "", each request starts cold.
	CacheDir string

	admitted, running chan struct{}
	stop              context.CancelCauseFunc
}

// Serve answers on listener until ctx ends. It also ends, with an error, if a request cannot be
// cleaned up after: no later result could be trusted, and the container's exit takes the rest with it.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	s.admitted, s.running = make(chan struct{}, mostWaiting), make(chan struct{}, 1)
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s.stop = stop

	routes := http.NewServeMux()
	routes.HandleFunc("POST /verify", s.handleVerify)
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{
		Handler:        routes,
		BaseContext:    func(net.Listener) context.Context { return serving },
		ReadTimeout:    10 * time.Second,
		MaxHeaderBytes: 16 << 10,
	}
	go func() { stop(server.Serve(listener)) }()
	<-serving.Done()

	// The running request has been cancelled. Wait while it kills its processes.
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*killBudget)
	defer cancel()
	if err := server.Shutdown(grace); ctx.Err() != nil {
		return err
	}
	return context.Cause(serving)
}

func (s *Server) handleVerify(w http.ResponseWriter, r *http.Request) {
	status, result := s.answer(r)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(result) // fails only if the client has left
}

func (s *Server) answer(r *http.Request) (int, response) {
	parsed, err := parseRequest(r.Body)
	if err == nil {
		err = s.Policy.Admit(parsed.command)
	}
	if errors.Is(err, command.ErrDryRun) {
		return failed(http.StatusUnprocessableEntity, err)
	} else if err != nil {
		return failed(http.StatusBadRequest, err)
	}

	select {
	case s.admitted <- struct{}{}:
		defer func() { <-s.admitted }()
	default:
		return failed(http.StatusServiceUnavailable, errors.New("64 requests are waiting already; try again later"))
	}
	ctx := r.Context()
	select {
	case s.running <- struct{}{}:
		defer func() { <-s.running }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return failed(http.StatusRequestTimeout, errors.New("the request was cancelled while it waited"))
	}

	worktree, err := s.Layout.OpenWorktree(ctx, parsed.workdir)
	if err != nil {
		return failed(http.StatusBadRequest, err)
	}
	defer worktree.Dir.Close()
	result, err := s.verify(ctx, worktree, parsed)
	if err != nil {
		result.Error = err.Error()
		return http.StatusUnprocessableEntity, result
	}
	return http.StatusOK, result
}

func failed(status int, err error) (int, response) { return status, response{Error: err.Error()} }
