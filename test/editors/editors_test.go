//go:build conformance

package editors

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

// fixture is a user's machine with the plugin, a token and a working directory. It connects to the
// daemon through a proxy that can reset connections.
type fixture struct {
	*WithT
	t                     *testing.T
	proxy                 *testdaemon.Proxy
	plugin, home, workDir string
	workspace             string
}

func TestClientsWorkThroughPlugin(t *testing.T) {
	SetDefaultEventuallyTimeout(2 * testutil.Timeout)
	plugin := filepath.Join(t.TempDir(), "kubectl-qwen")
	build := exec.Command("go", "build", "-trimpath", "-o", plugin, "../../cmd/kubectl-qwen")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	model := httptest.NewServer(new(demomodel.Model))
	t.Cleanup(model.Close)
	workspace := t.TempDir()
	testgit.RunScript(t, workspace, "git init -q -b main; echo .env > .gitignore; echo first > notes; git add .; git commit -qm first")
	daemon := testdaemon.Start(t, testdaemon.Options{
		Agent: []string{}, Workspace: workspace,
		Flags: []string{"--model", demomodel.Name, "--model-base-url", model.URL + "/v1", "--initialize-timeout-ms", "90000"},
		Env:   []string{"QWEND_MODEL_API_KEY=unused"},
	})
	for name, test := range map[string]func(*fixture){
		"acpx edits a file, and sees its own paths":                 testACPXEditsFile,
		"acpx resumes a saved session":                              testACPXResumesSession,
		"the official client's turn survives disconnects":           testSDKClientSurvivesDisconnects,
		"the official client's checkout is synced, and undone":      testSDKClientSyncsCheckout,
		"prompt denies a command, and Ctrl-C cancels the next turn": testPromptDeniesAndCancels,
		"prompt continues after a question without a terminal":      testUnattendedQuestionContinuesTurn,
	} {
		t.Run(name, func(t *testing.T) {
			test(&fixture{
				WithT: NewWithT(t), t: t, proxy: testdaemon.NewProxy(t, daemon.URL),
				plugin: plugin, home: t.TempDir(), workDir: t.TempDir(), workspace: daemon.Workspace,
			})
		})
	}
}

func (f *fixture) newCommand(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = f.workDir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + f.home, "QWEN_SERVER_TOKEN=" + testdaemon.Token}
	cmd.WaitDelay = time.Second
	return cmd
}

func (f *fixture) startProcess(cmd *exec.Cmd) *gexec.Session {
	f.t.Helper()
	session, err := gexec.Start(cmd, nil, nil)
	f.Expect(err).NotTo(HaveOccurred())
	f.t.Cleanup(func() {
		if session.Kill(); f.t.Failed() {
			f.t.Logf("%v\n%.4000s\n%.4000s", cmd.Args, session.Out.Contents(), session.Err.Contents())
		}
	})
	return session
}

func (f *fixture) runProcess(status int, name string, args ...string) string {
	f.t.Helper()
	session := f.startProcess(f.newCommand(name, args...))
	f.Eventually(session).Should(gexec.Exit(status))
	return string(session.Out.Contents())
}

func (f *fixture) runACPX(args ...string) string {
	f.t.Helper()
	return f.runProcess(0, "acpx", append([]string{"--agent", f.plugin + " connect --url " + f.proxy.URL, "--ttl", "120"}, args...)...)
}

func testACPXEditsFile(f *fixture) {
	f.Expect(f.runACPX("--format", "quiet", "exec", "@pong")).To(Equal("pong\n"))
	file := filepath.Join(f.workspace, "note.txt")
	traffic := f.runACPX("--approve-all", "--format", "json", "exec", "@write "+file+" hello")
	f.Expect(os.ReadFile(file)).To(BeEquivalentTo("hello"))
	f.Expect(traffic).To(ContainSubstring(`"path":"` + filepath.Join(f.workDir, "note.txt") + `"`))
	f.Expect(traffic).To(MatchRegexp(`"status":"completed".*"type":"diff"|"type":"diff".*"status":"completed"`), "--sync pulls after such an update")
	f.Expect(traffic).NotTo(ContainSubstring("_qwen/"))
	f.Expect(os.ReadDir(f.workDir)).To(BeEmpty(), "the agent must not use the file access that acpx advertises")
}

func testACPXResumesSession(f *fixture) {
	f.runACPX("sessions", "new")
	defer f.runACPX("sessions", "close") // Ends the process that acpx keeps for the session.
	f.runACPX("prompt", "remember the walrus @pong")
	f.Expect(f.runACPX("--format", "quiet", "prompt", "@history")).To(ContainSubstring("walrus"))
}

// startSDKClient starts the official client on the connector, and returns when it has a session.
func (f *fixture) startSDKClient(connectFlags ...string) (editor *gexec.Session, stdin io.WriteCloser) {
	script, err := filepath.Abs("../e2e/clients/editor.mjs")
	f.Expect(err).NotTo(HaveOccurred())
	cmd := f.newCommand("node", append([]string{script, "stdio", f.plugin, "connect", "--url", f.proxy.URL}, connectFlags...)...)
	stdin, err = cmd.StdinPipe()
	f.Expect(err).NotTo(HaveOccurred())
	editor = f.startProcess(cmd)
	f.Eventually(editor).Should(gbytes.Say(`"session"`))
	return editor, stdin
}

