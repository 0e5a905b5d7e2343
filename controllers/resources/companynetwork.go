package resources

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"qwenworkspace.dev/qwen-workspaces/api/v1alpha1"
)

const (
	caSourceVolume = "qwend-ca"
	caSourceDir    = "/var/run/qwen/ca"
	caSourceFile   = "ca.crt"
	// caBundleDir is where qwend writes the image's authorities together with those of caSourceDir.
	caBundleDir  = "/var/run/qwen/ca-bundle"
	caBundlePath = caBundleDir + "/ca-certificates.crt"
)

// defaultNoProxy keeps requests to the credential proxy and to Services off the HTTP proxy.
var defaultNoProxy = []string{"localhost", "127.0.0.1", "::1", ".svc", ".cluster.local"}

// caBundleVariables name the bundle for OpenSSL and Go, git, curl, Python's requests and pip, and Cargo.
var caBundleVariables = []string{"SSL_CERT_FILE", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "CARGO_HTTP_CAINFO"}

// GetCABundle returns the name and key of the ConfigMap with additional
// certificate authorities, and whether the workspace has one.
func (w *Workspace) GetCABundle() (name, key string, ok bool) {
	ref := w.Spec.Network.CABundleRef
	if ref == nil {
		return "", "", false
	}
	return ref.Name, cmp.Or(ref.Key, v1alpha1.DefaultCABundleKey), true
}

// applyNetworkSettings configures each container of spec that opens connections
// for network.proxy and network.caBundleRef.
func applyNetworkSettings(w *Workspace, spec *corev1.PodSpec) {
	name, key, hasBundle := w.GetCABundle()
	if hasBundle {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: caSourceVolume, VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{
				LocalObjectReference: corev1.LocalObjectReference{Name: name},
				Items:                []corev1.KeyToPath{{Key: key, Path: caSourceFile}},
			},
		}})
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for index := range containers {
			container := &containers[index]
			if container.Name == InstallContainer {
				continue
			}
			env := buildProxyEnv(w.Spec.Network.Proxy)
			if hasBundle {
				spec.Volumes = append(spec.Volumes, mountCABundle(container))
				env = appendVariables(env, caBundlePath, caBundleVariables...)
				env = appendVariables(env, caSourceDir+"/"+caSourceFile, "NODE_EXTRA_CA_CERTS")
			}
			container.Env = overrideEnv(env, container.Env) // agent.env takes precedence.
		}
	}
}

// buildProxyEnv returns nil if proxy is nil. It sets both letter cases, since programs differ in which they read.
func buildProxyEnv(proxy *v1alpha1.HTTPProxy) []corev1.EnvVar {
	if proxy == nil {
		return nil
	}
	env := appendVariables(nil, proxy.URL, "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy")
	env = appendVariables(env, strings.Join(slices.Concat(defaultNoProxy, proxy.NoProxy), ","), "NO_PROXY", "no_proxy")
	// Without NODE_USE_ENV_PROXY, fetch ignores the other variables, and so do most MCP servers. With it,
	// Node.js 22 prints a warning at each start. The narrower --disable-warning in NODE_OPTIONS would
	// replace the image's options, and keep a Node.js older than 20.11 from starting.
	return appendVariables(env, "1", "NODE_USE_ENV_PROXY", "NODE_NO_WARNINGS")
}

// mountCABundle makes the qwend of container write the merged bundle, and returns the volume for it. Each
// container has its own: their images differ, and the agent must not change what the credential proxy trusts.
func mountCABundle(container *corev1.Container) corev1.Volume {
	volume := buildEmptyDirVolume(getCABundleVolumeName(container.Name))
	container.VolumeMounts = append(container.VolumeMounts,
		corev1.VolumeMount{Name: caSourceVolume, MountPath: caSourceDir, ReadOnly: true},
		corev1.VolumeMount{Name: volume.Name, MountPath: caBundleDir})
	// Insert at the front, because the arguments may end with the agent's command.
	container.Args = slices.Insert(container.Args, 0, "--ca-bundle="+caSourceDir+"/"+caSourceFile, "--ca-bundle-output="+caBundlePath)
	return volume
}

func getCABundleVolumeName(containerName string) string { return caSourceVolume + "-" + containerName }
