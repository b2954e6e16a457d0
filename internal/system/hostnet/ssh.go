package hostnet

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"switchgate/internal/gate/policy"
)

// SSHConfig is OpenSSH's server configuration.
const SSHConfig = "/etc/ssh/sshd_config"

// ConfiguredSSH lists where sshd will listen at its next start, which may not be where it listens now.
func ConfiguredSSH(path string) []policy.Binding {
	if _, err := os.Stat(path); err != nil {
		return nil
	}
	var config sshConfig
	config.read(path, filepath.Dir(path), 0)
	if len(config.ports) == 0 {
		config.ports = []uint16{22}
	}
	if len(config.addresses)+len(config.bindings) == 0 {
		config.addresses = []netip.Addr{{}}
	}
	for _, address := range config.addresses {
		for _, port := range config.ports {
			config.bindings = append(config.bindings, binding(policy.TCP, address, port))
		}
	}
	return config.bindings
}

type sshConfig struct {
	ports     []uint16
	addresses []netip.Addr // ListenAddress without a port
	bindings  []policy.Binding
}

func (c *sshConfig) listenOn(text string) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		host = strings.Trim(text, "[]")
	}
	address, _ := netip.ParseAddr(host) // a name may stand for any address
	if port, err := strconv.ParseUint(portText, 10, 16); err == nil {
		c.bindings = append(c.bindings, binding(policy.TCP, address, uint16(port)))
	} else {
		c.addresses = append(c.addresses, address)
	}
}

func (c *sshConfig) read(path, base string, depth int) {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(strings.NewReplacer("=", " ", `"`, "").Replace(line))
		if len(fields) < 2 {
			continue
		}
		switch strings.ToLower(fields[0]) {
		case "port":
			if port, err := strconv.ParseUint(fields[1], 10, 16); err == nil {
				c.ports = append(c.ports, uint16(port))
			}
		case "listenaddress":
			c.listenOn(fields[1])
		case "include":
			for _, pattern := range fields[1:] {
				if !filepath.IsAbs(pattern) {
					pattern = filepath.Join(base, pattern)
				}
				included, _ := filepath.Glob(pattern)
				for _, file := range included {
					if depth < 4 {
						c.read(file, base, depth+1)
					}
				}
			}
		}
	}
}
