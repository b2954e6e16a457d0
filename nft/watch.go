package nft

import (
	"context"
	"errors"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Commit is one nftables transaction that somebody made.
type Commit struct {
	Gate     bool // It touched one of our tables.
	Iptables bool // It touched a filter table of iptables or ip6tables.
	Overrun  bool // Reports were lost, so anything may have changed.
	Process  string
	PID      uint32
}

// Author names the process for a log line.
func (c Commit) Author() string {
	if c.Process == "" {
		return "an unknown process"
	}
	return fmt.Sprintf("%q (pid %d)", c.Process, c.PID)
}

// Watch reports the commits of every socket but c's own, until ctx ends or the kernel fails. Then it closes the channel.
// It reads only table names: the library's monitor decodes every rule, and gives up on an overrun.
func (c *Conn) Watch(ctx context.Context) (<-chan Commit, error) {
	socket, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	if err != nil {
		return nil, fmt.Errorf("watch nftables: %w", err)
	}
	_ = socket.SetReadBuffer(4 << 20) // with less, an overrun costs only the author's name
	context.AfterFunc(ctx, func() { socket.Close() })
	commits, self := make(chan Commit, 64), c.portID()
	go func() {
		defer close(commits)
		var commit Commit
		for {
			reports, err := socket.Receive()
			if errors.Is(err, unix.ENOBUFS) {
				commit.Overrun = true
				commits <- commit
			} else if err != nil {
				return
			}
			for _, report := range reports {
				if commit.note(report) {
					if commit.Overrun || report.Header.PID != self {
						commits <- commit
					}
					commit = Commit{}
				}
			}
		}
	}()
	return commits, nil
}

// note adds a report to the commit, and says whether it was the last.
func (c *Commit) note(report netlink.Message) (complete bool) {
	if len(report.Data) < familyHeaderSize {
		return false
	}
	complete = report.Header.Type&0xff == unix.NFT_MSG_NEWGEN
	for kind, value := range attributes(report.Data[familyHeaderSize:]) {
		switch {
		case complete && kind == unix.NFTA_GEN_PROC_NAME:
			c.Process = text(value)
		case complete && kind == unix.NFTA_GEN_PROC_PID:
			c.PID = number(value)
		case !complete && kind == unix.NFTA_TABLE_NAME:
			c.Iptables = c.Iptables || report.Data[0] != unix.NFPROTO_INET && text(value) == "filter"
			c.Gate = c.Gate || IsOurs(text(value))
			return false
		}
	}
	return complete
}
