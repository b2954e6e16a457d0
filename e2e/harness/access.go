package harness

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"switchgate/internal/testhost"
)

// The example's endpoints.
const (
	Web          = "100.64.0.10:8081"
	WebContainer = "172.31.250.10:80"
	APIContainer = "172.31.250.4:8080"
	Model        = "172.31.250.1:11435"
)

// The kernel completes a handshake between namespaces at once, however busy the machine is.
// An answer needs a process to run.
const (
	handshakeTimeout = 500 * time.Millisecond
	answerTimeout    = 5 * time.Second
)

var endpointNames = map[string]string{
	Web: "web", WebContainer: "web-container", APIContainer: "api-container", Model: "model",
}

// GatedAccess is what WhoConnects returns when the example is installed.
func GatedAccess() []string {
	return []string{"api -> model as 172.31.250.4", "proxy -> web as 100.64.0.20"}
}

// Visitor is how far one visit got.
type Visitor struct {
	Connected bool   // the TCP handshake completed
	SeenAs    string // the source address that the server saw, if it answered
}

// Visit asks one of the example's servers which address it sees.
func Visit(from *testhost.Network, address string) Visitor {
	conn, err := from.Dial("tcp", address, handshakeTimeout)
	if err != nil {
		return Visitor{}
	}
	defer conn.Close()
	return Visitor{Connected: true, SeenAs: askPeer(conn)}
}

// WhoConnects tries every path into the example at once. It returns, sorted, a line such as
// "proxy -> web as 100.64.0.20" for each that is open. A stopped container tries nothing.
func (s *Server) WhoConnects() []string {
	s.t.Helper()
	var (
		visits sync.WaitGroup
		mutex  sync.Mutex
		open   []string
	)
	try := func(client string, from *testhost.Network, addresses ...string) {
		for _, address := range addresses {
			visits.Go(func() {
				visitor := Visit(from, address)
				mutex.Lock()
				defer mutex.Unlock()
				if path := client + " -> " + endpointNames[address]; visitor.SeenAs != "" {
					open = append(open, path+" as "+visitor.SeenAs)
				} else if visitor.Connected {
					open = append(open, path+" without an answer")
				}
			})
		}
	}

	for _, neighbour := range []testhost.Place{testhost.Proxy, testhost.Stranger, testhost.LAN} {
		try(string(neighbour), s.From(neighbour), Web, WebContainer, APIContainer, Model)
	}
	try("host", s.From(testhost.Server), Web)
	if s.dockerRuns() {
		for _, service := range []string{"api", "other"} {
			if network, err := s.ContainerNetwork("switchyard-" + service + "-1"); err == nil {
				try(service, network, Web, Model)
			}
		}
	}
	visits.Wait()
	slices.Sort(open)
	return open
}

// WaitServing waits until the example's web and api containers answer on their own loopback.
// It does not depend on any firewall rule, so what WhoConnects returns next is the firewall's doing.
func (s *Server) WaitServing() {
	s.t.Helper()
	for service, address := range map[string]string{"web": "127.0.0.1:80", "api": "127.0.0.1:8080"} {
		s.Eventually(service+" serves", func() bool {
			network, err := s.ContainerNetwork("switchyard-" + service + "-1")
			return err == nil && Visit(network, address).SeenAs != ""
		})
	}
}

// dockerRuns guards observations: the docker command would start a stopped daemon through its socket.
func (s *Server) dockerRuns() bool {
	s.t.Helper()
	return s.Try("systemctl", "is-active", "docker.service").Status == 0
}

func askPeer(conn net.Conn) string {
	if conn.SetDeadline(time.Now().Add(answerTimeout)) != nil {
		return ""
	}
	if _, err := io.WriteString(conn, "GET /cgi-bin/peer HTTP/1.0\r\n\r\n"); err != nil {
		return ""
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return strings.TrimSpace(string(body))
}
