package agenttest

import (
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// ForgeRepository is the one repository of a Forge. "moved/project" redirects to it.
const ForgeRepository = "team/project"

// Forge stands in for Gitea: Git's own HTTP backend, behind TLS and a token.
type Forge struct {
	URL         string
	Token       string
	Certificate string // PEM, for 127.0.0.1
	Bare        string // the repository's directory
	Requests    atomic.Int64
}

// NewForge serves on listener, which is on 127.0.0.1, until the test ends.
func NewForge(t testing.TB, listener net.Listener) *Forge {
	t.Helper()
	root := TempDir(t)
	forge := &Forge{Token: rand.Text(), Bare: filepath.Join(root, ForgeRepository+".git")}
	Git(t, root, "init", "--bare", forge.Bare)
	git, err := exec.LookPath("git")
	Must(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"}}

	serve := func(w http.ResponseWriter, r *http.Request) {
		forge.Requests.Add(1)
		if rest, moved := strings.CutPrefix(r.RequestURI, "/moved/"); moved {
			http.Redirect(w, r, "/team/"+rest, http.StatusFound)
		} else if _, token, given := r.BasicAuth(); !given {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if token != forge.Token {
			http.Error(w, fmt.Sprintf("%s is no good", token), http.StatusForbidden) // as a careless server might
		} else {
			backend.ServeHTTP(w, r)
		}
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(serve), ErrorLog: log.New(io.Discard, "", 0)}}
	server.StartTLS()
	t.Cleanup(server.Close)
	forge.URL = server.URL
	forge.Certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return forge
}

// Branches lists the repository's branches, each as "name commit".
func (f *Forge) Branches(t testing.TB) string {
	t.Helper()
	return Git(t, f.Bare, "for-each-ref", "--format=%(refname:short) %(objectname)")
}
