package smoke

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"switchgate/internal/gate/policy"
	"switchgate/internal/release"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/safefile"
	"switchgate/templates"
)

const (
	tokenHeader    = "X-Switchyard-Proxy-Token"
	identityHeader = "Remote-User"
)

// get follows no redirect, and uses no proxy from the environment. A nil dial is the usual one.
func get(ctx context.Context, url string, header http.Header, dial func(ctx context.Context, network, address string) (net.Conn, error)) (status int, location string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	request.Header = header
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	response.Body.Close()
	return response.StatusCode, response.Header.Get("Location"), nil
}

func (t *tester) probeFronts(ctx context.Context) {
	fronted := false
	if t.Release != nil {
		for _, service := range t.Release.Services {
			if service.Front != nil {
				fronted = true
				t.probeFront(ctx, service)
			}
		}
	}
	if !fronted && slices.ContainsFunc(t.Gate.Ports, func(port policy.GatedPort) bool { return port.DenyHost }) {
		t.unproven("the web service refuses a missing or wrong hop token", "no service has `role: front`, so that is up to the application")
	}
}

// probeFront never sends both the right token and an identity, so no request reaches the application through a sound front.
func (t *tester) probeFront(ctx context.Context, service release.Service) {
	container, running := t.running(service.Name)
	if !running {
		t.unproven(service.Name+" checks the peer, the hop token and the identity", "it is not running")
		return
	}
	stranger := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	asStranger := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return dialFromContainer(ctx, container, netip.AddrPortFrom(stranger, service.Front.Ports[0]))
	}
	asPeer := func(ctx context.Context, _, _ string) (net.Conn, error) { return dialProbeSocket(ctx, container) }
	someone := []string{"switchgate-smoke"}
	probes := []struct {
		refuses string
		dial    func(context.Context, string, string) (net.Conn, error)
		header  http.Header
		status  int
	}{
		{"an address that is not admitted", asStranger, http.Header{identityHeader: someone}, http.StatusForbidden},
		{"a missing hop token", asPeer, http.Header{identityHeader: someone}, http.StatusUnauthorized},
		{"a wrong hop token", asPeer, http.Header{identityHeader: someone, tokenHeader: {strings.Repeat("0", len(service.Front.Token))}}, http.StatusUnauthorized},
		{"the right hop token with no identity", asPeer, http.Header{tokenHeader: {service.Front.Token}}, http.StatusForbidden},
	}
	if slices.ContainsFunc(release.PeersOf(service.Name, t.Gate), func(peer netip.Prefix) bool { return peer.Contains(stranger) }) {
		t.unproven(service.Name+" refuses "+probes[0].refuses, "the policy admits the probe's address")
		probes = probes[1:]
	}
	for _, probe := range probes {
		status, _, err := get(ctx, "http://front/", probe.header, probe.dial)
		problem := unless(status == probe.status, fmt.Sprintf("it answered %d instead of %d", status, probe.status))
		if err != nil {
			problem = "it does not answer as the configuration that switchgate wrote would"
		}
		t.judge(service.Name+" refuses "+probe.refuses, Packets, problem, fmt.Sprintf("Run `sudo switchgate repair`, then `sudo docker restart %s`.", container.Name))
	}
}

// dialProbeSocket follows no symlink, or the container could aim us at a socket of the host.
func dialProbeSocket(ctx context.Context, container docker.Container) (net.Conn, error) {
	root, err := os.Open(fmt.Sprintf("/proc/%d/root", container.State.Pid))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	socket, err := safefile.OpenIn(root, strings.TrimPrefix(templates.ProbeSocket, "/"), unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d", socket.Fd()))
}

func (t *tester) probePublicURL(ctx context.Context) {
	if t.Release == nil || t.Release.PublicURL == "" {
		return
	}
	claim := t.Release.PublicURL + " redirects a visitor to a login"
	status, location, err := get(ctx, t.Release.PublicURL, http.Header{}, nil)
	if err != nil {
		t.unproven(claim, "this host cannot reach it, or does not trust its certificate")
		return
	}
	problem := unless(status/100 == 3, fmt.Sprintf("it answered %d", status))
	destination, _, _ := strings.Cut(strings.ToLower(location), "?")
	if problem == "" && !slices.ContainsFunc([]string{"auth", "login", "signin", "sign_in", "sign-in", "sso"}, func(word string) bool { return strings.Contains(destination, word) }) {
		problem = "it redirects, but not to anything that looks like a login"
	}
	t.judge(claim, Packets, problem, "Put the proxy's authentication in front of this site.")
}
