package systemd

import (
	"context"
	"os"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"switchgate/internal/system/run"
)

// StoredDescriptor returns the file that an earlier process of this unit left with systemd, or nil.
func StoredDescriptor() *os.File {
	if files := activation.Files(true); len(files) > 0 {
		return files[0]
	}
	return nil
}

// StoreDescriptor has systemd keep a copy of the file for the unit's later processes.
func StoreDescriptor(name string, file *os.File) error {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	// Without FDPOLL=0, systemd would drop the file at the first error that a poll shows.
	notice := "FDSTORE=1\nFDPOLL=0\nFDNAME=" + name
	return unix.Sendmsg(socket, []byte(notice), unix.UnixRights(int(file.Fd())), &unix.SockaddrUnix{Name: os.Getenv("NOTIFY_SOCKET")}, 0)
}

// DropDescriptor takes back StoreDescriptor.
func DropDescriptor(name string) error {
	_, err := daemon.SdNotify(false, "FDSTOREREMOVE=1\nFDNAME="+name)
	return err
}

// ReleaseDescriptors closes what systemd keeps for a unit that has stopped.
func ReleaseDescriptors(ctx context.Context, unit string) error {
	_, err := run.Output(ctx, "", "systemctl", "clean", "--what=fdstore", unit)
	return err
}
