package resources_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestSpecValuesAreNotExpandedByTheKubelet(t *testing.T) {
	pod := buildPod(t, "", `model: {name: "$(HOME)", baseURL: "https://m.test"}, agent: {command: [sh, "$(HOME)/agent"]}`)
	expectArgs(t, pod.Spec.Containers[0], "--model=$$(HOME)", "$$(HOME)/agent")
}

func TestSetupCommandsAreInheritedFieldByFieldAndPassedLiterally(t *testing.T) {
	pod := buildPod(t, "workspaceDefaults: {setup: {onCreate: make, onStart: serve, timeout: 1h}}", `setup: {onCreate: "make -j$(nproc)\necho $$"}`)
	expectArgs(t, pod.Spec.Containers[0], "--setup-on-create=make -j$$(nproc)\necho $$$$", "--setup-on-start=serve", "--setup-timeout=1h0m0s")
}

func TestContextWindowReachesInstallAndServe(t *testing.T) {
	pod := buildPod(t, "", `model: {name: coder, baseURL: "https://m.test", contextWindow: 131072}`)
	for _, name := range []string{"install", "workspace"} {
		expectArgs(t, getContainer(t, pod, name), "--model-context-window=131072")
	}
}

func TestSessionSettingsReachTheDaemon(t *testing.T) {
	container := buildPod(t, "workspaceDefaults: {sessions: {turnIdleTimeout: 0}}", "sessions: {permissionPolicy: local-only}").Spec.Containers[0]
	expectArgs(t, container, "--turn-idle-timeout=0s", "--permission-policy=local-only", "--no-local-clients")
}

func TestOperatorAnnotationsReachTheDaemonAsFiles(t *testing.T) {
	pod := buildPod(t, "", "")
	control := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.DownwardAPI != nil })]
	paths := map[string]string{}
	for _, item := range control.DownwardAPI.Items {
		paths[item.FieldRef.FieldPath] = "/var/run/qwen/control/" + item.Path
	}
	for flag, annotation := range map[string]string{
		"--token-hash-file=": v1alpha1.AnnotationTokenHash, "--stop-request-file=": v1alpha1.AnnotationStopRequest, "--oom-kill-file=": v1alpha1.AnnotationOOMKilledAt,
	} {
		expectArgs(t, pod.Spec.Containers[0], flag+paths["metadata.annotations['"+annotation+"']"])
	}
}

func TestTimersAreDerivedFromTheIdleTimeout(t *testing.T) {
	for spec, expected := range map[string][]string{
		"": {"--heartbeat=10s", "--keep-alive=1h5m0s", "--session-grace=30m0s", "--drain-timeout=9m50s", "--initialize-timeout-ms=120000"},
		"expose: {idleTimeout: 15s}, sessions: {grace: 5s}": {"--heartbeat=5s", "--session-grace=30s"},
		"expose: {idleTimeout: 2h}":                         {"--heartbeat=10s", "--keep-alive=2h5m0s", "--session-grace=4h0m0s"},
		"sessions: {grace: 0}":                              {"--session-grace=0s"},
	} {
		expectArgs(t, buildPod(t, "", spec).Spec.Containers[0], expected...)
	}
}

func TestTemplatesExtendThePodButCannotOverrideItsLabels(t *testing.T) {
	pod := buildPod(t, "workspaceDefaults: {podTemplate: {spec: {runtimeClassName: gvisor, nodeSelector: {a: b}}}}", `podTemplate: {
		metadata: {labels: {team: x, qwenworkspace.dev/workspace: other}},
		spec: {nodeSelector: {c: d}, terminationGracePeriodSeconds: 70, containers: [{name: db, image: postgres}]}}`)
	if spec := pod.Spec; *spec.RuntimeClassName != "gvisor" || len(spec.NodeSelector) != 2 || spec.Containers[1].Name != "db" {
		t.Errorf("spec:\n%s", formatYAML(spec))
	}
	if pod.Labels["team"] != "x" || pod.Labels[v1alpha1.LabelWorkspace] != "shop" {
		t.Errorf("labels = %v", pod.Labels)
	}
	expectArgs(t, pod.Spec.Containers[0], "--drain-timeout=1m0s")
}

