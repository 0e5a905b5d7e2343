package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

// GetToken reads the token of ws from its Secret.
func (c *Client) GetToken(ctx context.Context, ws *v1alpha1.QwenWorkspace) (string, error) {
	name, key := ws.Status.TokenSecretName, ws.Status.TokenSecretKey
	if name == "" {
		return "", newNoTokenError(ws)
	}
	secret, err := c.core.Secrets(c.namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) {
		return "", newPermanentError(err, "you may not read the token of workspace %q: `kubectl qwen login %[1]s -n %s --print` prints a token in your own name",
			ws.Name, ws.Namespace)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return "", c.explainError(err, "get", "the Secret "+name, name)
	}
	if err == nil {
		if token := bearer.ParseToken(string(secret.Data[key])); token != "" {
			return token, nil
		}
	}
	return "", newNotReadyError(ws, "without a token in key "+key+" of Secret "+name)
}

// RotateToken writes a new token to the Secret of ws, and returns it.
func (c *Client) RotateToken(ctx context.Context, ws *v1alpha1.QwenWorkspace) (string, error) {
	name := ws.Status.TokenSecretName
	if userSecret := ws.Spec.Auth.TokenSecretRef; userSecret != nil {
		// Other workspaces may share this Secret, and the tool that manages it may revert the change.
		return "", newPermanentError(nil, "workspace %q reads its token from the user-managed Secret %q: change the token there", ws.Name, userSecret.Name)
	}
	if name == "" {
		return "", newNoTokenError(ws)
	}
	token := rand.Text() + rand.Text()
	patch, err := json.Marshal(object{"data": object{ws.Status.TokenSecretKey: []byte(token)}})
	if err != nil {
		return "", err
	}
	_, err = c.core.Secrets(c.namespace).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	if apierrors.IsForbidden(err) {
		return "", newPermanentError(err, "%v: ask an administrator to rotate the token", err)
	}
	return token, c.explainError(err, "patch", "the Secret "+name, name)
}

func newNoTokenError(ws *v1alpha1.QwenWorkspace) error {
	return newNotReadyError(ws, "without a token yet, "+describeState(ws))
}
