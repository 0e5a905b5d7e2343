// Package cluster is the plugin's client for the Kubernetes API. It reads and
// patches workspaces, wakes them, and opens streams to their pods.
//
// Each error is a single line for the user, with the cause and the remedy.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/gentype"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

const (
	workspaceResource = "qwenworkspaces"
	fieldManager      = "kubectl-qwen"
)

// Client accesses the workspaces of one namespace.
type Client struct {
	namespace  string
	config     *rest.Config
	core       corev1client.CoreV1Interface
	workspaces *gentype.ClientWithList[*v1alpha1.QwenWorkspace, *v1alpha1.QwenWorkspaceList]
	tasks      *gentype.ClientWithList[*v1alpha1.QwenTask, *v1alpha1.QwenTaskList]

	grants         *gentype.ClientWithList[*v1alpha1.QwenAccessGrant, *v1alpha1.QwenAccessGrantList]
	authentication authenticationv1client.AuthenticationV1Interface
	authorization  authorizationv1client.AuthorizationV1Interface
}

// NewClient returns a Client. If namespace is empty, ListWorkspaces covers all namespaces.
func NewClient(config *rest.Config, namespace string) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	core, coreErr := corev1client.NewForConfigAndClient(config, httpClient)
	authentication, authenticationErr := authenticationv1client.NewForConfigAndClient(config, httpClient)
	authorization, authorizationErr := authorizationv1client.NewForConfigAndClient(config, httpClient)
	if err := cmp.Or(coreErr, authenticationErr, authorizationErr); err != nil {
		return nil, err
	}
	groupConfig := rest.CopyConfig(config)
	groupConfig.APIPath, groupConfig.GroupVersion = "/apis", &v1alpha1.GroupVersion
	groupConfig.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	restClient, err := rest.RESTClientForConfigAndClient(groupConfig, httpClient)
	if err != nil {
		return nil, err
	}
	workspaces := gentype.NewClientWithList(workspaceResource, restClient, runtime.NewParameterCodec(scheme), namespace,
		func() *v1alpha1.QwenWorkspace { return new(v1alpha1.QwenWorkspace) },
		func() *v1alpha1.QwenWorkspaceList { return new(v1alpha1.QwenWorkspaceList) })
	grants := gentype.NewClientWithList(grantResource, restClient, runtime.NewParameterCodec(scheme), namespace,
		func() *v1alpha1.QwenAccessGrant { return new(v1alpha1.QwenAccessGrant) },
		func() *v1alpha1.QwenAccessGrantList { return new(v1alpha1.QwenAccessGrantList) })
	tasks := gentype.NewClientWithList(taskResource, restClient, runtime.NewParameterCodec(scheme), namespace,
		func() *v1alpha1.QwenTask { return new(v1alpha1.QwenTask) },
		func() *v1alpha1.QwenTaskList { return new(v1alpha1.QwenTaskList) })
	return &Client{
		namespace: namespace, config: config, core: core, workspaces: workspaces, tasks: tasks,
		grants: grants, authentication: authentication, authorization: authorization,
	}, nil
}

// Namespace returns the client's namespace.
func (c *Client) Namespace() string { return c.namespace }

// GetWorkspace reads the workspace name.
func (c *Client) GetWorkspace(ctx context.Context, name string) (*v1alpha1.QwenWorkspace, error) {
	ws, err := c.workspaces.Get(ctx, name, metav1.GetOptions{})
	return ws, c.explainError(err, "get", workspaceResource, name)
}

// ListWorkspaces reads the workspaces that match labelSelector.
func (c *Client) ListWorkspaces(ctx context.Context, labelSelector string) (*v1alpha1.QwenWorkspaceList, error) {
	list, err := c.workspaces.List(ctx, metav1.ListOptions{LabelSelector: labelSelector})
	return list, c.explainError(err, "list", workspaceResource, "")
}

// CreateWorkspace creates ws. With dryRun, the server only validates it.
func (c *Client) CreateWorkspace(ctx context.Context, ws *v1alpha1.QwenWorkspace, dryRun bool) (*v1alpha1.QwenWorkspace, error) {
	options := metav1.CreateOptions{FieldManager: fieldManager}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	created, err := c.workspaces.Create(ctx, ws, options)
	return created, c.explainError(err, "create", workspaceResource, ws.Name)
}

// SetSuspended sets spec.suspended.
func (c *Client) SetSuspended(ctx context.Context, name string, suspended bool) error {
	return c.patchWorkspace(ctx, name, object{"spec": object{"suspended": suspended}})
}

func (c *Client) requestWake(ctx context.Context, name string) error {
	now := time.Now().UTC().Format(time.RFC3339Nano)
	return c.patchWorkspace(ctx, name, object{"metadata": object{"annotations": object{v1alpha1.AnnotationWake: now}}})
}

// wakeIfAsleep requests a wake, unless the operator has yet to observe an earlier request.
func (c *Client) wakeIfAsleep(ctx context.Context, ws *v1alpha1.QwenWorkspace) error {
	lastRequest := ws.Annotations[v1alpha1.AnnotationWake]
	if ws.Status.Phase != v1alpha1.PhaseSleeping || lastRequest != "" && lastRequest != ws.Status.ObservedWake {
		return nil
	}
	return c.requestWake(ctx, ws.Name)
}

type object = map[string]any

func (c *Client) patchWorkspace(ctx context.Context, name string, mergePatch object) error {
	body, err := json.Marshal(mergePatch)
	if err != nil {
		return fmt.Errorf("encoding a patch: %w", err)
	}
	_, err = c.workspaces.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager})
	return c.explainError(err, "patch", workspaceResource, name)
}

// ListNamespaces returns the names of the cluster's namespaces.
func (c *Client) ListNamespaces(ctx context.Context) ([]string, error) {
	list, err := c.core.Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, c.explainError(err, "list", "namespaces", "")
	}
	var names []string
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names, nil
}
