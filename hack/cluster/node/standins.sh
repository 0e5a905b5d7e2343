# shellcheck shell=bash
# Stand-ins for the published images, which this node cannot pull. Each has the
# restrictions of its original, so that the tests find what users would.

# The Node.js major version in the published Qwen Code image.
AGENT_NODE_VERSION=22

# copy_npm_package NAME DESTINATION: copies an installed package, with its dependencies nested in it.
copy_npm_package() {
  local dependency
  mkdir -p "$2" && cp -a --no-preserve=ownership "$BIN/node_modules/$1/." "$2"
  for dependency in $(find "$2" -name package.json -exec \
    jq -r '.dependencies, .optionalDependencies | objects | keys[]' {} + | sort -u); do
    if [[ -d $BIN/node_modules/$dependency && ! -e $2/node_modules/$dependency && $2 != */"$dependency"/* ]]; then
      copy_npm_package "$dependency" "$2/node_modules/$dependency"
    fi
  done
}

# Adds the parts of the C library that programs load at run time or that conda-forge's builds link to.
add_c_libraries() {
  cp -L /usr/lib/*-linux-gnu/lib{dl.so.2,m.so.6,pthread.so.0,resolv.so.2,rt.so.1,util.so.1} "$ROOT"/usr/lib/*-linux-gnu/
}

# Like alpine/git, this image enables git-lfs for every user.
assemble_git_image() {
  create_root
  add_packages git openssh-client
  add_busybox
  cp -L "$BIN/git-lfs" "$ROOT/usr/bin"
  (cd / && GIT_CONFIG_SYSTEM=$ROOT/etc/gitconfig git lfs install --system --skip-repo >/dev/null)
  commit_root "$1" --cmd sh
}

# assemble_agent_image TAG PACKAGE: like the published Qwen Code image, this one has dash
# as sh, an npm prefix that root owns, SANDBOX set, no LANG, and no make, ssh or git-lfs.
assemble_agent_image() {
  local prefix=/usr/local/share/npm-global package=lib/node_modules/@qwen-code/qwen-code
  create_root
  add_packages bash coreutils curl dash diffutils findutils git grep gzip procps sed tar
  ln -sfn dash "$ROOT/usr/bin/sh"
  add_busybox
  add_c_libraries
  mkdir -p "$ROOT$prefix/bin"
  cp -a "$CACHE/agent-node"/{bin,lib} "$ROOT/usr/local"
  find "$ROOT/usr/local/lib" -name '*.a' -delete
  copy_npm_package "$2" "$ROOT$prefix/$package"
  ln -s "../$package/$(jq -r .bin.qwen "$ROOT$prefix/$package/package.json")" "$ROOT$prefix/bin/qwen"
  commit_root "$1" --cmd qwen --env SANDBOX=qwen-code-sandbox --env CLI_VERSION= \
    --env "NODE_VERSION=$("$CACHE/agent-node/bin/node" -p process.versions.node)" --env "NPM_CONFIG_PREFIX=$prefix" \
    --env "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$prefix/bin" \
    --env QWEN_USAGE_STATISTICS_ENABLED=false --env QWEN_TELEMETRY_ENABLED=false
}

# A company's servers: Gitea, and tinyproxy as its HTTP proxy.
assemble_company_image() {
  create_root
  add_packages bash git tinyproxy-bin
  add_busybox
  add_c_libraries
  cp -L "$BIN/gitea" "$ROOT/usr/bin"
  commit_root "$1" --user 1000:1000
}

# prepare_standin TAG FUNCTION [ARG...]: caches the image that FUNCTION assembles.
prepare_standin() {
  local name=${1#localhost/}
  run_once "image-${name/:/-}" "$(hash_recipes "$REPO/hack/tools.sh" "$REPO/hack/npm/package-lock.json")" archive_standin "$@"
}

archive_standin() {
  "$2" "$1" "${@:3}"
  save_image "$1" "$(get_archive_path "$1")"
}

import_standins() { for tag; do import_image "$(get_archive_path "$tag")"; done; }

prepare_agent_images() {
  "$REPO/hack/tools.sh" npm-packages git-lfs
  run_once agent-node "$AGENT_NODE_VERSION" install_conda "$CACHE/agent-node" "nodejs=$AGENT_NODE_VERSION"
  prepare_standin "$GIT_IMAGE" assemble_git_image
  prepare_standin localhost/qwen-code:dev assemble_agent_image @qwen-code/qwen-code
}

prepare_e2e_images() {
  "$REPO/hack/tools.sh" gitea
  install_debian_packages tinyproxy-bin
  prepare_standin localhost/qwen-code:oldest assemble_agent_image qwen-code-oldest
  prepare_standin localhost/company:dev assemble_company_image
}

cmd_agent_images() {
  prepare_agent_images
  import_standins "$GIT_IMAGE" localhost/qwen-code:dev
}

cmd_e2e_images() {
  prepare_e2e_images
  import_standins localhost/qwen-code:oldest localhost/company:dev
}
