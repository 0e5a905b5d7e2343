// Package credentials tests qwend install, clone and proxy as the containers of
// a pod run them, with the real git and git-lfs. With the conformance build tag,
// the git scenarios also run against Gitea.
package credentials
