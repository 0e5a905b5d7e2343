package changes

import (
	"context"
	"io"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
)

// findLFSObject returns the object's file in the local store. It downloads a missing object if git-lfs is installed.
func (r *fetchedRepository) findLFSObject(ctx context.Context, pointer gitlfs.Pointer, filePath string) (objectPath string, ok bool) {
	if objectPath, ok = r.lfsStore.GetObjectPath(pointer); !ok && r.hasCommittedLFSConfig(ctx) {
		addObject := func(content io.Reader) error { return r.lfsStore.AddObject(pointer, content) }
		ok = r.repo.ReadOutput(ctx, string(pointer.Encode()), addObject, "lfs", "smudge", "--", filePath) == nil
	}
	r.hasLFSContent = r.hasLFSContent || ok
	return objectPath, ok
}

// hasCommittedLFSConfig is false if an earlier pull may have chosen the server to which git-lfs sends credentials.
func (r *fetchedRepository) hasCommittedLFSConfig(ctx context.Context) bool {
	status, err := r.repo.WithEnv("GIT_OPTIONAL_LOCKS=0").Run(ctx, "status", "--porcelain", "--ignored", "--untracked-files=normal", "--", ":(icase).lfsconfig")
	return err == nil && status == ""
}
