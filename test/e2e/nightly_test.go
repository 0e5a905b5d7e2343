//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

var _ = Describe("The sample CronJob", func() {
	It("runs a task with the image's plugin and its ServiceAccount", func() {
		namespace := createNamespace()
		company.createSecrets(namespace)
		template := &v1alpha1.QwenWorkspaceTemplate{Name: "shop", Namespace: namespace}
		withRepository(v1alpha1.Git{URL: httpsBaseURL + "/shop.git"}, "https")(&template.Spec)
		template.Spec.Agent = v1alpha1.Agent{Image: toolsImage, Command: []string{"fake-agent", "--state-dir", "/home/agent"}}
		Expect(kube.Create(ctx, template)).To(Succeed())

		runKubectl("-n", namespace, "apply", "-f", repositoryRoot+"/config/samples/tasks/nightly.yaml")
		var cronJob batchv1.CronJob
		Expect(kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "nightly-update"}, &cronJob)).To(Succeed())
		job := &batchv1.Job{Name: "nightly", Namespace: namespace, Spec: cronJob.Spec.JobTemplate.Spec}
		container := &job.Spec.Template.Spec.Containers[0]
		container.Image = runKubectl("-n", operatorNamespace, "get", "deployment", releaseName, "-o", "jsonpath={.spec.template.spec.containers[0].image}")
		container.ImagePullPolicy, container.Args = "IfNotPresent", append(container.Args, "--check=test -f README.md")
		Expect(kube.Create(ctx, job)).To(Succeed())

		Eventually(func() (int32, error) {
			err := kube.Get(ctx, client.ObjectKeyFromObject(job), job)
			return job.Status.Succeeded + job.Status.Failed, err
		}).Should(BeEquivalentTo(1))
		log := runKubectl("-n", namespace, "logs", "job/nightly")
		Expect(job.Status.Succeeded).To(BeEquivalentTo(1), log)
		Expect(log).To(And(ContainSubstring(" succeeded: "), Not(ContainSubstring("warning"))))
		Expect(runKubectl("qwen", "tasks", "-n", namespace, "-l", "job=nightly-update")).To(ContainSubstring("Succeeded:NoChanges"))
	})
})
