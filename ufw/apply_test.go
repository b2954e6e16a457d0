package ufw

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"switchgate/internal/gate/policy"
)

func (s server) requireRules(want, when string) {
	s.t.Helper()
	if diff := cmp.Diff(want, s.rules()); diff != "" {
		s.t.Fatalf("UFW's rules %s (-want +got):\n%s", when, diff)
	}
}

func TestRulesAreWhatTheCommandWrites(t *testing.T) {
	s := newServer(t)
	rules := []Rule{
		webRule, modelRule,
		ruleOf("", "sg-my_ap-0a1b2c", policy.UDP, "0.0.0.0/0", "172.30.0.2/32", 5000, 5010),
		ruleOf("eth0.7", "shop0", policy.TCP, "10.0.0.0/8", "172.30.0.2/32", 1, 65535),
		ruleOf("tailscale0", "", policy.TCP, "fd7a:115c:a1e0::20/128", "::/0", 8080, 8080),
		ruleOf("", "", policy.UDP, "::/0", "::/0", 5000, 5010),
		ruleOf("", "", policy.UDP, "fd00::/8", "fd77::10/128", 53, 53),
		ruleOf("", "shop0", policy.TCP, "2001:db8::/32", "fd30::/64", 80, 81),
	}
	s.ufw("limit 22/tcp")
	before := s.rules()
	for _, rule := range rules {
		s.ufw(rule.String() + " comment switchgate-shop")
	}
	byCommand := s.rules()
	if plan := s.plan(wanting(rules...).leasing(rules...)); plan.Changes() || plan.Findings != nil {
		t.Fatalf("the command's rules do not pass for ours: %+v", plan)
	}
	s.apply(wanting().leasing(rules...))
	s.requireRules(before, "after the removal")

	s.apply(wanting(rules...))
	s.requireRules(byCommand, "as we write them")
	s.ufw("reload")
	s.requireRules(byCommand, "after a reload")
}

func TestOnlyOurOwnRulesAreChanged(t *testing.T) {
	s := newServer(t)
	s.ufw("allow 22/tcp")
	for _, theirs := range []string{webRule.String(), strings.Replace(webRule.String(), "allow", "deny", 1) + " comment mine"} {
		s.scenario("the administrator has "+strings.Fields(theirs)[1], func(t *testing.T, s server) {
			s.ufw(theirs)
			before := s.rules()
			forced := wanting(webRule)
			forced.Force = true
			plan := s.apply(forced)
			s.requireRules(before, "after an install")
			if len(plan.Leases) > 0 {
				t.Fatalf("the rule was adopted: %v", plan.Leases)
			}
			if denied := strings.Contains(theirs, "deny"); reports(plan, "ufw-rule-defeated", "refuses") != denied {
				t.Errorf("got the findings %+v", plan.Findings)
			}
			s.apply(wanting().leasing(plan.Leases...))
			s.requireRules(before, "after an uninstall")
		})
	}
	s.scenario("a changed rule is a conflict until it is forced", func(t *testing.T, s server) {
		s.apply(wanting(webRule))
		ours := s.rules()
		s.ufw(strings.Replace(webRule.String(), "allow", "reject", 1))
		theirs := s.rules()
		for _, request := range []Request{wanting(webRule), wanting()} {
			plan := s.apply(request.leasing(webRule))
			s.requireRules(theirs, "in a conflict")
			if !reports(plan, "conflict", "was changed") || !slices.Contains(plan.Leases, webRule) {
				t.Fatalf("want a conflict and the lease kept, got %+v", plan)
			}
		}
		forced := wanting(webRule).leasing(webRule)
		forced.Force = true
		if plan := s.apply(forced); len(plan.Overridden) != 1 || !strings.Contains(plan.Overridden[0], "route:reject") {
			t.Errorf("the copy to keep is %q", plan.Overridden)
		}
		s.requireRules(ours, "after --force")
	})
	s.scenario("file and kernel are mended apart", func(_ *testing.T, s server) {
		s.apply(wanting(webRule))
		whole := s.rules()
		for _, damage := range []string{"iptables -F ufw-user-forward", "cp /run/user.rules /etc/ufw/"} {
			s.Shell(damage)
			s.apply(wanting(webRule).leasing(webRule))
			s.requireRules(whole, "after "+damage)
		}
	})
	s.scenario("a revoked rule that is only in the kernel goes", func(_ *testing.T, s server) {
		before := s.rules()
		s.apply(wanting(webRule))
		s.Shell("cp /run/user.rules /etc/ufw/")
		s.apply(wanting().leasing(webRule))
		s.requireRules(before, "after the revocation")
	})
	s.scenario("a revoked rule that came back with no lease goes", func(t *testing.T, s server) {
		before := s.rules()
		s.apply(wanting(webRule))
		if plan := s.apply(wanting()); plan.Findings != nil {
			t.Errorf("got the findings %+v", plan.Findings)
		}
		s.requireRules(before, "after the second revocation")
	})
	s.scenario("another stack's rules stay", func(_ *testing.T, s server) {
		s.apply(Request{Stack: "other", Want: []Rule{modelRule}})
		before := s.rules()
		s.apply(wanting(webRule))
		s.apply(Request{Stack: "shop", Leased: []Rule{webRule}, Force: true})
		s.requireRules(before, "after an uninstall")
	})
}

func TestDefeatsAreReported(t *testing.T) {
	s := newServer(t)
	for _, test := range []struct {
		command, warning string
		outflanks        bool
	}{
		{"ufw route deny from 100.64.0.0/10", "refuses", false},
		{"ufw reject in on shop0 proto tcp to any port 11000:12000", "refuses", false},
		{"ufw route deny in on eth0", "", false},
		{"ufw route allow proto tcp to any port 80", "admits more", true},
		{"ufw route allow proto udp to any port 80", "", false},
		{"ufw route allow in on shop0", "", false},
		{"ufw route allow in on docker0", "admits more", true},
		{"ufw allow 11435", "admits more", true},
		{"ufw allow in on tailscale0", "", true},
		{"iptables -I ufw-user-forward -j ACCEPT", "does not list", true},
	} {
		s.scenario(test.command, func(t *testing.T, s server) {
			s.Run(strings.Fields(test.command)...)
			plan := s.plan(wanting(webRule, modelRule))
			if reports(plan, "ufw-rule-defeated", test.warning) != (test.warning != "") || len(plan.Outflanked) > 0 != test.outflanks {
				t.Errorf("got the findings %+v, and %v outflanked", plan.Findings, plan.Outflanked)
			}
		})
	}
	s.scenario("a refusal after ours", func(t *testing.T, s server) {
		s.apply(wanting(webRule))
		s.ufw("route deny from 100.64.0.0/10")
		if plan := s.plan(wanting(webRule).leasing(webRule)); plan.Defeats != nil {
			t.Errorf("got the findings %+v", plan.Findings)
		}
	})
	s.scenario("DOCKER-USER both accepts and refuses", func(t *testing.T, s server) {
		s.Shell(`iptables -I DOCKER-USER -s 192.0.2.1 -j DROP && iptables -I DOCKER-USER -i eth0 -j ACCEPT`)
		if plan := s.plan(wanting(webRule)); !reports(plan, "docker-user-skipped", "") {
			t.Errorf("got the findings %+v", plan.Findings)
		}
	})
}
