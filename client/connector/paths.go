package connector

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/connector/pathmap"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// pathTranslator maps the editor's working directories to the workspace, and
// restricts the agent's access to the editor's files.
type pathTranslator struct {
	upstream   *upstream
	localFiles bool
	// isSynced is true if the workspace corresponds to the checkout that contains the editor's working directory.
	isSynced bool

	// latestDir is the cwd of the editor's latest request that had one.
	latestDir string
}

// translateCwd records the cwd of the editor's params, and replaces it with the workspace's.
func (t *pathTranslator) translateCwd(params jsontext.Value) jsontext.Value {
	dir := jsonedit.String(params, "cwd")
	if pathmap.New(dir, "").Local() == "" {
		return params
	}
	t.latestDir = dir
	return jsonedit.Set(params, wire.AppendString(nil, t.upstream.daemon.WorkspaceCwd), "cwd")
}

// getPathMap returns the map of s. If s is nil, it returns the map for a new session.
func (t *pathTranslator) getPathMap(s *session) pathmap.Map {
	if s != nil {
		return s.paths
	}
	dir := t.getWorkingDir()
	if t.isSynced {
		dir = findCheckoutDir(dir)
	}
	return pathmap.New(dir, t.upstream.daemon.WorkspaceCwd)
}

// translateSessionList gives the sessions in result the editor's working directory, by which editors filter them.
func (t *pathTranslator) translateSessionList(result jsontext.Value) jsontext.Value {
	return pathmap.New(t.getWorkingDir(), t.upstream.daemon.WorkspaceCwd).SessionsToLocal(result)
}

// getWorkingDir returns latestDir or the process's working directory.
func (t *pathTranslator) getWorkingDir() string {
	processDir, _ := os.Getwd() // With an empty directory, paths are not translated.
	return cmp.Or(t.latestDir, processDir)
}

// findCheckoutDir returns the top directory of the checkout that contains dir, or dir if there is
// none. Unlike git, it keeps symbolic links, so that the result is a prefix of the editor's paths.
func findCheckoutDir(dir string) string {
	for candidate := dir; ; candidate = filepath.Dir(candidate) {
		if _, err := os.Lstat(filepath.Join(candidate, ".git")); err == nil {
			return candidate
		}
		if candidate == filepath.Dir(candidate) {
			return dir
		}
	}
}

// confineRequest translates an fs/* or terminal/* request of the agent, and rejects a
// path outside the session's directory. The workspace is not trusted to check this.
func (t *pathTranslator) confineRequest(s *session, method string, params jsontext.Value) (jsontext.Value, error) {
	namespace, _, _ := strings.Cut(method, "/")
	if namespace != "fs" && namespace != "terminal" {
		return params, nil
	}
	if !t.localFiles || s == nil {
		return nil, wire.Errorf(wire.CodeMethodNotFound, "the editor does not provide %s", method)
	}
	member := "path"
	if namespace == "terminal" {
		if member = "cwd"; method != "terminal/create" {
			return params, nil
		}
	}
	remotePath := jsonedit.String(params, member)
	if remotePath == "" && member == "cwd" {
		remotePath = t.upstream.daemon.WorkspaceCwd
	}
	localPath, ok := s.paths.ToLocal(remotePath)
	if !ok || !resolvesInside(s.paths.Local(), localPath) {
		return nil, wire.Errorf(wire.CodePathOutside, "%s is outside the editor's working directory", remotePath)
	}
	return jsonedit.Set(params, wire.AppendString(nil, localPath), member), nil
}

// resolvesInside reports whether path is inside dir after symbolic links are resolved.
func resolvesInside(dir, path string) bool {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return false
	}
	defer root.Close()
	relativePath, err := filepath.Rel(dir, path)
	if err == nil {
		_, err = root.Stat(relativePath)
	}
	return err == nil || errors.Is(err, fs.ErrNotExist)
}
