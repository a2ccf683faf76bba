//go:build !linux

package testserver

import "syscall"

func serverAttr() *syscall.SysProcAttr { return nil }

func giveToServerUser(string) error { return nil }
