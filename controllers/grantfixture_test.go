package controllers_test

import (
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/grant"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
)

const (
	viewerRole    = "qwenworkspace-session-viewer"
	developerRole = "qwenworkspace-developer"
)

var grantOptions = grant.Options{ReviewInterval: 500 * time.Millisecond, RejectionRetention: 8 * time.Second}

// testUser is a user as the API server authenticates it.
type testUser struct {
	client.Client
	authenticationv1.UserInfo
}

func newTestUser(config *rest.Config) *testUser {
	GinkgoHelper()
	config.QPS = -1
	review, err := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews().
		Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	Expect(err).NotTo(HaveOccurred())
	userClient, err := client.New(config, client.Options{Scheme: admin.Scheme(), Mapper: admin.RESTMapper()})
	Expect(err).NotTo(HaveOccurred())
	return &testUser{userClient, review.Status.UserInfo}
}

func newCertificateUser(name string, groups ...string) *testUser {
	GinkgoHelper()
	user, err := environment.AddUser(envtest.User{Name: name, Groups: groups}, &rest.Config{})
	Expect(err).NotTo(HaveOccurred())
	return newTestUser(user.Config())
}

func newImpersonatedUser(name string, groups ...string) *testUser {
	GinkgoHelper()
	config := rest.CopyConfig(environment.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: name, Groups: groups}
	return newTestUser(config)
}

// newTokenUser returns a service account of the current namespace.
func newTokenUser(name string) *testUser {
	GinkgoHelper()
	Expect(admin.Create(ctx, &corev1.ServiceAccount{ObjectMeta: newObjectMeta(name)})).To(Succeed())
	request, err := kubernetes.NewForConfigOrDie(environment.Config).CoreV1().ServiceAccounts(namespace).
		CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	Expect(err).NotTo(HaveOccurred())
	config := rest.AnonymousClientConfig(environment.Config)
	config.BearerToken = request.Status.Token
	return newTestUser(config)
}

// bindRole binds clusterRole to the user's first group, or else to the user's name. It returns once the binding is in effect.
func (u *testUser) bindRole(clusterRole string) *rbacv1.RoleBinding {
	GinkgoHelper()
	subject := rbacv1.Subject{Kind: rbacv1.UserKind, Name: u.Username}
	if group := u.Groups[0]; !strings.HasPrefix(group, "system:") {
		subject = rbacv1.Subject{Kind: rbacv1.GroupKind, Name: group}
	}
	binding := &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "user-"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole}, Subjects: []rbacv1.Subject{subject},
	}
	Expect(admin.Create(ctx, binding)).To(Succeed())
	role := &rbacv1.ClusterRole{}
	Expect(admin.Get(ctx, client.ObjectKey{Name: clusterRole}, role)).To(Succeed())
	rule := role.Rules[0]
	Eventually(u.isAllowed).WithArguments(rule.Verbs[len(rule.Verbs)-1], rule.Resources[0]).Should(BeTrue())
	return binding
}

func (u *testUser) isAllowed(verb, resource string) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Group: v1alpha1.GroupVersion.Group, Resource: resource},
	}}
	err := u.Create(ctx, review)
	return review.Status.Allowed, err
}

// testGrant is a grant with its secret.
type testGrant struct {
	*v1alpha1.QwenAccessGrant
	secret string
}

func (g testGrant) getToken() string { return access.FormatToken(string(g.UID), g.secret) }

// buildGrant returns an honest grant for the workspace "shop".
func (u *testUser) buildGrant(role v1alpha1.GrantRole) testGrant {
	secret, hash := access.GenerateSecret()
	return testGrant{secret: secret, QwenAccessGrant: &v1alpha1.QwenAccessGrant{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "shop-"},
		Spec: v1alpha1.QwenAccessGrantSpec{
			Workspace: "shop", WorkspaceUID: getObject[v1alpha1.QwenWorkspace]("shop").UID,
			User: u.Username, Groups: slices.Clone(u.Groups), Role: role, TokenSHA256: hash,
		},
	}}
}

// submitGrant creates g, and waits for the operator's decision.
func (u *testUser) submitGrant(g testGrant) testGrant {
	GinkgoHelper()
	Expect(u.Create(ctx, g.QwenAccessGrant)).To(Succeed())
	Eventually(func() (*metav1.Condition, error) {
		err := admin.Get(ctx, client.ObjectKeyFromObject(g), g.QwenAccessGrant)
		return g.GetAcceptedCondition(), err
	}).ShouldNot(BeNil())
	return g
}

func (u *testUser) logIn(role v1alpha1.GrantRole) testGrant {
	GinkgoHelper()
	g := u.submitGrant(u.buildGrant(role))
	Expect(g.Status).To(haveCondition("Accepted", "True", "Accepted"))
	return g
}

// listDeliveredGrants returns the grants file of the pod "shop".
func listDeliveredGrants() ([]access.Grant, error) {
	return access.ParseGrants(waitForObject[corev1.Pod]("shop").Annotations[v1alpha1.AnnotationGrants])
}

func listGrants() ([]v1alpha1.QwenAccessGrant, error) {
	var list v1alpha1.QwenAccessGrantList
	err := admin.List(ctx, &list, client.InNamespace(namespace))
	return list.Items, err
}

// createForgedGrant returns the result of a dry run that only the admission policy denies.
func createForgedGrant() error {
	return admin.Create(ctx, &v1alpha1.QwenAccessGrant{ObjectMeta: newObjectMeta("forged"), Spec: v1alpha1.QwenAccessGrantSpec{
		Workspace: "shop", WorkspaceUID: "uid", User: "victim", Role: v1alpha1.GrantRoleViewer, TokenSHA256: strings.Repeat("0", 64),
	}}, client.DryRunAll)
}

// installPolicy installs the chart's admission policy, and returns its binding once it is enforced.
func installPolicy() *unstructured.Unstructured {
	GinkgoHelper()
	objects := renderChart("qwen-operator", "--show-only=templates/crd.yaml")
	policy, binding := filterByKind("ValidatingAdmissionPolicy", objects)[0], filterByKind("ValidatingAdmissionPolicyBinding", objects)[0]
	for _, object := range []client.Object{policy, binding} {
		Expect(client.IgnoreAlreadyExists(admin.Create(ctx, object, client.FieldValidation("Strict")))).To(Succeed())
	}
	Eventually(createForgedGrant).Should(MatchError(ContainSubstring("spec.user")))
	return binding
}

func removePolicy() {
	GinkgoHelper()
	Expect(admin.Delete(ctx, installPolicy())).To(Succeed())
	Eventually(createForgedGrant).Should(Succeed())
}
