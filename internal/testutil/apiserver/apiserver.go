// Package apiserver configures the bare Kubernetes API server that the
// operator's tests and benchmark run against.
package apiserver

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// NewEnvironment returns an environment with the QwenWorkspace CRD. root is the repository's root directory.
func NewEnvironment(root string) *envtest.Environment {
	environment := &envtest.Environment{
		BinaryAssetsDirectory:    cmp.Or(os.Getenv("KUBEBUILDER_ASSETS"), filepath.Join(root, "bin", "envtest")),
		CRDDirectoryPaths:        []string{filepath.Join(root, "config", "crd", "bases")},
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: time.Minute},
		ErrorIfCRDPathMissing:    true,
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	environment.ControlPlane.GetAPIServer().Configure().
		// Without this flag, the API server needs a default route.
		Set("advertise-address", "127.0.0.1").
		Set("service-cluster-ip-range", "10.96.0.0/16").
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	return environment
}
