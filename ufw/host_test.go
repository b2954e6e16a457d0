package ufw

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"switchgate/internal/gate/policy"
	"switchgate/internal/testhost"
)

// server runs this package against the real UFW of a test host.
type server struct {
	*testhost.Host
	t *testing.T
}

func newServer(t *testing.T) server {
	t.Parallel()
	return server{testhost.Up(t), t}
}

// scenario runs a subtest, and then puts UFW's files and chains back as they were.
func (s server) scenario(name string, run func(*testing.T, server)) {
	s.t.Run(name, func(t *testing.T) {
		s := server{s.With(t), t}
		s.Shell(`cp -a /etc/ufw/user.rules /etc/ufw/user6.rules /run/ && iptables-save -t filter >/run/v4 && ip6tables-save -t filter >/run/v6`)
		defer s.Shell(`cp -a /run/user.rules /run/user6.rules /etc/ufw/ && iptables-restore </run/v4 && ip6tables-restore </run/v6`)
		run(t, s)
	})
}

func (s server) inside(work func() error) {
	s.t.Helper()
	if err := s.Inside(work); err != nil {
		s.t.Fatal(err)
	}
}

func (s server) filter() (filter Filter) {
	s.t.Helper()
	s.inside(func() (err error) { filter, err = ReadFilter(s.t.Context()); return err })
	return filter
}

func (s server) plan(request Request) (plan Plan) {
	s.t.Helper()
	filter := s.filter()
	s.inside(func() error {
		host, err := Observe(s.t.Context(), filter, slices.Concat(request.Want, request.Leased))
		if err == nil {
			plan, err = request.Plan(host)
		}
		return err
	})
	return plan
}

// apply returns the plan that it carried out.
func (s server) apply(request Request) Plan {
	s.t.Helper()
	plan := s.plan(request)
	s.inside(func() error {
		filter, err := ReadFilter(s.t.Context())
		return errors.Join(err, request.Apply(s.t.Context(), filter))
	})
	return plan
}

func (s server) ufw(arguments string) {
	s.t.Helper()
	s.Run(append([]string{"ufw"}, strings.Fields(arguments)...)...)
}

// rules is all that UFW keeps of the user's rules, on disk and in the kernel.
func (s server) rules() string {
	s.t.Helper()
	return s.Shell(`cd /etc/ufw && stat -c '%n %a %u:%g' user.rules user6.rules && cat user.rules user6.rules
		for chain in input forward; do iptables -S ufw-user-$chain; ip6tables -S ufw6-user-$chain; done`)
}

func ruleOf(in, out string, protocol policy.Protocol, from, to string, first, last uint16) Rule {
	return Rule{in, out, protocol, netip.MustParsePrefix(from), netip.MustParsePrefix(to), policy.PortRange{First: first, Last: last}}
}

var (
	webRule   = ruleOf("tailscale0", "shop0", policy.TCP, "100.64.0.20/32", "172.30.0.2/32", 80, 80)
	modelRule = ruleOf("shop0", "", policy.TCP, "172.30.0.3/32", "172.30.0.1/32", 11435, 11435)
)

func wanting(rules ...Rule) Request { return Request{Stack: "shop", Want: rules} }

func (r Request) leasing(rules ...Rule) Request {
	r.Leased = rules
	return r
}

func reports(plan Plan, rule, text string) bool {
	for _, f := range slices.Concat(plan.Findings, plan.Defeats) {
		if f.Rule == rule && strings.Contains(f.Message, text) {
			return true
		}
	}
	return false
}
