package activity

import (
	"bytes"
	"context"
	"net/http"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// SendRetainedCredentials posts retained to target in the background. It reports no failure, so the caller must repeat it.
func (p *Poller) SendRetainedCredentials(ctx context.Context, target Target, retained wire.RetainedCredentials) {
	request, err := http.NewRequestWithContext(context.WithoutCancel(ctx), http.MethodPost,
		"http://"+target.Address+wire.PathRetainedCredentials, bytes.NewReader(wire.MustMarshal(retained)))
	if err != nil {
		return
	}
	go func() {
		p.semaphore <- struct{}{}
		defer func() { <-p.semaphore }()
		if response, err := p.client.Do(request); err == nil {
			response.Body.Close()
		}
	}()
}
