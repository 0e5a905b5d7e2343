# shellcheck shell=bash
# The cluster as a real node in Linux namespaces of its own. It has no route
# out, and leaves the host's network, firewall and sysctls alone.
. "$CLUSTER_DIR/node/common.sh"
. "$NODE_DIR/install.sh"
. "$NODE_DIR/images.sh"
. "$NODE_DIR/standins.sh"

DOMAIN=e2e.test
GIT_IMAGE=localhost/git:dev
HELM_VALUES=$CLUSTER_DIR/values.yaml,$NODE_DIR/values.yaml

driver_check() {
  local dir without="without a Docker engine, the cluster needs"
  [[ $(uname) == Linux && $EUID == 0 ]] || die "$without root on Linux"
  has_program apt-get || die "$without Debian's packages"
  has_program micromamba || die "$without micromamba (https://mamba.readthedocs.io)"
  unshare --net --mount --pid --fork true || die "$without the right to create namespaces"
  for dir in "$CACHE" "$REPO"; do
    [[ ! $dir =~ ^/(run|var/lib|var/log)(/|$) ]] || die "$dir would be hidden from the node"
  done
  ((${#STATE} <= 80)) || die "$STATE is too long for a socket path: set CLUSTER_CACHE"
}

# Prints the pid of the cluster's init. The start time guards against pid reuse.
get_init_pid() {
  local pid start stat
  { read -r pid start <"$STATE/init" && read -ra stat <"/proc/$pid/stat"; } 2>/dev/null &&
    [[ ${stat[21]} == "$start" && ${stat[2]} != Z ]] && echo "$pid"
}
is_down() { ! get_init_pid; }
driver_running() { get_init_pid >/dev/null && [[ -e $STATE/ready ]]; }

# Prints, for each hierarchy, the cgroup below which the cluster gets its own.
list_cgroup_parents() {
  local ctl path
  if is_cgroup_v2; then echo /sys/fs/cgroup && return; fi
  while IFS=: read -r _ ctl path; do
    if [[ $ctl && -d /sys/fs/cgroup/${ctl#name=} ]]; then echo "/sys/fs/cgroup/${ctl#name=}${path%/}"; fi
  done </proc/self/cgroup
}

start_node() {
  local parent dir name=qwen-$CLUSTER-$$-$RANDOM
  for parent in $(list_cgroup_parents); do
    dir=$parent/$name
    echo "$dir" >>"$STATE/cgroups"
    mkdir "$dir"
    # By default, the whole cluster would get the CPU share of a single process.
    if [[ -e $dir/cpu.shares ]]; then echo 8192 >"$dir/cpu.shares"; fi
    if ! is_cgroup_v2 && [[ -e $dir/cpuset.cpus ]]; then
      cat "$parent/cpuset.cpus" >"$dir/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$dir/cpuset.mems"
    fi
  done
  (
    while read -r dir; do echo "$BASHPID" >"$dir/cgroup.procs"; done <"$STATE/cgroups"
    cd /
    exec env -i PATH="$PATH" HOME="$STATE" CLUSTER="$CLUSTER" CLUSTER_CACHE="$CACHE" \
      setsid unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child bash "$NODE_DIR/init.sh" "$@"
  ) </dev/null >"$STATE/log/node.log" 2>&1 &
}

cmd_prepare() {
  driver_check
  mkdir -p "$CACHE"
  install_programs
  prepare_agent_images
  prepare_e2e_images
  install_programs --policies # Last, because only this step can use several cores.
}

driver_up() {
  install_programs "$@"
  fetch_gateway_crds
  log_step "Starting the cluster $CLUSTER"
  SECONDS=0
  trap 'tail -n 5 "$STATE"/log/*.log >&2; driver_down; log_step "The cluster did not start; its logs are in $STATE/log"' EXIT
  start_node "$@"
  until [[ -e $STATE/ready ]]; do
    kill -0 $! 2>/dev/null && ((SECONDS < 600)) || exit 1
    sleep 0.2
  done
  trap - EXIT
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -exec rmdir {} +; }

# The kernel ends a pid namespace with its init; mounts and interfaces go with it.
driver_down() {
  local pid dir
  if pid=$(get_init_pid); then
    kill -KILL "$pid"
    retry 60 is_down
  fi
  [[ -e $STATE/cgroups ]] || return 0
  while read -r dir; do retry 30 remove_cgroup "$dir"; done <"$STATE/cgroups"
}

# The command keeps the caller's files and pids, and gets the cluster's network and DNS.
driver_exec() {
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
  export GOPROXY=off
  # shellcheck disable=SC2016 # expanded by the inner shell
  exec nsenter --net="/proc/$(get_init_pid)/ns/net" unshare --mount \
    sh -c 'mount --bind "$0" /etc/resolv.conf && exec "$@"' "$STATE/resolv.conf" "$@"
}
