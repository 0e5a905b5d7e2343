package process

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// detachedScript prints the pid of a process that has left its parent, its group, its
// session and its environment.
const detachedScript = `(setsid env -i /bin/sh -c 'echo $$; exec sleep 300' &)`

const roleVariable = "PROCESS_TEST_ROLE"

func TestMain(m *testing.M) {
	switch role, scope, _ := strings.Cut(os.Getenv(roleVariable), " "); role {
	case "daemon":
		_ = BecomeSubreaper(context.Background(), scope)
		cmd := exec.Command("sh", "-c", "echo $$; "+detachedScript+"; exec sleep 300")
		cmd.Stdout = os.Stdout
		if p, err := Start(cmd); err == nil {
			p.Status()
		}
	case "scrubber":
		token := HideArgument(strings.TrimPrefix(os.Args[1], "--token="))
		err := ScrubEnvironment("SECRET")
		dumpable, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)
		fmt.Printf("%s %v %d %q\n", token, err, dumpable, os.Getenv("SECRET"))
		_, _ = io.Copy(io.Discard, os.Stdin)
	default:
		if err := BecomeSubreaper(context.Background(), "tests"); err != nil {
			panic(err)
		}
		m.Run()
	}
}

// startCommand runs a command and returns a reader of the listPIDs that it prints.
func startCommand(t *testing.T, cmd *exec.Cmd) (*Process, func() int) {
	t.Helper()
	output, childEnd, err := NewOutput()
	if err != nil {
		t.Fatal(err)
	}
	defer childEnd.Close()
	cmd.Stdout = childEnd
	p, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	lines := bufio.NewReader(output)
	return p, func() (pid int) {
		if _, err := fmt.Fscanln(lines, &pid); err != nil {
			t.Fatal(err)
		}
		return pid
	}
}

func newShellCommand(script string) *exec.Cmd { return exec.Command("sh", "-c", script) }

func isInTable(pid int) bool {
	_, found := readEntry(pid)
	return found
}

func waitForExit(t *testing.T, description string, pid int) {
	t.Helper()
	testutil.WaitUntil(t, description+" has left the process table", func() bool { return !isInTable(pid) })
}

func TestOOMScoreIsRaisedForAChildAndItsDescendants(t *testing.T) {
	readScore := func(pid int) int {
		return testutil.Must(strconv.Atoi(strings.TrimSpace(string(testutil.Must(os.ReadFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid)))))))
	}
	own := readScore(os.Getpid())
	for priority, expected := range map[OOMPriority]int{OOMPriorityAgent: own + (1000-own+1)/2, OOMPriorityCommand: 1000} {
		p, readPID := startCommand(t, newShellCommand("sleep 300 & echo $!; wait"))
		descendant := readPID()
		p.RaiseOOMScore(priority)
		testutil.ExpectEqual(t, "the child's score", readScore(p.pid), expected)
		testutil.ExpectEqual(t, "the descendant's score", readScore(descendant), expected)
	}
}

func TestKillEndsDetachedDescendantsButNoOtherTree(t *testing.T) {
	killed, readKilledPID := startCommand(t, newShellCommand(detachedScript+"; sleep 300"))
	_, readOtherPID := startCommand(t, newShellCommand(detachedScript))
	escaped, other := readKilledPID(), readOtherPID()

	killed.Kill()

	if isInTable(escaped) {
		t.Error("the escaped descendant is still there")
	}
	if e, found := readEntry(other); !found || e.zombie {
		t.Error("another processTree's process was killed")
	}
	if actual := killed.Status().Signal(); actual != syscall.SIGKILL {
		t.Errorf("signal = %v, expected SIGKILL", actual)
	}
}

func TestKillEndsATreeThatKeepsForking(t *testing.T) {
	p, pid := startCommand(t, newShellCommand(`setsid sh -c 'echo $$; while :; do sleep 300 & sleep 0.01; done' & wait`))
	session := pid()
	p.Kill()
	for pid := range listPIDs() {
		if e, found := readEntry(pid); found && e.session == session && !e.zombie {
			t.Errorf("process %d is still running", pid)
		}
	}
}

func TestOrphanThatExitsIsReaped(t *testing.T) {
	p, pid := startCommand(t, newShellCommand(detachedScript))
	orphan := pid()
	p.Status()
	if err := syscall.Kill(orphan, syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	waitForExit(t, "the orphan", orphan)
}

func TestReaperConsumesNoExitStatus(t *testing.T) {
	for range 30 {
		p, _ := startCommand(t, newShellCommand("(true &); exit 3"))
		plain := newShellCommand("exit 4")
		if err := plain.Run(); plain.ProcessState.ExitCode() != 4 {
			t.Fatalf("a plain child ended with %v", err)
		}
		if actual := p.Status().ExitStatus(); actual != 3 {
			t.Fatalf("status = %d, expected 3", actual)
		}
	}
}

func TestChildExitsWithItsDaemonAndTheNextDaemonKillsItsOrphans(t *testing.T) {
	scope := t.TempDir()
	startDaemon := func() (daemon *Process, child, escaped int) {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), roleVariable+"=daemon "+scope)
		daemon, pid := startCommand(t, cmd)
		child, escaped = pid(), pid()
		t.Cleanup(func() {
			if isInTable(escaped) {
				_ = syscall.Kill(escaped, syscall.SIGKILL)
			}
		})
		return daemon, child, escaped
	}
	first, child, escaped := startDaemon()
	_, _, otherDaemonsOrphan := startDaemon()
	if e, found := readEntry(child); !found || e.zombie {
		t.Fatal("a second daemon killed the child of a living one")
	}

	first.Kill()
	waitForExit(t, "the child", child)
	startDaemon()
	waitForExit(t, "what the child left", escaped)
	if !isInTable(otherDaemonsOrphan) {
		t.Error("a living daemon's process was killed")
	}
}

func TestScrubbedSecretsDoNotShowInProc(t *testing.T) {
	cmd := exec.Command(os.Args[0], "--token=open-sesame")
	cmd.Env = []string{"SECRET=open-sesame", roleVariable + "=scrubber"}
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = stdin.Close(), cmd.Wait() }()

	if actual, _ := bufio.NewReader(stdout).ReadString('\n'); actual != "open-sesame <nil> 0 \"\"\n" {
		t.Errorf("token, error, dumpable and variable = %q", actual)
	}
	for _, file := range []string{"cmdline", "environ"} {
		// Only root may read environ at all.
		if shown, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", cmd.Process.Pid, file)); strings.Contains(string(shown), "sesame") {
			t.Errorf("%s shows %q", file, shown)
		}
	}
}

func TestFinishedOutputReturnsBufferedDataThenEnds(t *testing.T) {
	output, held, err := NewOutput()
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	fmt.Fprint(held, "final output")
	output.Finish()
	if actual, err := io.ReadAll(output); string(actual) != "final output" || err != nil {
		t.Errorf("read %q, %v", actual, err)
	}
}

func TestShellQuotePreservesLiteralText(t *testing.T) {
	const text = `it's $(false) "a" \ b; *`
	if actual, err := newShellCommand(ShellQuote("printf", "%s", text)).Output(); string(actual) != text {
		t.Errorf("the shell saw %q, %v", actual, err)
	}
}