func TestTemplatePatchOfAnAbsentContainerIsIgnored(t *testing.T) {
	pod := buildPod(t, `workspaceDefaults: {podTemplate: {spec: {
		initContainers: [{name: clone, resources: {limits: {cpu: 1}}}],
		containers: [{name: credential-proxy, resources: {limits: {cpu: 1}}}]}}}`, "")
	testutil.ExpectEqual(t, "containers", strings.Join(listContainerNames(pod), " "), "install workspace")
}

func TestFSGroupFollowsTheUserID(t *testing.T) {
	for patch, expected := range map[string]int64{
		"":                                   1000,
		"securityContext: {runAsUser: 4321}": 4321,
		"securityContext: {runAsUser: 4321, fsGroup: 1000}":                   1000,
		"containers: [{name: workspace, securityContext: {runAsUser: 4321}}]": 4321,
	} {
		pod := buildPod(t, "", "podTemplate: {spec: {"+patch+"}}")
		testutil.ExpectEqual(t, "fsGroup with "+patch, *pod.Spec.SecurityContext.FSGroup, expected)
		testutil.ExpectEqual(t, "the pod's user ID differs from 1000 with "+patch, *pod.Spec.SecurityContext.RunAsUser != 1000, patch != "")
	}
}

func TestOpenShiftPodSetsNoUserOrGroupID(t *testing.T) {
	config := parseConfig(t, "")
	config.OpenShift = true
	pod := formatYAML(testutil.Must(config.Resolve(parseWorkspace(t, `git: {url: "https://git.test/r"}`)).BuildPod(resources.PodInput{})))
	for field, expected := range map[string]bool{"runAsUser:": false, "runAsGroup:": false, "fsGroup:": false, "runAsNonRoot: true": true} {
		testutil.ExpectEqual(t, "the pod sets "+field, strings.Contains(pod, field), expected)
	}
}

func TestWorkspaceContainerCanUseAReadOnlyRootFilesystem(t *testing.T) {
	pod := buildPod(t, "", "podTemplate: {spec: {containers: [{name: workspace, securityContext: {readOnlyRootFilesystem: true}}]}}")
	container := getContainer(t, pod, "workspace")
	var writable []string
	for _, mount := range container.VolumeMounts {
		if !mount.ReadOnly {
			writable = append(writable, mount.MountPath)
		}
	}
	slices.Sort(writable)
	testutil.ExpectEqual(t, "writable mounts", strings.Join(writable, " "), "/home/agent /tmp /var/lib/qwend /workspace")
	testutil.ExpectEqual(t, "allowPrivilegeEscalation", *container.SecurityContext.AllowPrivilegeEscalation, false)
}

func TestClonedWorkspaceOmitsTheCloneAndKeepsItsRevision(t *testing.T) {
	workspace := resolveWorkspace(t, "", `git: {url: "https://git.test/r"}`)
	first, later := testutil.Must(workspace.BuildPod(resources.PodInput{})), testutil.Must(workspace.BuildPod(resources.PodInput{Cloned: true}))
	testutil.ExpectEqual(t, "containers of the first pod", strings.Join(listContainerNames(first), " "), "install clone workspace")
	testutil.ExpectEqual(t, "containers of a later pod", strings.Join(listContainerNames(later), " "), "install workspace")
	testutil.ExpectEqual(t, "revision", later.Annotations[v1alpha1.AnnotationRevision], first.Annotations[v1alpha1.AnnotationRevision])
	if hasMount(getContainer(t, first, "clone"), "/home/agent") {
		t.Error("the clone mounts the agent's home directory")
	}
}

func TestReusedVolumeIsPassedToInstallAndKeepsTheRevision(t *testing.T) {
	pod := testutil.Must(resolveWorkspace(t, "", "").BuildPod(resources.PodInput{VolumeReused: true}))
	expectArgs(t, getContainer(t, pod, "install"), "--volume-reused")
	testutil.ExpectEqual(t, "annotations", formatYAML(pod.Annotations), formatYAML(buildPod(t, "", "").Annotations))
}
