//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// bareAgentScript runs Qwen Code at its fastest: one process, a compile cache, and no model call but the prompt's own.
const bareAgentScript = `
export HOME=/tmp NODE_COMPILE_CACHE=/tmp/cache QWEN_CODE_NO_RELAUNCH=true QWEN_CODE_SYSTEM_SETTINGS_PATH=/tmp/settings.json
export OPENAI_API_KEY=none OPENAI_MODEL=demo OPENAI_BASE_URL=` + modelURL + `
echo '{"$version": 4, "general": {"enableAutoUpdate": false, "preventSystemSleep": false}, "ui": {"enableFollowupSuggestions": false},
	"privacy": {"usageStatisticsEnabled": false}, "tools": {"approvalMode": "default"}, "agents": {"crossSessionMessaging": false},
	"memory": {"enableManagedAutoMemory": false, "enableManagedAutoDream": false, "enableAutoSkill": false}}' >/tmp/settings.json
entry=$(dirname "$(realpath "$(command -v qwen)")")/cli.js
mkdir -p /tmp/work && cd /tmp/work && echo started && exec node "$entry" --acp`

// buildBarePod returns a pod with the agent image of template, and no volume, init container or probe.
func buildBarePod(template *corev1.Pod, name string) *corev1.Pod {
	container := template.Spec.Containers[0]
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: template.Namespace, Name: name},
		Spec: corev1.PodSpec{
			AutomountServiceAccountToken: new(false),
			SecurityContext:              template.Spec.SecurityContext,
			Containers: []corev1.Container{{
				Name: "idle", Image: container.Image, Command: []string{"sleep", "600"}, SecurityContext: container.SecurityContext,
			}},
		},
	}
}

// addBareClone makes pod clone url with the git image of template, and returns the claim that it clones to.
func addBareClone(pod, template *corev1.Pod, url string) *corev1.PersistentVolumeClaim {
	mounts := []corev1.VolumeMount{{Name: "data", MountPath: "/tmp/work"}}
	url = strings.Replace(url, "://", "://"+gitUser+":"+company.Password+"@", 1)
	pod.Spec.Containers[0].VolumeMounts = mounts
	pod.Spec.InitContainers = []corev1.Container{{
		Name: "clone", Image: template.Spec.InitContainers[1].Image, VolumeMounts: mounts, SecurityContext: pod.Spec.Containers[0].SecurityContext,
		Command: []string{"git", "-c", "http.sslVerify=false", "clone", url, "/tmp/work"},
	}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name},
	}}}
	return &corev1.PersistentVolumeClaim{ObjectMeta: pod.ObjectMeta, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

// timeBareAgent starts the agent in pod, and returns the time from the start of its process to its first chunk.
func timeBareAgent(pod *corev1.Pod) time.Duration {
	GinkgoHelper()
	cmd := exec.Command("kubectl", "-n", pod.Namespace, "exec", "-i", pod.Name, "-c", "idle", "--", "sh", "-ec", bareAgentScript)
	cmd.Stderr = GinkgoWriter
	input, output := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	readUntil := func(expected string) string {
		for {
			if line := must(output.ReadString('\n')); strings.Contains(line, expected) {
				return line
			}
		}
	}
	sendRequest := func(method, params string) {
		must(fmt.Fprintf(input, `{"jsonrpc":"2.0","id":%q,"method":%[1]q,"params":%s}`+"\n", method, params))
	}

	Expect(cmd.Start()).To(Succeed())
	readUntil("started")
	startTime := time.Now()
	sendRequest("initialize", `{"protocolVersion":1,"clientCapabilities":{}}`)
	readUntil(`"id":"initialize"`)
	sendRequest("session/new", `{"cwd":"/tmp/work","mcpServers":[]}`)
	session := regexp.MustCompile(`"sessionId":"[^"]+"`).FindString(readUntil(`"id":"session/new"`))
	sendRequest("session/prompt", `{`+session+`,"prompt":[{"type":"text","text":"@pong"}]}`)
	readUntil(`"text":"pong"`)
	elapsed := time.Since(startTime)
	Expect(input.Close()).To(Succeed())
	Expect(cmd.Wait()).To(Succeed())
	return elapsed
}
