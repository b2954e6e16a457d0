package preflight

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/pipeline/load/keytype"
)

const minHopTokenBytes = 32

// listenerSettings are where Switchyard's raw services listen.
type listenerSettings struct {
	BindHost  keytype.LoopbackIPv4 `envconfig:"SWITCHYARD_BIND_HOST" default:"127.0.0.1" desc:"a loopback IPv4 address, so that the database and the API stay private"`
	ModelHost keytype.IPv4         `envconfig:"SWITCHYARD_MODEL_BIND_HOST" optional:"true" desc:"one IPv4 address other than 0.0.0.0"`
	Dashboard keytype.LoopbackCIDR `envconfig:"SWITCHYARD_DASHBOARD_CIDR" optional:"true" desc:"a loopback IPv4 address with /32"`
	Postgres  keytype.Port         `envconfig:"POSTGRES_PORT" default:"5432" desc:"a port from 1 to 65535"`
	API       keytype.Port         `envconfig:"API_PORT" default:"18080" desc:"a port from 1 to 65535"`
	Model     keytype.Port         `envconfig:"LLAMA_LINE_PORT" default:"11434" desc:"a port from 1 to 65535"`
}

func (a *auditor) checkSwitchyard() {
	switchyard := a.IsSwitchyard()
	if switchyard || a.HasRole(compose.RoleFront) {
		a.checkHopToken()
	}
	if !switchyard {
		return
	}
	if !strings.EqualFold(a.Env.Reveal(compile.ProxyAuthKey), "true") {
		a.RefuseKey(rule.ProxyAuth, compile.ProxyAuthKey, "must be true, so that the API asks for the hop token and a user", "Set "+compile.ProxyAuthKey+"=true.")
	}
	if key := "SWITCHYARD_WEB_TRANSPORT"; a.Env.Reveal(key) != "" && !strings.EqualFold(a.Env.Reveal(key), "tailscale") {
		a.RefuseKey(rule.Transport, key, "must be tailscale in production", "Set "+key+"=tailscale.")
	}
	if key := "SWITCHYARD_PUBLIC_URL"; a.Env.Reveal(key) != "" && !isHTTPSOrigin(a.Env.Reveal(key)) {
		a.RefuseKey(rule.PublicURL, key, "must be an HTTPS URL with a host, and no user, path, query or fragment", "Write it as in https://switchyard.example.com.")
	}
	a.CheckOverrides(rule.ProxyAuth, compile.ProxyAuthKey)
	a.CheckOverrides(rule.HopToken, compile.HopTokenKey)
	a.checkListeners()
}

func (a *auditor) checkHopToken() {
	token := a.HopToken().Reveal()
	if len(token) < minHopTokenBytes {
		a.RefuseKey(rule.HopToken, compile.HopTokenKey, "must have at least 32 bytes", freshSecretFix)
	} else if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		a.RefuseKey(rule.HopToken, compile.HopTokenKey, "must be visible ASCII without spaces, since it travels in a header", freshSecretFix)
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
	problems := a.Decode(rule.RawListener, &s)
	taken := map[netip.AddrPort]string{a.SwitchyardWeb(): "WEB_PORT"}
	for _, listener := range []struct {
		key     string
		address netip.Addr
		port    keytype.Port
	}{
		{"POSTGRES_PORT", s.BindHost.Addr, s.Postgres},
		{"API_PORT", s.BindHost.Addr, s.API},
		{"LLAMA_LINE_PORT", cmp.Or(s.ModelHost.Addr, s.BindHost.Addr), s.Model},
	} {
		at := netip.AddrPortFrom(listener.address, uint16(listener.port))
		if other := taken[at]; other != "" && !slices.Contains(problems, listener.key) && !slices.Contains(problems, other) {
			a.RefuseKey(rule.RawListener, listener.key, "shares its address and port with "+other, "Give each listener its own port.")
		}
		taken[at] = listener.key
	}
	for _, port := range a.Policy.Ports {
		open := slices.ContainsFunc(port.Allow, func(s policy.Source) bool { return s.Prefix.Bits() == 0 && s.Interface != policy.TailnetInterface })
		if open && (port.Service == "postgres" || port.Service == a.SwitchyardAPI()) {
			a.Add(rule.RawListener, a.Model.Place(port.Service, compose.ExtensionKey, "allow"),
				port.Service+" is a raw listener, and port "+port.Host.String()+" admits anyone", "Publish it on 127.0.0.1, or admit only named peers.")
		}
	}
}
