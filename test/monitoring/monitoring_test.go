//go:build conformance

package monitoring

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/yaml"

	_ "qwenworkspace.dev/qwen-workspaces/controllers/activator"
	_ "qwenworkspace.dev/qwen-workspaces/controllers/grant"
	"qwenworkspace.dev/qwen-workspaces/controllers/task"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

type object = map[string]any

func runTool(t *testing.T, name string, args ...string) []byte {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
	return output
}

// renderTemplate decodes the object of one of the chart's templates into result.
func renderTemplate(t *testing.T, name string, result any) {
	t.Helper()
	testutil.RequireNoError(t, yaml.Unmarshal(runTool(t, "helm", "template", "../../charts/qwen-operator", "--kube-version=1.34.0",
		"--set=prometheusRule.enabled=true,grafanaDashboard.enabled=true", "--show-only=templates/"+name), result))
}

func renderRules(t *testing.T) object {
	var rule struct{ Spec object }
	renderTemplate(t, "prometheusrule.yaml", &rule)
	return rule.Spec
}

func renderDashboard(t *testing.T) (dashboard object) {
	var configMap struct{ Data map[string]string }
	renderTemplate(t, "dashboard.yaml", &configMap)
	testutil.RequireNoError(t, yaml.Unmarshal([]byte(configMap.Data["qwen-workspaces.json"]), &dashboard))
	return dashboard
}

// listExpressions returns every member "expr" in document, with Grafana's variables replaced.
func listExpressions(document any) (expressions []string) {
	switch value := document.(type) {
	case []any:
		for _, item := range value {
			expressions = append(expressions, listExpressions(item)...)
		}
	case object:
		if expression, ok := value["expr"].(string); ok {
			return []string{strings.ReplaceAll(expression, "$__rate_interval", "5m")}
		}
		for _, member := range value {
			expressions = append(expressions, listExpressions(member)...)
		}
	}
	return expressions
}

// describeExportedMetrics returns a text in which the name of each exported metric is followed by a space or a quote.
func describeExportedMetrics(t *testing.T) string {
	daemon := testdaemon.Start(t, testdaemon.Options{Flags: []string{"--model-base-url=http://127.0.0.1:1", "--budget-tokens-per-day=1"}})
	var text strings.Builder
	testutil.WaitUntil(t, "the daemon exports its usage", func() bool {
		response := testutil.Must(http.Get(daemon.AdminURL + "/metrics"))
		defer response.Body.Close()
		testutil.Must(io.Copy(&text, response.Body))
		return strings.Contains(text.String(), "qwend_budget_tokens")
	})
	descriptions := make(chan *prometheus.Desc, 1000)
	for _, collector := range []prometheus.Collector{metrics.Registry.(prometheus.Collector), workspace.NewPhaseCollector(nil), task.NewPhaseCollector(nil)} {
		collector.Describe(descriptions)
	}
	close(descriptions)
	for description := range descriptions {
		text.WriteString(description.String())
	}
	return text.String()
}

func TestExpressionsParseAndNameOnlyExportedMetrics(t *testing.T) {
	labelMatchers, metricOrFunction := regexp.MustCompile(`\{.*?\}`), regexp.MustCompile(`\w+_\w+\(?`)
	exported := describeExportedMetrics(t)
	var rules []object
	for _, document := range []object{renderRules(t), renderDashboard(t)} {
		expressions := listExpressions(document)
		testutil.ExpectEqual(t, "has expressions", len(expressions) > 0, true)
		for _, expression := range expressions {
			rules = append(rules, object{"record": "test", "expr": expression})
			for _, name := range metricOrFunction.FindAllString(labelMatchers.ReplaceAllString(expression, ""), -1) {
				if !strings.HasSuffix(name, "(") && !regexp.MustCompile(`[\n"]`+strings.TrimSuffix(name, "_bucket")+`[ "]`).MatchString(exported) {
					t.Errorf("%s is not exported, in %s", name, expression)
				}
			}
		}
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	testutil.WriteFile(t, path, string(testutil.Must(yaml.Marshal(object{"groups": []object{{"name": "test", "rules": rules}}}))))
	runTool(t, "promtool", "check", "rules", path)
}

func TestAlertsFireForTheirSeries(t *testing.T) {
	dir := t.TempDir()
	testutil.WriteFile(t, filepath.Join(dir, "alerts.yaml"), string(testutil.Must(yaml.Marshal(renderRules(t)))))
	testutil.RequireNoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	runTool(t, "promtool", "test", "rules", filepath.Join(dir, "alerts_test.yaml"))
}
