package resources_test

import (
	"reflect"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const (
	templateModel = `model: {name: shared, baseURL: "https://shared.test", apiKeySecretRef: {name: shared}}`
	templateGit   = `git: {url: "https://git.test/main", ref: develop, secretRef: {name: shared}, allowPush: true, allowedURLPrefixes: ["https://git.test/team/"]}`
)

func resolveWithTemplate(t *testing.T, defaults, templateSpec, spec string) *resources.Workspace {
	t.Helper()
	template := &v1alpha1.QwenWorkspaceTemplate{Spec: parseWorkspace(t, templateSpec).Spec}
	return parseConfig(t, "workspaceDefaults: {"+defaults+"}").ResolveWithTemplate(parseWorkspace(t, "templateRef: {name: standard}, "+spec), template)
}

// A field that mergeSpec omits would be ignored in templates and in the chart's defaults.
func TestEveryFieldIsInherited(t *testing.T) {
	ownFields := map[string]bool{
		"TemplateRef": true, "Suspended": true, "Auth.TokenSecretRef": true, "Storage.ExistingClaim": true,
		"Expose": true, "Git": true, "PodTemplate": true, // Tested below.
	}
	var checkFields func(path string, index []int, fieldType reflect.Type)
	checkFields = func(path string, index []int, fieldType reflect.Type) {
		if fieldType.Kind() == reflect.Struct {
			for field := range fieldType.Fields() {
				checkFields(strings.TrimPrefix(path+"."+field.Name, "."), append(index[:len(index):len(index)], field.Index...), field.Type)
			}
			return
		}
		template := &v1alpha1.QwenWorkspaceTemplate{}
		value := reflect.ValueOf(&template.Spec).Elem().FieldByIndex(index)
		setNonZero(value)
		resolved := new(resources.Config).ResolveWithTemplate(&v1alpha1.QwenWorkspace{}, template)
		if actual := reflect.ValueOf(resolved.Spec).FieldByIndex(index); !ownFields[path] && !reflect.DeepEqual(actual.Interface(), value.Interface()) {
			t.Errorf("%s = %v, expected the template's %v", path, actual, value)
		}
	}
	checkFields("", nil, reflect.TypeFor[v1alpha1.QwenWorkspaceSpec]())
}

func setNonZero(value reflect.Value) {
	switch {
	case !value.CanSet():
	case value.CanInt():
		value.SetInt(7)
	case value.Kind() == reflect.String:
		value.SetString("value")
	case value.Kind() == reflect.Bool:
		value.SetBool(true)
	case value.Kind() == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
	case value.Kind() == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		setNonZero(value.Elem())
	case value.Kind() == reflect.Struct:
		for _, field := range value.Fields() {
			setNonZero(field)
		}
	}
}

func TestTemplateLiesBetweenChartAndWorkspace(t *testing.T) {
	formatLayer := func(name, variables string) string {
		return `agent: {env: [` + variables + `]}, podTemplate: {metadata: {labels: {` + name + `: a, last: ` + name + `}}, spec: {nodeSelector: {` + name + `: a, last: ` + name + `}}}`
	}
	w := resolveWithTemplate(t,
		formatLayer("chart", "{name: A, value: chart}, {name: B, value: chart}")+", expose: {idleTimeout: 9s}",
		formatLayer("template", "{name: B, value: template}, {name: C, value: template}")+", expose: {idleTimeout: 6s, tls: None}",
		formatLayer("workspace", "{name: C, value: workspace}"))
	pod := testutil.Must(w.BuildPod(resources.PodInput{}))
	agent := getContainer(t, pod, v1alpha1.ContainerName)
	if actual := getVariable(agent, "A") + " " + getVariable(agent, "B") + " " + getVariable(agent, "C"); actual != "chart template workspace" {
		t.Errorf("A, B and C come from: %s", actual)
	}
	for _, merged := range []map[string]string{pod.Labels, pod.Spec.NodeSelector} {
		if merged["chart"]+merged["template"]+merged["workspace"]+merged["last"] != "aaaworkspace" {
			t.Errorf("merged map = %v, expected the keys of all three layers", merged)
		}
	}
	expectArgs(t, agent, "--heartbeat=2s")
	if w.Spec.Expose != nil {
		t.Error("the template exposed a workspace that omits expose")
	}
}

func TestModelIsInheritedWholeOrNotAtAll(t *testing.T) {
	if model := resolveWithTemplate(t, "", templateModel, `model: {name: own, baseURL: "https://own.test"}`).Spec.Model; model.APIKeySecretRef != nil {
		t.Errorf("the workspace's own URL received the key %v", model.APIKeySecretRef)
	}
	if model := resolveWithTemplate(t, templateModel, "model: {}", "").Spec.Model; model != nil {
		t.Errorf("model = %v, expected the template to decline the chart's", model)
	}
}

func TestGitIsInheritedByURL(t *testing.T) {
	const prefixes = `, allowedURLPrefixes: ["https://git.test/team/"]`
	for git, expected := range map[string]string{
		``:                                     `url: "https://git.test/main", ref: develop, secretRef: {name: shared}, allowPush: true` + prefixes,
		`ref: v1`:                              `url: "https://git.test/main", ref: v1, secretRef: {name: shared}, allowPush: true` + prefixes,
		`secretRef: {name: own}`:               `url: "https://git.test/main", ref: develop, secretRef: {name: own}`,
		`url: "https://git.test/team/shop"`:    `url: "https://git.test/team/shop", secretRef: {name: shared}, allowPush: true` + prefixes,
		`url: "https://git.test/team/../shop"`: `url: "https://git.test/team/../shop"`,
		`url: "https://other.test/team/shop"`:  `url: "https://other.test/team/shop"`,
		`url: "https://git.test/team/shop", pushBranches: [qwen/fix]`: `url: "https://git.test/team/shop", secretRef: {name: shared}, pushBranches: [qwen/fix]` + prefixes,
	} {
		w := resolveWithTemplate(t, "", templateGit, "git: {"+git+"}")
		if expected := parseWorkspace(t, "git: {"+expected+"}").Spec.Git; !reflect.DeepEqual(w.Spec.Git, expected) {
			t.Errorf("git {%s} resolves to\n%s\nexpected\n%s", git, formatYAML(w.Spec.Git), formatYAML(expected))
		}
		if expected := w.Spec.Git.SecretRef == nil; w.IsGitCredentialWithheld() != expected {
			t.Errorf("git {%s}: IsGitCredentialWithheld is not %t", git, expected)
		}
	}
}

func TestPrefixesAlsoLimitSubmodules(t *testing.T) {
	pod := testutil.Must(resolveWithTemplate(t, "", templateGit, "").BuildPod(resources.PodInput{}))
	expectArgs(t, getContainer(t, pod, resources.CloneContainer), "--allowed-url-prefix=https://git.test/team/")
	expectArgs(t, getContainer(t, pod, resources.CredentialProxyContainer), "--git-allowed-url-prefix=https://git.test/team/")
}

func TestValidateInheritance(t *testing.T) {
	const proxy = `network: {proxy: {url: "http://own.test"}}`
	for _, test := range []struct{ template, spec, expectedError string }{
		{templateModel, proxy, "the template's model key"},
		{templateGit, proxy, "the template's git credential"},
		{"", "git: {secretRef: {name: own}}", "need git.url"},
		{templateModel + ", " + proxy, proxy, ""},
		{templateModel, "network: {proxy: {}}", ""},
		{templateModel + ", " + templateGit, proxy + ", model: {}, git: {secretRef: {name: own}}", ""},
	} {
		err := resolveWithTemplate(t, "", test.template, test.spec).ValidateInheritance()
		if (err == nil) != (test.expectedError == "") || err != nil && !strings.Contains(err.Error(), test.expectedError) {
			t.Errorf("template {%s}, workspace {%s}: error = %v, expected %q", test.template, test.spec, err, test.expectedError)
		}
	}
}
