package compose

import "switchgate/internal/gate/policy"

// ExtensionKey is the service attribute that holds an Extension.
const ExtensionKey = "x-switchgate"

// Role is what a service says that it is.
type Role string

// The roles. Most services have none.
const (
	RoleAgent       Role = "agent"
	RoleEgressProxy Role = "egress-proxy"
	RoleFront       Role = "front"
)

// Extension is a service's x-switchgate, validated.
type Extension struct {
	Allow       []Allow
	HostPorts   []Ports
	Accept      map[string]string // the reason for each waived rule
	Role        Role
	Egress      []string // lower-case domains, sorted; a leading dot takes in subdomains too
	Front       Front    // zero unless Role is RoleFront
	AgentBinary bool
}

// Ports is a run of ports of one protocol.
type Ports struct {
	Range    policy.PortRange
	Protocol policy.Protocol
}

// String spells the ports as x-switchgate does.
func (p Ports) String() string {
	if p.Protocol == policy.TCP {
		return p.Range.String()
	}
	return p.Range.String() + "/" + string(p.Protocol)
}

// Allow is one decision about published host ports.
type Allow struct {
	Ports
	Sources []policy.Source
	Closed  bool // `from: none`
	Index   int  // its position under `allow`
}

// Front is how a front service forwards requests.
type Front struct {
	Upstream      string // service:port
	MaxBodyBytes  int64
	RatePerSecond int
}
