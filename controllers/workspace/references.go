package workspace

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
	"qwenworkspace.dev/qwen-workspaces/controllers/condition"
	"qwenworkspace.dev/qwen-workspaces/controllers/grant"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
)

// referenceResolver generates the workspace's token and checks the Secrets and the ConfigMap that its spec references.
type referenceResolver struct{ secrets, configMaps *digestCache }

// tokenState is the workspace's token as the Service and the pod are to carry it.
type tokenState struct {
	// hash is empty if there is no valid token. The daemon then rejects every
	// request, so deleting the Secret revokes the token.
	hash string
	// known is false if the API server did not respond, which must not revoke the token.
	known bool
	// grants is the content of the daemon's grants file, which only the pod carries.
	grants string
}

func (r *referenceResolver) ensureToken(ctx context.Context, s *scope) (tokenState, *condition.Cause, error) {
	grants, err := grant.EncodeActive(ctx, s.children.Cluster, s.workspace)
	if err != nil {
		return tokenState{}, nil, err
	}
	hash, cause, err := r.resolveTokenHash(ctx, s)
	return tokenState{hash: hash, grants: grants, known: err == nil || condition.FromError(err) != nil}, cause, err
}

func (r *referenceResolver) resolveTokenHash(ctx context.Context, s *scope) (string, *condition.Cause, error) {
	reference := s.desired.GetTokenSecret()
	s.workspace.Status.TokenSecretName, s.workspace.Status.TokenSecretKey = reference.Name, reference.Key
	if hash, err := r.ensureGeneratedSecret(ctx, s); hash != "" || err != nil {
		return hash, nil, err
	}
	digest, cause, err := readReference(ctx, s, r.secrets, reference)
	if digest.tokenError != "" && cause == nil {
		cause = condition.NewStalled(v1alpha1.ReasonTokenInvalid, "Key %q of Secret %q is not a valid token: %s.", reference.Key, reference.Name, digest.tokenError)
	}
	return digest.tokenHash, cause, err
}

// ensureGeneratedSecret creates or deletes the generated token Secret. It returns the token's hash if it created the Secret.
func (r *referenceResolver) ensureGeneratedSecret(ctx context.Context, s *scope) (string, error) {
	name := s.desired.GeneratedSecretName()
	existing, err := getCachedMetadata(ctx, r.secrets.cache, "Secret", s.buildKey(name))
	switch {
	case err != nil:
		return "", err
	case s.desired.Spec.Auth.TokenSecretRef != nil:
		if existing != nil && s.desired.GetTokenSecret().Name != name && metav1.IsControlledBy(existing, s.workspace) {
			return "", s.children.Delete(ctx, existing) // Otherwise removing tokenSecretRef would restore an old token.
		}
		return "", nil
	case existing != nil:
		return "", s.children.CheckOwner(existing)
	}
	var random [32]byte
	rand.Read(random[:])
	secret := s.desired.BuildTokenSecret(hex.EncodeToString(random[:]))
	if err := s.children.Create(ctx, secret); err != nil {
		return "", err
	}
	return r.secrets.storeDigests(secret, secret.Data)[v1alpha1.DefaultTokenKey].tokenHash, nil
}

// podChecksums identify the contents of the Secrets and the ConfigMap that the pod reads at start.
type podChecksums struct {
	secrets  []string
	caBundle string
}

func (r *referenceResolver) readPodChecksums(ctx context.Context, s *scope) (checksums podChecksums, _ *condition.Cause, _ error) {
	for _, reference := range s.desired.ListPodSecrets() {
		digest, cause, err := readReference(ctx, s, r.secrets, reference)
		if cause != nil || err != nil {
			return checksums, cause, err
		}
		checksums.secrets = append(checksums.secrets, digest.checksum)
	}
	name, key, ok := s.desired.GetCABundle()
	if !ok {
		return checksums, nil, nil
	}
	digest, cause, err := readReference(ctx, s, r.configMaps, resources.SecretReference{Name: name, Key: key, RejectBlank: true, Field: "network.caBundleRef"})
	checksums.caBundle = digest.checksum
	return checksums, cause, err
}

// readReference returns the digest of the referenced key, or of the whole object if reference has no key.
func readReference(ctx context.Context, s *scope, objects *digestCache, reference resources.SecretReference) (valueDigest, *condition.Cause, error) {
	digests, err := objects.getDigests(ctx, s.buildKey(reference.Name))
	if err != nil {
		return valueDigest{}, nil, err
	}
	objectMissing, keyMissing := v1alpha1.ReasonSecretMissing, v1alpha1.ReasonSecretKeyMissing
	if objects.kind == "ConfigMap" {
		objectMissing, keyMissing = v1alpha1.ReasonConfigMapMissing, v1alpha1.ReasonConfigMapKeyMissing
	}
	digest, found := digests[reference.Key]
	switch {
	case digest.blank && reference.RejectBlank:
		return digest, condition.NewStalled(keyMissing,
			"Key %q of %s %q is empty. Set a value, or remove %s.", reference.Key, objects.kind, reference.Name, reference.Field), nil
	case found || reference.Optional:
		return digest, nil, nil
	case digests == nil:
		return digest, condition.NewStalled(objectMissing,
			"%s %q, named by %s, does not exist in namespace %q.", objects.kind, reference.Name, reference.Field, s.key.Namespace), nil
	}
	keys := slices.Sorted(maps.Keys(digests))[1:] // Skips the empty key, which stands for the whole object.
	return digest, condition.NewStalled(keyMissing,
		"%s %q, named by %s, has no key %q. Its keys are %q.", objects.kind, reference.Name, reference.Field, reference.Key, keys), nil
}
