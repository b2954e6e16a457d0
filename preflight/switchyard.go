package preflight

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
)

const minHopTokenBytes = 32

// listenerSettings are where Switchyard's raw services listen.
type listenerSettings struct {
	BindHost  loopbackIPv4 `envconfig:"SWITCHYARD_BIND_HOST" default:"127.0.0.1" desc:"a loopback IPv4 address, so that the database and the API stay private"`
	ModelHost ipv4         `envconfig:"SWITCHYARD_MODEL_BIND_HOST" optional:"true" desc:"one IPv4 address other than 0.0.0.0"`
	Dashboard loopbackCIDR `envconfig:"SWITCHYARD_DASHBOARD_CIDR" optional:"true" desc:"a loopback IPv4 address with /32"`
	Postgres  portNumber   `envconfig:"POSTGRES_PORT" default:"5432" desc:"a port from 1 to 65535"`
	API       portNumber   `envconfig:"API_PORT" default:"18080" desc:"a port from 1 to 65535"`
	Model     portNumber   `envconfig:"LLAMA_LINE_PORT" default:"11434" desc:"a port from 1 to 65535"`
}

func (a *auditor) checkSwitchyard() {
	switchyard := a.isSwitchyard()
	if switchyard || a.hasRole(compose.RoleFront) {
		a.checkHopToken()
	}
	if !switchyard {
		return
	}
	if !strings.EqualFold(a.Env.Reveal(proxyAuthKey), "true") {
		a.refuseKey(rule.ProxyAuth, proxyAuthKey, "must be true, so that the API asks for the hop token and a user", "Set "+proxyAuthKey+"=true.")
	}
	if key := "SWITCHYARD_WEB_TRANSPORT"; a.Env.Reveal(key) != "" && !strings.EqualFold(a.Env.Reveal(key), "tailscale") {
		a.refuseKey(rule.Transport, key, "must be tailscale in production", "Set "+key+"=tailscale.")
	}
	if key := "SWITCHYARD_PUBLIC_URL"; a.Env.Reveal(key) != "" && !isHTTPSOrigin(a.Env.Reveal(key)) {
		a.refuseKey(rule.PublicURL, key, "must be an HTTPS URL with a host, and no user, path, query or fragment", "Write it as in https://switchyard.example.com.")
	}
	a.checkOverrides(rule.ProxyAuth, proxyAuthKey)
	a.checkOverrides(rule.HopToken, hopTokenKey)
	a.checkListeners()
}

func (a *auditor) checkHopToken() {
	token := a.HopToken().Reveal()
	if len(token) < minHopTokenBytes {
		a.refuseKey(rule.HopToken, hopTokenKey, "must have at least 32 bytes", freshSecretFix)
	} else if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		a.refuseKey(rule.HopToken, hopTokenKey, "must be visible ASCII without spaces, since it travels in a header", freshSecretFix)
	}
}

func isHTTPSOrigin(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "?# ") {
		return false
	}
	_, validPort := compose.ParsePortRange(cmp.Or(u.Port(), "443"))
	return validPort && (u.Path == "" || u.Path == "/")
}

func (a *auditor) checkListeners() {
	var s listenerSettings
	problems := a.decode(rule.RawListener, &s)
	taken := map[netip.AddrPort]string{netip.AddrPortFrom(a.gate.web.address, a.gate.web.port): "WEB_PORT"}
	for _, listener := range []struct {
		key     string
		address netip.Addr
		port    portNumber
	}{
		{"POSTGRES_PORT", s.BindHost.Addr, s.Postgres},
		{"API_PORT", s.BindHost.Addr, s.API},
		{"LLAMA_LINE_PORT", cmp.Or(s.ModelHost.Addr, s.BindHost.Addr), s.Model},
	} {
		at := netip.AddrPortFrom(listener.address, uint16(listener.port))
		if other := taken[at]; other != "" && !slices.Contains(problems, listener.key) && !slices.Contains(problems, other) {
			a.refuseKey(rule.RawListener, listener.key, "shares its address and port with "+other, "Give each listener its own port.")
		}
		taken[at] = listener.key
	}
	for _, port := range a.Policy.Ports {
		open := slices.ContainsFunc(port.Allow, func(s policy.Source) bool { return s.Prefix.Bits() == 0 && s.Interface != policy.TailnetInterface })
		if open && (port.Service == "postgres" || port.Service == a.gate.api) {
			a.Add(rule.RawListener, a.Model.Place(port.Service, compose.ExtensionKey, "allow"),
				port.Service+" is a raw listener, and port "+port.Host.String()+" admits anyone", "Publish it on 127.0.0.1, or admit only named peers.")
		}
	}
}
