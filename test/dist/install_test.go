//go:build dist

package dist

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
)

// runShell runs script in dir and returns its output. The script must succeed.
func runShell(t *testing.T, dir, script string, prefix ...string) string {
	t.Helper()
	args := slices.Concat(prefix, []string{"bash", "-euo", "pipefail", "-c", script})
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s\n%s", err, script, out)
	}
	return string(out)
}

func expectText(t *testing.T, output, text string) {
	t.Helper()
	if !strings.Contains(output, text) {
		t.Errorf("the output lacks %q:\n%s", text, output)
	}
}

// removeOperator removes the operator and its CRDs. The admission policy stays, so the next method must be able to take it over.
const removeOperator = `
	kubectl delete qws --all
	kubectl delete crd {qwenworkspaces,qwenworkspacetemplates,qwentasks,qwenaccessgrants}.qwenworkspace.dev
	kubectl -n qwen-system delete deployments,leases --all --cascade=foreground
`

// promptWorkspace creates a workspace with the real agent, and prompts it through its Ingress.
const promptWorkspace = `
	kubectl -n qwen-system wait --for=condition=Available deployment --all --timeout 3m
	kubectl apply -f - <<-END
		apiVersion: qwenworkspace.dev/v1alpha1
		kind: QwenWorkspace
		metadata: {name: $NAME}
		spec:
		  model: {name: demo, baseURL: "http://demo-model.default.svc:8080/v1"}
		  agent: {image: "$(kubectl get configmap stand-in -o jsonpath={.data.image})"}
		  expose: {host: $NAME.$CLUSTER_DOMAIN, tls: None}
	END
	kubectl wait --for=condition=Ready qws/$NAME --timeout 3m
	kubectl get pod $NAME -o 'jsonpath=daemon from {.spec.initContainers[0].image}{"\n"}'
	./kubectl-qwen prompt $NAME Hello </dev/null
`

func TestEachInstallationMethodAnswersAPrompt(t *testing.T) {
	source, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("CLUSTER", "install") // A running demo is left alone.
	clone, downloads := t.TempDir(), t.TempDir()
	cluster := clone + "/hack/cluster/cluster.sh"
	t.Setenv("PATH", strings.ReplaceAll(os.Getenv("PATH"), source+"/bin", "/nonexistent"))
	runShell(t, clone, "git clone -q 'file://"+source+"' . && make demo-down")
	t.Cleanup(func() { _ = exec.Command(cluster, "down").Run() })
	runOnCluster := func(t *testing.T, script string) string {
		t.Helper()
		return runShell(t, downloads, script, cluster, "exec")
	}
	runStep := func(name string, test func(*testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}

	runStep("make demo in a clone", func(t *testing.T) {
		expectText(t, runShell(t, clone, "make demo"), demomodel.Greeting)
		runOnCluster(t, `kubectl create configmap stand-in --from-literal "image=$(kubectl get pod demo -o jsonpath={.spec.containers[0].image})"`)
	})

	var version, image string
	runStep("make dist", func(t *testing.T) {
		runShell(t, clone, "make dist IMAGE_REPOSITORY=localhost/released TARGET="+runtime.GOOS+"_"+runtime.GOARCH+" && mv dist/* '"+downloads+"'")
		runShell(t, downloads, `
			sha256sum --check checksums.txt
			grep -q "$(sha256sum kubectl-qwen_*.tar.gz | cut -d' ' -f1)" krew.yaml
			tar -xzf kubectl-qwen_*.tar.gz && tar -xzf qwend_*.tar.gz
			mkdir image && tar -xzf image-context_*.tar.gz -C image`)
		version = strings.TrimSpace(runShell(t, downloads, `basename qwen-operator-*.tgz .tgz | cut -d- -f3-`))
		for _, program := range []string{"./kubectl-qwen", "./qwend", "image/qwen-operator"} {
			expectText(t, runShell(t, downloads, program+" --version"), version)
			expectText(t, runShell(t, downloads, program+" --help"), "Examples:")
		}
		image = "localhost/released:" + version
		runShell(t, downloads, "'"+cluster+"' build "+image+" image")
	})

	for _, method := range []struct{ name, removePrevious, install string }{
		{
			"chart",
			"helm uninstall qwen-operator -n qwen-system",
			"helm install qwen-operator qwen-operator-*.tgz -n qwen-system",
		},
		{
			"manifest",
			"helm uninstall qwen-operator -n qwen-system",
			"kubectl apply --server-side -f install.yaml",
		},
		{
			"kustomize",
			"kubectl delete clusterroles,clusterrolebindings -l app.kubernetes.io/name=qwen-operator",
			`cp -r '` + clone + `/config' . && cat >kustomization.yaml <<-END
				resources: [config/default]
				images: [{name: qwen-workspaces, newName: localhost/released, newTag: "` + version + `"}]
			END
			kubectl apply --server-side -k .`,
		},
	} {
		runStep(method.name, func(t *testing.T) {
			runOnCluster(t, removeOperator+method.removePrevious)
			runOnCluster(t, method.install)
			output := runOnCluster(t, "NAME="+method.name+promptWorkspace)
			expectText(t, output, "daemon from "+image)
			expectText(t, output, demomodel.Greeting)
		})
	}

	runStep("make demo-down", func(t *testing.T) {
		state := filepath.Dir(strings.TrimSpace(runOnCluster(t, `echo "$KUBECONFIG"`)))
		runShell(t, clone, "make demo-down")
		if _, err := os.Stat(state); !os.IsNotExist(err) {
			t.Errorf("the cluster's directory %s is still there", state)
		}
		if leftover := runShell(t, clone, `find /sys/fs/cgroup -name 'qwen-install-*' 2>/dev/null; true`); leftover != "" {
			t.Errorf("cgroups remain:\n%s", leftover)
		}
	})
}
