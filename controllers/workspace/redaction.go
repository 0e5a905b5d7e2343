package workspace

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"qwenworkspace.dev/qwen-workspaces/controllers/reference"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

// messageRedactor caches its last result, so that a persistent failure causes no further reads of Secrets.
type messageRedactor struct{ inputChecksum, output string }

// redactMessage masks the values of the workspace's Secrets in a message that
// quotes the pod's output. A failing program may print them, and more users may
// read a status, an Event or the operator's log than a Secret.
func (r *messageRedactor) redactMessage(ctx context.Context, apiReader client.Reader, s *scope, message string) string {
	checksum := bearer.HashToken(message)
	if r.inputChecksum == checksum {
		return r.output
	}
	values, err := reference.ReadSecretValues(ctx, apiReader, s.key.Namespace, s.desired.ListSecrets()...)
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot read the Secrets to redact in the pod's output")
		s.requeueAfter(shortRecheckInterval)
		return "See the pod's status and log for the cause."
	}
	r.inputChecksum, r.output = checksum, redact.Text(message, values...)
	return r.output
}
