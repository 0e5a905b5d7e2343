// Command qwen-operator runs the reconcilers and the activator.
// With no flags, it manages the cluster of the current kubeconfig.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"qwenworkspace.dev/qwen-workspaces/controllers"
	"qwenworkspace.dev/qwen-workspaces/controllers/activator"
	"qwenworkspace.dev/qwen-workspaces/controllers/grant"
	"qwenworkspace.dev/qwen-workspaces/controllers/resources"
	"qwenworkspace.dev/qwen-workspaces/controllers/task"
	"qwenworkspace.dev/qwen-workspaces/controllers/workspace"
	"qwenworkspace.dev/qwen-workspaces/internal/version"
)

const usage = `qwen-operator runs the QwenWorkspaces and QwenTasks of a cluster.

Examples:
  # Against the current kubeconfig, with no activator, so that no workspace sleeps
  qwen-operator --daemon-image example.com/qwen-workspaces:dev

  # For two namespaces, with defaults for their workspaces
  qwen-operator --namespaces team-a,team-b --config config.yaml

Flags:
`

type settings struct {
	workspace.Options
	limits                                         activator.Limits
	configFile, daemonImage                        string
	metricsAddress, probeAddress, activatorAddress string
	pprofAddress                                   string
	leaderElect, showVersion                       bool
	logLevel                                       slog.Level
	logFormat                                      string
}

