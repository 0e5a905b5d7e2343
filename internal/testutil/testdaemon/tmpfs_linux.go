package testdaemon

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// Tmpfs is a tmpfs in its own user and mount namespaces, so that mounting it needs no root.
type Tmpfs struct {
	// Dir is the path, through /proc, at which the test can access the file system.
	Dir string
	// MountPoint is the path for a command that runs under Wrapper.
	MountPoint string
	Wrapper    []string
}

// MountTmpfs mounts a tmpfs of size bytes and 1,000 inodes, which is unmounted when the test ends.
func MountTmpfs(t testing.TB, size int) Tmpfs {
	t.Helper()
	dir := t.TempDir()
	namespaceOwner := exec.Command("sh", "-c", `mount -t tmpfs -o size="$1",nr_inodes=1000 tmpfs "$2" && echo && exec cat`, "sh", fmt.Sprint(size), dir)
	namespaceOwner.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	var stderr bytes.Buffer
	namespaceOwner.Stderr = &stderr
	stdin, _ := namespaceOwner.StdinPipe() // These calls fail only if Start does.
	stdout, _ := namespaceOwner.StdoutPipe()
	if err := namespaceOwner.Start(); err != nil {
		t.Fatalf("making a user and a mount namespace: %v", err)
	}
	if _, err := bufio.NewReader(stdout).ReadByte(); err != nil {
		t.Fatalf("mounting a tmpfs: %v: %s", namespaceOwner.Wait(), &stderr)
	}
	t.Cleanup(func() { _, _ = stdin.Close(), namespaceOwner.Wait() })
	pid := fmt.Sprint(namespaceOwner.Process.Pid)
	return Tmpfs{Dir: "/proc/" + pid + "/root" + dir, MountPoint: dir, Wrapper: []string{"nsenter", "--target", pid, "--user", "--mount", "--preserve-credentials"}}
}

// Exhaust uses up the file system's bytes or inodes, until release is called.
func (m Tmpfs) Exhaust(t testing.TB, resource wire.VolumeResource) (release func()) {
	t.Helper()
	dir := testutil.Must(os.MkdirTemp(m.Dir, "filler"))
	var content []byte
	if resource == wire.VolumeBytes {
		content = make([]byte, 1<<20)
	}
	var err error
	for i := 0; err == nil; i++ {
		err = os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), content, 0o600)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	return func() { testutil.RequireNoError(t, os.RemoveAll(dir)) }
}
