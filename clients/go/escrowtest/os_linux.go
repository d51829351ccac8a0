package escrowtest

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"testing"
)

// A test that panics or times out runs no clean-up.
func dieWithParent(process *exec.Cmd) {
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// reserveAddress binds a socket that never listens. The broker can share its port, and the system gives
// that to nobody else while the broker is down.
func reserveAddress(t testing.TB) string {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatalf("escrowtest: cannot open a socket: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Close(socket) })
	err = errors.Join(
		syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1),
		syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, nameErr := syscall.Getsockname(socket)
	if err = errors.Join(err, nameErr); err != nil {
		t.Fatalf("escrowtest: cannot reserve a port: %v", err)
	}
	return fmt.Sprintf("127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port)
}
