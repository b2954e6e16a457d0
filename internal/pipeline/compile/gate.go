package compile

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/pipeline/load/keytype"
)

const (
	modelPort        = 11435
	webContainerPort = 80

	trustedKey  = "SWITCHYARD_WEB_TRUSTED_PROXY_CIDR"
	endpointKey = "OLLAMA_BASE_URL"
	bindHostKey = "SWITCHYARD_WEB_BIND_HOST"
	bridgeKey   = "SWITCHYARD_DOCKER_BRIDGE_NAME"
	subnetKey   = "SWITCHYARD_DOCKER_BRIDGE_SUBNET"
	gatewayKey  = "SWITCHYARD_DOCKER_BRIDGE_GATEWAY"
	webKey      = "SWITCHYARD_WEB_CONTAINER_IPV4"
	apiKey      = "SWITCHYARD_API_CONTAINER_IPV4"
)

// The keys that any front needs, in Switchyard or not.
const (
	HopTokenKey  = "SWITCHYARD_REVERSE_PROXY_TOKEN"
	ProxyAuthKey = "SWITCHYARD_REVERSE_PROXY_AUTH"
)

// gateSettings are the keys that Switchyard's gate needs. None has a fallback.
type gateSettings struct {
	BindHost keytype.TailnetIPv4 `envconfig:"SWITCHYARD_WEB_BIND_HOST" desc:"this host's tailnet IPv4 address, in 100.64.0.0/10"`
	Proxy    keytype.TailnetIPv4 `envconfig:"SWITCHYARD_TAILSCALE_PROXY_IPV4" desc:"the proxy's tailnet IPv4 address, in 100.64.0.0/10"`
	WebPort  keytype.Port        `envconfig:"WEB_PORT" desc:"a port from 1 to 65535"`
	Bridge   bridgeName          `envconfig:"SWITCHYARD_DOCKER_BRIDGE_NAME" desc:"a name of its own, of 1 to 15 letters, digits or _.- with a letter or digit first"`
	Subnet   keytype.SmallSubnet `envconfig:"SWITCHYARD_DOCKER_BRIDGE_SUBNET" desc:"a private (RFC 1918) CIDR from /24 to /29, with no host bits set"`
	Gateway  keytype.IPv4        `envconfig:"SWITCHYARD_DOCKER_BRIDGE_GATEWAY" desc:"an IPv4 address in the bridge's subnet"`
	Web      keytype.IPv4        `envconfig:"SWITCHYARD_WEB_CONTAINER_IPV4" desc:"an IPv4 address in the bridge's subnet"`
	API      keytype.IPv4        `envconfig:"SWITCHYARD_API_CONTAINER_IPV4" desc:"an IPv4 address in the bridge's subnet"`
}

// gate is what Switchyard's keys add to the policy. It is zero without them.
type gate struct {
	web      socket
	admitted []policy.Source

	network, webService, api string // set once the model agrees with the keys
}

// IsSwitchyard reports whether Switchyard's keys apply. Any front needs the hop token, so there that alone does not count.
func (d *Deployment) IsSwitchyard() bool {
	front := d.HasRole(compose.RoleFront)
	return slices.ContainsFunc(d.Env.Keys(), func(key string) bool {
		return strings.HasPrefix(key, "SWITCHYARD_") && (!front || key != HopTokenKey && key != ProxyAuthKey)
	})
}

// SwitchyardWeb returns where Switchyard's keys publish the web service.
func (d *Deployment) SwitchyardWeb() netip.AddrPort {
	return netip.AddrPortFrom(d.gate.web.address, d.gate.web.port)
}

// SwitchyardAPI returns the service that has the API's pinned address, or "" if the model does not agree with the keys.
func (d *Deployment) SwitchyardAPI() string { return d.gate.api }

