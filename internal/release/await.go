package release

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/system/hostnet"
)

// AddressPatience is how long a start waits for a published address, such as the tailnet's, or for a disk.
const AddressPatience = 90 * time.Second

// MissingAddresses lists the addresses that the release publishes on and the host does not have now.
func (r *Release) MissingAddresses() ([]netip.Addr, error) {
	present, err := hostnet.Addresses()
	var missing []netip.Addr
	for _, port := range r.Uses.Ports {
		if a := port.Address; a.IsValid() && !a.IsLoopback() && !slices.Contains(present, a) && !slices.Contains(missing, a) {
			missing = append(missing, a)
		}
	}
	return missing, err
}

// AwaitAddresses returns once every published address can be bound. There is no falling back on a wildcard.
func (h Host) AwaitAddresses(ctx context.Context, r *Release, patience time.Duration) error {
	for start, told := time.Now(), false; ; told = true {
		missing, err := r.MissingAddresses()
		if err != nil || len(missing) == 0 {
			return err
		}
		if time.Since(start) >= patience {
			return rule.AddressMissing.Refuse(fmt.Sprintf("%s did not appear on this host within %s", missing[0], patience),
				"Bring it up, with `sudo tailscale up` for a tailnet address, or correct the address that the stack publishes on.")
		}
		if !told {
			h.Progress(fmt.Sprintf("waiting for the address %s", missing[0]))
		}
		if err := pause(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}

// AwaitSources returns once everything that the release mounts is there, or the time is up.
func (h Host) AwaitSources(ctx context.Context, r *Release, patience time.Duration) error {
	for start, told := time.Now(), false; time.Since(start) < patience; told = true {
		i := slices.IndexFunc(r.Sources, func(source bindmount.Source) bool { return source.Missing() != nil })
		if i < 0 {
			break
		}
		if !told {
			h.Progress(fmt.Sprintf("waiting up to %s for %s, which is missing", patience, printable.Path(r.Sources[i].Path)))
		}
		if err := pause(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
