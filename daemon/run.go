package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"
)

const (
	// agentStopTimeout is how long the agent may take to exit before it is killed.
	agentStopTimeout = 8 * time.Second
	// finalResponseTimeout is how long responses in progress may take after the bridge has closed.
	finalResponseTimeout = time.Second
	// auditFlushTimeout is how long a blocked output may delay the exit.
	auditFlushTimeout = time.Second
)

// RunOptions holds a server's listeners and its shutdown settings.
type RunOptions struct {
	// API is from Server.Listen. Admin and TLS may be nil.
	API, Admin net.Listener
	TLS        *tls.Config
	// Stop starts a drain, and the end of Run's context aborts the drain.
	Stop <-chan struct{}
	// DrainTimeout is how long running turns may continue after Stop.
	DrainTimeout time.Duration
}

// Run serves until options.Stop is closed or ctx ends, and then closes the bridge. While it
// drains, it still accepts votes, cancels and reconnects.
func (s *Server) Run(ctx context.Context, options RunOptions) error {
	api, admin := s.newAPIServer(), s.newAdminServer()
	failed := make(chan error, 2)
	go func() {
		if api.TLSConfig = options.TLS; options.TLS != nil {
			failed <- api.ServeTLS(options.API, "", "")
		} else {
			failed <- api.Serve(options.API)
		}
	}()
	if options.Admin != nil {
		go func() { failed <- admin.Serve(options.Admin) }()
	}

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	case <-options.Stop:
		s.log.Info("Draining", "turns", s.bridge.GetReport().Turns, "timeout", options.DrainTimeout.String())
		runWithTimeout(ctx, options.DrainTimeout, s.bridge.Activity.Drain)
	}
	runWithTimeout(ctx, agentStopTimeout, func(ctx context.Context) { err = errors.Join(err, s.bridge.Close(ctx)) })
	s.Close()
	runWithTimeout(ctx, finalResponseTimeout, func(ctx context.Context) { _ = api.Shutdown(ctx) }) // Close ends the remaining connections.
	err = errors.Join(err, api.Close(), admin.Close())
	if s.options.Audit != nil {
		runWithTimeout(context.WithoutCancel(ctx), auditFlushTimeout, s.options.Audit.Flush)
	}
	return err
}

func runWithTimeout(ctx context.Context, timeout time.Duration, work func(context.Context)) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	work(ctx)
}