func (k *compiler) readGate() {
	if !k.IsSwitchyard() {
		return
	}
	var s gateSettings
	complete := len(k.Decode(rule.GateKey, &s)) == 0
	consistent := k.checkBridgeAddresses(s)
	if s.BindHost.IsValid() && s.WebPort != 0 {
		k.gate.web = socket{s.BindHost.Addr, policy.TCP, uint16(s.WebPort)}
	}
	if proxy := netip.PrefixFrom(s.Proxy.Addr, 32); proxy.IsValid() {
		k.gate.admitted = []policy.Source{{Prefix: proxy, Interface: policy.TailnetInterface}}
		k.RequireExactly(rule.TrustedProxy, trustedKey, proxy.String(), "so that nginx trusts the proxy alone")
		k.CheckOverrides(rule.TrustedProxy, trustedKey)
		if s.Proxy == s.BindHost {
			k.RefuseKey(rule.GateKey, "SWITCHYARD_TAILSCALE_PROXY_IPV4", "must differ from "+bindHostKey, "Set it to the tailnet address of the machine that runs the proxy.")
		}
	}
	if s.Gateway.IsValid() {
		k.RequireExactly(rule.ModelEndpoint, endpointKey, fmt.Sprintf("http://%s:%d", s.Gateway, modelPort), "the one host endpoint that the API may reach")
		k.CheckOverrides(rule.ModelEndpoint, endpointKey)
	}
	if complete && consistent && k.HasModel() {
		k.matchGateToModel(s)
	}
}

func (k *compiler) checkBridgeAddresses(s gateSettings) bool {
	before := len(k.Findings)
	taken := map[netip.Addr]string{}
	for _, setting := range []struct {
		key string
		keytype.IPv4
	}{{gatewayKey, s.Gateway}, {webKey, s.Web}, {apiKey, s.API}} {
		switch {
		case !setting.IsValid():
		case s.Subnet.IsValid() && !usable(s.Subnet.Prefix, setting.Addr):
			k.RefuseKey(rule.GateKey, setting.key, "must be a usable address in "+s.Subnet.String(), "Choose one in that subnet, but not its first or last.")
		case taken[setting.Addr] != "":
			k.RefuseKey(rule.GateKey, setting.key, "must differ from "+taken[setting.Addr], "Give it an address of its own.")
		default:
			taken[setting.Addr] = setting.key
		}
	}
	return len(k.Findings) == before
}

func (k *compiler) matchGateToModel(s gateSettings) {
	var b *bridge
	for candidate := range maps.Values(k.bridges) {
		if candidate.Bridge == string(s.Bridge) {
			b = candidate
		}
	}
	if b == nil || b.Internal {
		k.RefuseKey(rule.GateModel, bridgeKey, "is "+string(s.Bridge)+", but no outer network of the stack has that bridge",
			"Under the network's driver_opts, set `"+bridgeNameOption+": ${"+bridgeKey+"}`.")
		return
	}
	agree := func(key, attribute string, same bool) {
		if !same {
			k.Add(rule.GateModel, k.Model.PlaceOf("networks", b.Name, "ipam", "config", "0", attribute).WithKey(key),
				"the "+attribute+" of network "+b.Name+" is not that of "+key, "Under its ipam config, set `"+attribute+": ${"+key+"}`.")
		}
	}
	agree(subnetKey, "subnet", b.Subnet == s.Subnet.Prefix)
	agree(gatewayKey, "gateway", b.Gateway == s.Gateway.Addr)
	k.gate.network = b.Name
	k.gate.webService, k.gate.api = k.pinnedTo(b, webKey, s.Web.Addr), k.pinnedTo(b, apiKey, s.API.Addr)
}

func (k *compiler) pinnedTo(b *bridge, key string, address netip.Addr) string {
	for service, pinned := range b.members {
		if pinned == address {
			return service
		}
	}
	k.RefuseKey(rule.GateModel, key, fmt.Sprintf("is %s, but no active service is pinned to that address on network %s", address, b.Name),
		"Under the service's networks, set `"+b.Name+": {ipv4_address: \"${"+key+"}\"}`.")
	return ""
}

// checkWebBinding is given whichever binding has the bind host and web port.
func (k *compiler) checkWebBinding(b binding) {
	if web := k.gate.webService; web != "" && (b.service != web || b.target != webContainerPort) {
		k.Add(rule.GateModel, k.Model.Place(web, "ports").WithKey(bindHostKey),
			fmt.Sprintf("%s does not publish its port 80 as %s", web, k.gate.web),
			"Give it `ports: [\"${"+bindHostKey+"}:${WEB_PORT}:80\"]`.")
	}
}
