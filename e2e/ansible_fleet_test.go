package e2e

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// fleet is a controller with the role, the binaries and the example, and hosts that have none of them.
type fleet struct {
	t          *testing.T
	controller *harness.Server
	hosts      []*fleetHost
}

type fleetHost struct {
	*harness.Server
	name string
	// sshAllowance is how many more SSH connections get through. Those that are open stay open.
	sshAllowance atomic.Int64
}

const fleetVariables = `
[switchgate:vars]
ansible_host=127.0.0.1
ansible_user=deploy
ansible_python_interpreter=/usr/bin/python3
ansible_pipelining=true
switchgate_binaries=/usr/local/bin
switchgate_stack_source=/opt/stack
switchgate_env="{{ lookup('file', '/root/stack.env', rstrip=false) }}"
`

func newFleet(t *testing.T, names ...string) *fleet {
	f := &fleet{t: t, controller: harness.Up(t)}
	root, err := harness.CheckoutRoot()
	if err != nil {
		t.Fatal(err)
	}
	f.controller.CopyIn(filepath.Join(root, "deploy", "ansible"), "/opt/ansible")
	key := f.controller.Shell(`mv "$1" /root/stack.env
		chmod -R g+w /opt/stack # as a umask of 002 leaves it
		mkdir -p /root/.ssh && echo 'StrictHostKeyChecking accept-new' >/root/.ssh/config
		ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519 && cat /root/.ssh/id_ed25519.pub`, harness.EnvFile)

	inventory := "[switchgate]\n"
	for _, name := range names {
		host := &fleetHost{Server: harness.UpBare(t), name: name}
		host.StartModel()
		host.WriteFile("/home/deploy/.ssh/authorized_keys", key+"\n", 0o644)
		host.Shell(`ufw allow in on eth0 to any port 22 proto tcp && systemctl start ssh`)
		host.sshAllowance.Store(1000)
		inventory += fmt.Sprintf("%s ansible_port=%d\n", name, f.relaySSH(host))
		f.hosts = append(f.hosts, host)
	}
	f.controller.WriteFile("/opt/ansible/inventory", inventory+fleetVariables, 0o644)
	return f
}

// relaySSH joins a port on the controller's loopback to the host's sshd, by way of the host's LAN
// neighbour. Test hosts share no network.
func (f *fleet) relaySSH(host *fleetHost) (port int) {
	listener, err := f.controller.From(testhost.Server).Listen("127.0.0.1:0")
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { listener.Close() })
	lan := host.From(testhost.LAN)
	relay := func(client net.Conn) {
		defer client.Close()
		if host.sshAllowance.Add(-1) < 0 {
			return
		}
		server, err := lan.Dial("tcp", "192.168.77.10:22", 0)
		if err != nil {
			return // Ansible reports it
		}
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, client)
		}()
		_, _ = io.Copy(client, server)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

// playLog is the output of ansible-playbook.
type playLog struct{ testhost.Result }

// play runs the playbook as loudly as it can be run, and fails the test if that shows the hop token.
func (f *fleet) play(wantStatus int, args ...string) playLog {
	f.t.Helper()
	result := f.controller.Exec(testhost.Command{
		Args: slices.Concat([]string{"ansible-playbook", "-i", "inventory", "-vvv", "--diff", "site.yml"}, args),
		Dir:  "/opt/ansible",
	})
	if strings.Contains(result.String(), f.controller.Token) {
		f.t.Errorf("ansible-playbook %q showed the hop token", args)
	}
	if result.Status != wantStatus {
		f.t.Fatalf("ansible-playbook %q: want exit status %d, got %d:\n%s\n%s",
			args, wantStatus, result.Status, result.Stdout[max(0, len(result.Stdout)-12000):], result.Stderr)
	}
	return playLog{result}
}

var playEvent = regexp.MustCompile(`(?m)^TASK \[switchgate : (.*)\]|^changed: \[(\w+)\]`)

// changes lists "host: task" for each task that reported a change, in order.
func (p playLog) changes() []string {
	var task string
	var changes []string
	for _, match := range playEvent.FindAllStringSubmatch(p.Stdout, -1) {
		if match[1] != "" {
			task = match[1]
		} else {
			changes = append(changes, match[2]+": "+task)
		}
	}
	return slices.Compact(changes)
}