func parseFlags() *settings {
	s := &settings{Options: workspace.Options{Resolver: net.DefaultResolver}, limits: activator.DefaultLimits}
	flag.StringVar(&s.configFile, "config", "", "YAML file with the images, the domain and the workspaces' defaults")
	flag.StringVar(&s.daemonImage, "daemon-image", "qwen-workspaces:"+version.Version, "image that holds /qwend")
	flag.Func("namespaces", "comma-separated namespaces to manage (default: all)", func(list string) error {
		s.Namespaces = strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
		return nil
	})
	flag.Func("activator-service", "NAMESPACE/NAME of the Service that selects this operator's pods; without it, no workspace sleeps", func(name string) error {
		var ok bool
		if s.ActivatorService.Namespace, s.ActivatorService.Name, ok = strings.Cut(name, "/"); !ok {
			return errors.New("expected NAMESPACE/NAME")
		}
		return nil
	})
	flag.Func("role", "ClusterRole/NAME or Role/NAME that an uninstall deletes, and with it the activator's EndpointSlices", func(role string) error {
		if s.Role.Kind, s.Role.Name, _ = strings.Cut(role, "/"); s.Role.Name == "" || s.Role.Kind != "ClusterRole" && s.Role.Kind != "Role" {
			return errors.New("expected ClusterRole/NAME or Role/NAME")
		}
		return nil
	})
	flag.StringVar(&s.activatorAddress, "activator-bind-address", ":8082", "address of the activator, with --activator-service")
	flag.DurationVar(&s.limits.HoldTimeout, "activator-hold", s.limits.HoldTimeout, "maximum time that the activator holds a request")
	flag.DurationVar(&s.RouteDelay, "route-delay", 5*time.Second, "time that proxies take to apply a change of endpoints")
	flag.DurationVar(&s.VolumeBindTimeout, "volume-patience", 30*time.Second, "time that a claim may be unbound before the status reports VolumeUnbound")
	flag.DurationVar(&s.WakeTimeout, "wake-patience", s.limits.HoldTimeout, "time that a wake may take before the workspace stops being Ready")
	flag.DurationVar(&s.MonitorInterval, "monitor-interval", 30*time.Second, "interval at which each running workspace is polled for a full volume, OOM kills and activity")
	flag.DurationVar(&s.BackgroundCommandTimeout, "background-command-timeout", time.Hour, "maximum time that an operator upgrade waits for a workspace's background commands")
	flag.IntVar(&s.Workers, "workers", 16, "number of workspaces, and of tasks, reconciled concurrently")
	flag.IntVar(&s.MaxConcurrentUpgrades, "max-concurrent-upgrades", 3, "number of pods replaced concurrently for a new operator or new defaults")
	flag.StringVar(&s.metricsAddress, "metrics-bind-address", "0", "address of /metrics; 0 disables it")
	flag.StringVar(&s.probeAddress, "health-probe-bind-address", "0", "address of /healthz and /readyz; 0 disables it")
	flag.StringVar(&s.pprofAddress, "pprof-bind-address", "0", "address of /debug/pprof; 0 disables it")
	flag.BoolVar(&s.leaderElect, "leader-elect", false, "reconcile only while holding the lease; required with several replicas")
	flag.TextVar(&s.logLevel, "log-level", slog.LevelInfo, "debug, info, warn or error")
	flag.StringVar(&s.logFormat, "log-format", "text", "text or json")
	flag.BoolVar(&s.showVersion, "version", false, "print the version and exit")
	flag.Usage = func() {
		fmt.Fprint(flag.CommandLine.Output(), usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	return s
}

func main() {
	s := parseFlags()
	if s.showVersion {
		fmt.Println(version.Version)
		return
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40) // The heap is mostly a static cache, so extra collections cost less than extra memory.
	}
	if err := runManager(ctrl.SetupSignalHandler(), s); err != nil {
		fmt.Fprintln(os.Stderr, "qwen-operator:", err)
		os.Exit(1)
	}
}

func runManager(ctx context.Context, s *settings) error {
	if err := errors.Join(s.setLogger(), s.loadConfig()); err != nil {
		return err
	}
	cluster, err := ctrl.GetConfig() // Sets no client-side rate limit: API Priority and Fairness applies.
	if err != nil {
		return err
	}
	manager, err := ctrl.NewManager(cluster, ctrl.Options{
		Scheme:                        controllers.NewScheme(),
		Cache:                         controllers.NewCacheOptions(s.Namespaces, s.ActivatorService.Namespace),
		Metrics:                       metricsserver.Options{BindAddress: s.metricsAddress},
		HealthProbeBindAddress:        s.probeAddress,
		PprofBindAddress:              s.pprofAddress,
		LeaderElection:                s.leaderElect,
		LeaderElectionID:              controllers.LeaseName,
		LeaderElectionReleaseOnCancel: true,
		GracefulShutdownTimeout:       new(s.limits.HoldTimeout + 15*time.Second),
	})
	if err != nil {
		return fmt.Errorf("starting (are the CRDs of this release installed?): %w", err)
	}
	err = errors.Join(
		grant.Setup(ctx, manager, grant.DefaultOptions),
		workspace.Setup(ctx, manager, s.Options),
		task.Setup(manager, task.Options{Config: s.Config, Workers: s.Workers, StallTimeout: task.DefaultStallTimeout, InspectInterval: s.MonitorInterval}),
		metrics.Registry.Register(task.NewPhaseCollector(manager.GetCache())),
		metrics.Registry.Register(workspace.NewPhaseCollector(manager.GetCache())),
		manager.AddHealthzCheck("ping", healthz.Ping),
		manager.AddReadyzCheck("cache", func(r *http.Request) error {
			if !manager.GetCache().WaitForCacheSync(r.Context()) {
				return errors.New("the cache has not synced")
			}
			return nil
		}),
	)
	if err != nil {
		return err
	}
	if s.ActivatorService.Name != "" {
		listener, err := net.Listen("tcp", s.activatorAddress) // Listen before the manager starts, so that a ready replica accepts connections.
		if err != nil {
			return err
		}
		if err := activator.Setup(ctx, manager, listener, s.limits); err != nil {
			return err
		}
	}
	ctrl.Log.Info("Starting", "version", version.Version, "namespaces", s.Namespaces)
	return manager.Start(ctx)
}

func (s *settings) setLogger() error {
	// Below debug, client-go would log response bodies, including Secrets.
	options := &slog.HandlerOptions{Level: max(s.logLevel, slog.LevelDebug)}
	var handler slog.Handler
	switch s.logFormat {
	case "text":
		handler = slog.NewTextHandler(os.Stderr, options)
	case "json":
		handler = slog.NewJSONHandler(os.Stderr, options)
	default:
		return fmt.Errorf("--log-format %q: expected text or json", s.logFormat)
	}
	ctrl.SetLogger(logr.FromSlogHandler(handler))
	klog.SetSlogLogger(slog.New(handler))
	return nil
}

func (s *settings) loadConfig() error {
	if s.Workers < 1 || s.MaxConcurrentUpgrades < 1 {
		return errors.New("--workers and --max-concurrent-upgrades must be at least 1")
	}
	if s.MonitorInterval <= 0 {
		return errors.New("--monitor-interval must be positive")
	}
	s.Config = &resources.Config{DaemonImage: s.daemonImage, GitImage: resources.DefaultGitImage}
	s.Config.NetworkPolicy.OperatorNamespace = s.ActivatorService.Namespace
	if s.configFile == "" {
		return nil
	}
	data, err := os.ReadFile(s.configFile)
	if err != nil {
		return err
	}
	if err := s.Config.Parse(data); err != nil {
		return fmt.Errorf("%s: %w", s.configFile, err)
	}
	return nil
}
