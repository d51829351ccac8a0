//go:build !linux

package escrowtest

import (
	"os/exec"
	"testing"
)

func dieWithParent(*exec.Cmd) {}

func reserveAddress(testing.TB) string { return "127.0.0.1:0" }
