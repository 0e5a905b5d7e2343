# shellcheck shell=bash
# Settings that the scripts outside and inside the node's namespaces share.

NODE_DIR=$CLUSTER_DIR/node
export PATH=$CACHE/env/bin:$CACHE/bin:$CACHE/deb/usr/bin:$CACHE/deb/usr/sbin:$PATH

# These addresses exist only in the cluster's network namespace.
NODE_IP=10.200.0.1 DNS_IP=10.96.0.10

is_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }
import_image() { ctr -a "$STATE/containerd.sock" -n k8s.io images import "$1" >/dev/null; }
