package plugin_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testgit"
)

var _ = Describe("the commands for a workspace's code", func() {
	var (
		root     string
		daemon   *testdaemon.Daemon
		urlFlags []string
	)
	runScript := func(dir, script string) string {
		return testgit.RunScript(GinkgoTB(), filepath.Join(root, dir), script)
	}
	withURL := func(args ...string) []string { return append(args, urlFlags...) }

	BeforeEach(func() {
		root = GinkgoT().TempDir()
		runScript(".", `git init -q --bare -b main origin.git; git clone -q origin.git local; cd local; git checkout -qb main
			echo one >a.txt; git add -A; git commit -qm first; git push -q origin main
			git checkout -qb release; echo release >release.txt; git add -A; git commit -qm release; git push -q origin release
			cd ..; git clone -q -b release origin.git remote; cd remote; git config user.name Agent; git config user.email agent@example.com`)
		daemon = testdaemon.Start(GinkgoTB(), testdaemon.Options{Workspace: filepath.Join(root, "remote"), Flags: []string{"--git-ref=release"}})
		createRunningWorkspace(daemon.URL)
		urlFlags = []string{"--url=" + daemon.URL, "--token-file=" + createTempFile(testdaemon.Token)}
	})

	It("serves diff and pull through the daemon's API, by name and by URL", func() {
		runScript("remote", "echo two >>a.txt")
		Expect(runSuccessfully("diff", "shop")).To(And(ContainSubstring("+two"), Not(ContainSubstring("release.txt"))))
		Expect(runSuccessfully(withURL("diff", "--stat")...)).To(ContainSubstring("1 file changed"))
		startCommand("diff", "shop", "--base=none").expectError("the workspace has no commit none")

		pull := withURL("pull", "--dir", filepath.Join(root, "local"))
		runSuccessfully(pull...)
		runScript("remote", "echo three >>a.txt")
		runSuccessfully(pull...)
		Expect(os.ReadFile(filepath.Join(root, "local/a.txt"))).To(BeEquivalentTo("one\ntwo\nthree\n"))

		By("keeping the pulled edits when a new workspace has the URL")
		daemon.Stop()
		runScript("remote", "git checkout -q .")
		daemon.StateDir = GinkgoT().TempDir()
		daemon.Start()
		runSuccessfully(pull...)
		Expect(os.ReadFile(filepath.Join(root, "local/a.txt"))).To(BeEquivalentTo("one\ntwo\nthree\n"))
	})

	It("shows and undoes a turn, and undoes the undo", func() {
		startCommand("undo", "shop").expectError("turn")
		buildPrompt := func(name, content string) string {
			return "@call fs/write_text_file " + string(wire.MustMarshal(map[string]string{"path": filepath.Join(daemon.Workspace, name), "content": content}))
		}
		runSuccessfully("prompt", "shop", buildPrompt("a.txt", "one\ntwo\n"))
		runSuccessfully("prompt", "shop", "--continue", buildPrompt("b.txt", "new\n"))
		Expect(runSuccessfully("diff", "shop", "--turn=1")).To(And(ContainSubstring("+two"), Not(ContainSubstring("b.txt"))))
		Expect(runSuccessfully(withURL("diff", "--turn=last", "--stat")...)).To(And(ContainSubstring("b.txt"), Not(ContainSubstring("a.txt"))))
		startCommand("undo", "shop", "--turn=0").expectError("must be a number from 1")

		Expect(runSuccessfully("undo", "shop", "--turn=1", "--dry-run")).To(MatchRegexp(`\Amodified +a.txt\n\z`))
		undo := startCommand(withURL("undo", "--turn=1")...)
		undo.expectExit(0)
		Expect(runScript("remote", "cat a.txt b.txt")).To(HavePrefix("one\nnew"))
		_, restoreFlags, _ := strings.Cut(undo.getStderr(), daemon.URL)
		runSuccessfully(append([]string{"undo", "shop"}, strings.Fields(restoreFlags)...)...)
		Expect(runScript("remote", "cat a.txt")).To(HavePrefix("one\ntwo"))
	})

	It("serves a viewer's diff, and rejects a viewer's push", func() {
		grants := testdaemon.NewGrantsFile(GinkgoTB())
		urlFlags[1] = "--token-file=" + createTempFile(grants.Add(wire.Identity{User: "bob", Role: wire.RoleViewer}))
		daemon.Stop()
		daemon.Flags = append(daemon.Flags, "--grants-file", grants.Path)
		daemon.Start()
		runScript("remote", "echo two >>a.txt")
		Expect(runSuccessfully(withURL("diff")...)).To(And(ContainSubstring("+two"), Not(ContainSubstring("release.txt"))))
		startCommand(withURL("push")...).expectError("developer")
		Eventually(daemon.Output).Should(ContainSubstring(`"action":"push","outcome":"denied"`))
		Expect(daemon.Output()).NotTo(ContainSubstring("exportChanges"), "a permitted diff must not be audited as a denial")
	})

	It("pushes, and says when there is nothing to push", func() {
		Expect(runSuccessfully("push", "shop")).To(Equal("Nothing to push: the workspace has no changes.\n"))
		runScript(".", `echo two >>remote/a.txt; hook=origin.git/hooks/post-receive
			printf '#!/bin/sh\necho Create a pull request: https://git.example/new' >$hook; chmod +x $hook`)
		Expect(runSuccessfully("push", "shop", "--branch=qwen/a", "-m", "Add two")).To(MatchRegexp(`\APushed commit \w{12} to branch qwen/a\.\nhttps://git.example/new\n\z`))
		Expect(runSuccessfully(withURL("push", "--branch=qwen/a", "-ojson")...)).To(And(ContainSubstring(`"up_to_date"`), ContainSubstring("git.example/new")))
		Expect(runScript("origin.git", "git log -1 --format=%s qwen/a")).To(ContainSubstring("Add two"))
		startCommand("push", "shop", "--branch=a b").expectError("not a valid branch name", "whitespace")
	})

	It("lists and forwards ports, also after a restart of the daemon", func() {
		server := startServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }), (*httptest.Server).Start)
		port := strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
		Expect(runSuccessfully("forward", "shop")).To(MatchRegexp(`(?m)^` + port + `\b`))
		startCommand("forward", "shop", port).expectError("address already in use", "LOCAL:"+port)
		startCommand("forward", "shop", "1:65536").expectError("must be PORT or LOCAL:PORT")

		forward := startCommand(withURL("forward", ":"+port)...)
		Eventually(forward.out).Should(gbytes.Say(`-> ` + port))
		localURL := "http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(string(forward.out.Contents()))
		getBody := func() string {
			response := testutil.Must((&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(localURL))
			defer response.Body.Close()
			return string(testutil.Must(io.ReadAll(response.Body)))
		}
		Expect(getBody()).To(Equal("hello"))
		daemon.Stop()
		daemon.Start()
		Expect(getBody()).To(Equal("hello"))
		forward.interrupt()
		forward.expectExit(0)
		Expect(forward.getStderr()).To(BeEmpty())
	})
})