func testSDKClientSyncsCheckout(f *fixture) {
	testgit.RunScript(f.t, f.workDir, "git clone -q "+f.workspace+" .")
	editor, stdin := f.startSDKClient("--sync")
	testgit.RunScript(f.t, f.workDir, "echo saved locally >> notes; echo secret > .env")
	fmt.Fprintln(stdin, "@shell cat notes .env")
	f.Eventually(editor).Should(gbytes.Say(`saved locally(?s:.*)"reply"`))
	f.Expect(filepath.Join(f.workspace, ".env")).NotTo(BeAnExistingFile())

	fmt.Fprintln(stdin, "@shell echo appended >> notes; echo new > created")
	f.Eventually(editor).Should(gbytes.Say(`"permission"`))
	fmt.Fprintln(stdin, "allow")
	f.Eventually(editor).Should(gbytes.Say(`"reply"`))
	f.Expect(os.ReadFile(filepath.Join(f.workDir, "notes"))).To(BeEquivalentTo("first\nsaved locally\nappended\n"))
	f.Expect(filepath.Join(f.workDir, "created")).To(BeAnExistingFile())

	fmt.Fprintln(stdin, "/undo")
	f.Eventually(editor).Should(gbytes.Say(`"reply","text":"end_turn"`))
	for _, dir := range []string{f.workDir, f.workspace} {
		f.Expect(os.ReadFile(filepath.Join(dir, "notes"))).To(BeEquivalentTo("first\nsaved locally\n"))
		f.Expect(filepath.Join(dir, "created")).NotTo(BeAnExistingFile())
	}

	fmt.Fprintln(stdin, "@write "+filepath.Join(f.workspace, "written")+" by the agent")
	f.Eventually(editor).Should(gbytes.Say(`"permission"`))
	fmt.Fprintln(stdin, "allow")
	f.Eventually(editor).Should(gbytes.Say(`"reply"`))
	f.Expect(os.ReadFile(filepath.Join(f.workDir, "written"))).To(BeEquivalentTo("by the agent"))
	f.Expect(string(editor.Out.Contents())).NotTo(ContainSubstring("**Warning:**"))
}

func testSDKClientSurvivesDisconnects(f *fixture) {
	editor, stdin := f.startSDKClient()
	f.proxy.ResetConnectionsEvery(300 * time.Millisecond)
	fmt.Fprintln(stdin, "@stream 100 20")
	f.Eventually(editor).Should(gbytes.Say(`"reply"`))
	fmt.Fprintln(stdin, "@shell echo ran >> runs")
	f.Eventually(editor).Should(gbytes.Say(`"permission"`))
	f.Eventually(f.proxy.ResetCount).Should(BeNumerically(">", f.proxy.ResetCount()+1))
	fmt.Fprintln(stdin, "allow")
	f.Eventually(editor).Should(gbytes.Say(`"reply"`))
	stdin.Close()
	f.Eventually(editor).Should(gexec.Exit(0))

	textsByKind := map[string][]string{}
	for line := range strings.Lines(string(editor.Out.Contents())) {
		var record struct{ Kind, Text string }
		f.Expect(json.Unmarshal([]byte(line), &record)).To(Succeed())
		textsByKind[record.Kind] = append(textsByKind[record.Kind], record.Text)
	}
	var words strings.Builder
	for i := range 100 {
		fmt.Fprintf(&words, "w%d ", i)
	}
	f.Expect(strings.Join(textsByKind["agent_message_chunk"], "")).To(HavePrefix(words.String() + "tool said"))
	f.Expect(textsByKind["permission"]).To(HaveLen(1))
	f.Expect(textsByKind["reply"]).To(Equal([]string{"end_turn", "end_turn"}))
	f.Expect(os.ReadFile(filepath.Join(f.workspace, "runs"))).To(BeEquivalentTo("ran\n"))
}

func testPromptDeniesAndCancels(f *fixture) {
	f.runProcess(3, f.plugin, "prompt", "--url", f.proxy.URL, "@shell touch denied")
	f.Expect(filepath.Join(f.workspace, "denied")).NotTo(BeAnExistingFile())

	prompt := f.startProcess(f.newCommand(f.plugin, "prompt", "--url", f.proxy.URL, "--continue", "@stream 10000 100"))
	f.Eventually(prompt).Should(gbytes.Say("w1 "))
	f.Eventually(prompt.Interrupt()).Should(gexec.Exit(130))
	f.Expect(f.runProcess(4, f.plugin, "attach", "--url", f.proxy.URL)).To(ContainSubstring("w0 w1 "))
}

func testUnattendedQuestionContinuesTurn(f *fixture) {
	const question = `@tool ask_user_question {"questions":[{"header":"Database","question":"Which database?","multiSelect":false,` +
		`"options":[{"label":"Postgres","description":"a"},{"label":"SQLite","description":"b"}]}]}`
	f.Expect(f.runProcess(0, f.plugin, "prompt", "--url", f.proxy.URL, question)).To(ContainSubstring(wire.UnattendedAnswer))
}
