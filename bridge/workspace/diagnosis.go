package workspace

import (
	"cmp"
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

// GetEnv lists the names in the agent's environment, and commonly used variables that are absent. It returns no value.
func (w *Workspace) GetEnv(context.Context, *wire.None) (*wire.Diagnosis, error) {
	report := w.newDiagnosis(
		wire.Finding{Cell: wire.Cell{Kind: "runtime", Status: wire.CellOK}, Name: "go", Value: strings.TrimPrefix(runtime.Version(), "go")},
		wire.Finding{Cell: wire.Cell{Kind: "platform", Status: wire.CellOK}, Name: runtime.GOOS, Value: runtime.GOARCH},
	)
	kinds := map[string]string{
		"SANDBOX": "sandbox", "HTTP_PROXY": "proxy", "HTTPS_PROXY": "proxy", "NO_PROXY": "proxy", "ALL_PROXY": "proxy",
		"OPENAI_API_KEY": "", "OPENAI_BASE_URL": "", "ANTHROPIC_API_KEY": "", "ANTHROPIC_BASE_URL": "", "GEMINI_API_KEY": "",
		"GOOGLE_API_KEY": "", "DASHSCOPE_API_KEY": "", "OPENROUTER_API_KEY": "", "NODE_EXTRA_CA_CERTS": "",
	}
	for _, entry := range w.opts.Env {
		if name, _, found := strings.Cut(entry, "="); found && kinds[name] == "" {
			kinds[name] = ""
		}
	}
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		present := w.getVariable(name) != "" || kinds[name] == "proxy" && w.getVariable(strings.ToLower(name)) != ""
		cell := wire.Cell{Kind: cmp.Or(kinds[name], "env_var"), Status: wire.CellDisabled}
		if present {
			cell.Status = wire.CellOK
		}
		report.Cells = append(report.Cells, wire.Finding{Cell: cell, Name: name, Present: &present})
	}
	return report, nil
}

func (w *Workspace) newDiagnosis(cells ...wire.Finding) *wire.Diagnosis {
	return &wire.Diagnosis{WorkspaceRef: w.buildRef(), Initialized: true, ACPChannelLive: w.opts.Agent.IsRunning(), Cells: cells}
}

// GetPreflight checks the workspace and the programs that the agent uses, and adds the agent's own checks.
func (w *Workspace) GetPreflight(ctx context.Context, _ *wire.None) (*wire.Diagnosis, error) {
	programs := append(slices.Clone(w.layout.Programs),
		agent.Program{Kind: "git", Name: "git", Hint: "the agent cannot commit without it"},
		agent.Program{Kind: "npm", Name: "npm", Hint: "MCP servers that start with npx need it"})
	cells := make([]wire.Finding, len(programs))
	var checks sync.WaitGroup
	for i, program := range programs {
		checks.Go(func() { cells[i] = w.checkProgram(ctx, program) })
	}
	var agentDiagnosis wire.Diagnosis
	members, err := w.getReport(ctx, agent.ReportPreflight, wire.None{})
	if err == nil {
		err = wire.Unmarshal(wire.MustMarshal(members), &agentDiagnosis)
	}
	checks.Wait()

	// The order is that of qwen serve.
	report := w.newDiagnosis(slices.Concat(slices.Insert(cells, 2, w.checkDirectory()), agentDiagnosis.Cells)...)
	if report.Errors = agentDiagnosis.Errors; err != nil && !wire.HasCode(err, wire.CodeNotSupported) {
		report.Errors = []wire.Cell{{Kind: "preflight", Status: wire.CellError, Error: err.Error()}}
	}
	return report, nil
}

func (w *Workspace) checkDirectory() wire.Finding {
	finding := newDaemonFinding("workspace_dir", w.opts.Dir)
	if _, err := os.Stat(w.opts.Dir + "/."); err != nil {
		finding.Status, finding.ErrorKind, finding.Error = wire.CellError, "missing_file", err.Error()
	}
	return finding
}

// checkProgram looks program up on the agent's PATH. The program runs with the agent's
// environment, and outside the workspace, whose files could configure it.
func (w *Workspace) checkProgram(ctx context.Context, program agent.Program) wire.Finding {
	for _, dir := range filepath.SplitList(w.getVariable("PATH")) {
		path, err := exec.LookPath(filepath.Join(dir, program.Name))
		if err != nil || !filepath.IsAbs(dir) {
			continue
		}
		finding := newDaemonFinding(program.Kind, path)
		if program.SkipsVersion {
			return finding
		}
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		command := exec.CommandContext(ctx, path, "--version")
		command.Env, command.Dir, command.WaitDelay = w.opts.Env, "/", time.Second
		output, err := command.Output()
		if err != nil {
			finding.Status, finding.Error = wire.CellError, program.Name+" --version: "+err.Error()
		} else if start := strings.IndexAny(string(output), "0123456789"); start >= 0 {
			finding.Detail["version"] = strings.Fields(string(output[start:]))[0]
		}
		return finding
	}
	return wire.Finding{Locality: "daemon", Cell: wire.Cell{
		Kind: program.Kind, Status: wire.CellWarning, ErrorKind: "missing_binary", Hint: program.Name + " is not on the agent's PATH: " + program.Hint,
	}}
}

func newDaemonFinding(kind, path string) wire.Finding {
	return wire.Finding{Cell: wire.Cell{Kind: kind, Status: wire.CellOK}, Locality: "daemon", Detail: map[string]any{"path": path}}
}
