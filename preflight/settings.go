package preflight

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
)

// The types of settings. Each is zero unless its key is set and valid.
type (
	ipv4         struct{ netip.Addr }
	tailnetIPv4  struct{ netip.Addr }
	loopbackIPv4 struct{ netip.Addr }
	smallSubnet  struct{ netip.Prefix }
	loopbackCIDR struct{ netip.Prefix }
	nonRootID    uint32
	portNumber   uint16
	bridgeName   string
)

var errMalformed = errors.New("malformed")

// keepIf stores value in field if it is valid.
func keepIf[T any](valid bool, field *T, value T) error {
	if !valid {
		return errMalformed
	}
	*field = value
	return nil
}

func (a *ipv4) Decode(text string) error {
	address, _ := netip.ParseAddr(text)
	return keepIf(address.Is4() && !address.IsUnspecified(), &a.Addr, address)
}

func (a *tailnetIPv4) Decode(text string) error {
	address, _ := netip.ParseAddr(text)
	return keepIf(policy.Tailnet4.Contains(address), &a.Addr, address)
}

func (a *loopbackIPv4) Decode(text string) error {
	address, _ := netip.ParseAddr(text)
	return keepIf(address.Is4() && address.IsLoopback(), &a.Addr, address)
}

func (s *smallSubnet) Decode(text string) error {
	subnet, _ := netip.ParsePrefix(text)
	valid := subnet.Addr().Is4() && subnet.Addr().IsPrivate() && subnet == subnet.Masked() && subnet.Bits() >= 24 && subnet.Bits() <= 29
	return keepIf(valid, &s.Prefix, subnet)
}

func (c *loopbackCIDR) Decode(text string) error {
	prefix, _ := netip.ParsePrefix(text)
	return keepIf(prefix.Addr().Is4() && prefix.Addr().IsLoopback() && prefix.IsSingleIP(), &c.Prefix, prefix)
}

func (n *nonRootID) Decode(text string) error {
	id, err := strconv.ParseUint(text, 10, 31)
	return keepIf(err == nil && id > 0, n, nonRootID(id))
}

func (p *portNumber) Decode(text string) error {
	ports, ok := compose.ParsePortRange(text)
	return keepIf(ok && !strings.Contains(text, "-"), p, portNumber(ports.First))
}

func (n *bridgeName) Decode(text string) error {
	return keepIf(bridgeNameProblem(text) == "", n, bridgeName(text))
}

// decode fills settings from the env file, and reports and returns each key that is missing or malformed.
func (c *check) decode(r *rule.Rule, settings any) (keys []string) {
	for _, problem := range c.Env.Decode(settings) {
		keys = append(keys, problem.Key)
		if problem.Missing {
			c.refuseKey(r, problem.Key, "is empty or not set", "Set it to "+problem.Want+".")
		} else {
			c.refuseKey(r, problem.Key, "must be "+problem.Want, "Correct the value.")
		}
	}
	return keys
}

// refuseKey reports a key of the env file.
func (c *check) refuseKey(r *rule.Rule, key, predicate, fix string) {
	if value := c.Env.Reveal(key); value != strings.TrimSpace(value) {
		fix += " It has blanks inside its quotes, which Compose keeps."
	}
	c.Add(r, c.Env.Place(key), rule.Name(key)+" "+predicate, fix)
}

// requireExactly reports a key whose value is not want, which must be fit to show.
func (c *check) requireExactly(r *rule.Rule, key, want, why string) {
	if c.Env.Reveal(key) != want {
		c.refuseKey(r, key, "must be exactly "+want+", "+why, "Set "+key+"="+want+".")
	}
}

// checkOverrides reports each service that gets another value for key than the one that we checked.
func (c *check) checkOverrides(r *rule.Rule, key string) {
	want := c.Env.Reveal(key)
	for name, service := range c.Model.Services() {
		if value := service.Environment[key]; value != nil && want != "" && *value != want {
			c.Add(r, c.Model.Place(name, "environment", key).WithKey(key), name+" gets another "+key+" than the one in the env file",
				"Pass the env file's value on, as in `"+key+": ${"+key+"}`.")
		}
	}
}

func (d *Deployment) hasKeyWithPrefix(prefixes ...string) bool {
	for _, key := range d.Env.Keys() {
		for _, prefix := range prefixes {
			if strings.HasPrefix(key, prefix) {
				return true
			}
		}
	}
	return false
}
