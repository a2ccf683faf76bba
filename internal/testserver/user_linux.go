package testserver

import (
	"os"
	"syscall"
)

// PostgreSQL and PgBouncer refuse to run as root.
const nobody = 65534

func serverAttr() *syscall.SysProcAttr {
	// The signal ends the server if the test binary is killed.
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attr
}

func giveToServerUser(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}
