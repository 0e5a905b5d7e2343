#!/usr/bin/env bash
# Creates the suite's repositories in the current directory, and pushes them under the URL given.
#
#   shop   two commits, the first tagged v1
#   other  a repository that no workspace may read unless it is its own
#   app    an npm package with an LFS file, and the submodule lib, which has the submodule deep
set -euo pipefail
base_url=$1 root=$PWD

push_commit() { git add -A && git commit -qm "$1" && git push -q --tags origin main; }

# create_repository NAME README: Gitea creates a repository on its first push, which cannot hold LFS files.
create_repository() {
  git init -q -b main "$root/$1" && cd "$root/$1"
  git remote add origin "$base_url/$1.git"
  echo "$2" >README.md
  push_commit "Add the README"
}

create_repository shop first
git tag v1
echo second >README.md
push_commit "Edit the README"

create_repository other confidential
create_repository deep deep

create_repository lib lib
git submodule -q add ../deep.git
push_commit "Add a submodule"

create_repository app app
git submodule -q add ../lib.git
git lfs install --local >/dev/null && git lfs track '*.bin' >/dev/null
head -c 2000000 /dev/urandom >model.bin
sha256sum model.bin >model.sha256
echo '{"name": "greet", "version": "1.0.0", "bin": "greet.js"}' >package.json
printf '#!/usr/bin/env node\nconsole.log("greetings");\n' >greet.js && chmod +x greet.js
push_commit "Add the files"
