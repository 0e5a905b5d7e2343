package activator

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

// streamDrainTimeout is the time that open responses get at shutdown. Their clients then resume on another replica.
const streamDrainTimeout = 2 * time.Second

var (
	requestCounter = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "qwen_activator_requests_total",
		Help: "Requests by outcome: proxied, or the error code.",
	}, []string{"outcome"})
	heldRequestGauge = promauto.With(metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "qwen_activator_held_requests",
		Help: "Requests whose response has not begun.",
	})
	holdDuration = promauto.With(metrics.Registry).NewHistogram(prometheus.HistogramOpts{
		Name:    "qwen_activator_hold_duration_seconds",
		Help:    "Time from a request's arrival until a daemon accepted it.",
		Buckets: prometheus.ExponentialBuckets(0.125, 2, 11),
	})
)

// Setup makes the manager m serve the activator on listener, on every replica. m must have the indexes of grant.Setup.
func Setup(ctx context.Context, m manager.Manager, listener net.Listener, limits Limits) error {
	a := newActivator(m.GetClient(), limits)
	err := errors.Join(
		m.GetFieldIndexer().IndexField(ctx, &corev1.Service{}, indexTokenHash, extractTokenHash),
		m.GetFieldIndexer().IndexField(ctx, &corev1.Service{}, indexHost, extractHosts),
		a.watchKind(ctx, m, &v1alpha1.QwenWorkspace{}),
		a.watchKind(ctx, m, &corev1.Pod{}),
	)
	if err != nil {
		return err
	}
	return m.Add(server{a, listener})
}

// watchKind notifies held requests when the object of this kind with their workspace's name changes.
func (a *Activator) watchKind(ctx context.Context, m manager.Manager, kind client.Object) error {
	informer, err := m.GetCache().GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	onChange := func(object any) {
		if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
			a.registry.notifyChange(name.AsNamespacedName())
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: onChange, DeleteFunc: onChange, UpdateFunc: func(_, object any) { onChange(object) },
	})
	return err
}

type server struct {
	activator *Activator
	listener  net.Listener
}

func (server) NeedLeaderElection() bool { return false }

// Start serves until ctx ends and the held requests are delivered. The manager
// keeps the cache and the reconciler running until Start returns.
func (s server) Start(ctx context.Context) error {
	httpServer := &http.Server{
		Handler:           s.activator,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       10 * time.Second, // For an HTTP/2 connection that never opens a stream.
		MaxHeaderBytes:    64 << 10,
		Protocols:         new(http.Protocols),
	}
	httpServer.Protocols.SetHTTP1(true)
	httpServer.Protocols.SetUnencryptedHTTP2(true)
	// A client that kept its connection would keep using the activator after the pod is ready.
	httpServer.SetKeepAlivesEnabled(false)

	serveErr := make(chan error, 1)
	go func() { serveErr <- httpServer.Serve(s.listener) }()
	select {
	case err := <-serveErr:
		return err
	case <-ctx.Done():
	}
	ctx = context.WithoutCancel(ctx)
	// If either wait times out, Close ends the remaining connections.
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, s.activator.holdTimeout, true, func(context.Context) (bool, error) { return s.activator.registry.getTotalUsage().requests == 0, nil })
	ctx, cancel := context.WithTimeout(ctx, streamDrainTimeout)
	defer cancel()
	_ = httpServer.Shutdown(ctx)
	return httpServer.Close()
}
