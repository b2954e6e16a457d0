//go:build faults

package apply

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

var faultPointsPassed int

// faultPoint fails or kills the run at the Nth point that it passes, if SWITCHGATE_FAULT is fail:N or kill:N.
func faultPoint() error {
	faultPointsPassed++
	switch os.Getenv("SWITCHGATE_FAULT") {
	case fmt.Sprintf("fail:%d", faultPointsPassed):
		return errors.New("injected fault")
	case fmt.Sprintf("kill:%d", faultPointsPassed):
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
	return nil
}
