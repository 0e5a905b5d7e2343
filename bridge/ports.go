package bridge

import (
	"context"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/ports"
)

// serverStartTimeout is how long a server that setup.onStart leaves in the background may take to listen.
const serverStartTimeout = 30 * time.Second

// newLoopback returns a Loopback whose connections wait for the servers of setup.onStart, as they must after a wake.
func (b *Bridge) newLoopback() *ports.Loopback {
	var isStarting atomic.Bool
	if b.options.Setup.OnStart != "" {
		isStarting.Store(true)
		b.tasks.Go(func(ctx context.Context) {
			_, _ = b.Setup.Wait(ctx)
			time.AfterFunc(serverStartTimeout, func() { isStarting.Store(false) })
		})
	}
	loopback := ports.NewLoopback(isStarting.Load)
	loopback.ReservePort(b.options.ReservedPorts...)
	return loopback
}
