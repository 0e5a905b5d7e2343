package merge

import (
	"errors"
	"fmt"
	"io/fs"
	"path"

	"qwenworkspace.dev/qwen-workspaces/internal/gitrepo"
)

// A journal is a list of NUL-terminated fields: journalVersion, and then each operation's path and new fingerprint.
const (
	journalVersion  = "qwen-merge/1"
	journalFileName = "journal"
)

func (t *transaction) getJournalPath() string { return path.Join(t.dir, journalFileName) }

func (t *transaction) writeJournal() error {
	fields := []string{journalVersion}
	for _, op := range t.operations {
		fields = append(fields, op.path, string(op.newFingerprint))
	}
	temporaryPath := t.getJournalPath() + ".tmp"
	if err := t.tree.WriteFile(temporaryPath, []byte(gitrepo.JoinNUL(fields)), 0o600); err != nil {
		return err
	}
	t.tree.syncPaths(append(t.stagedFiles, temporaryPath)...)
	return t.tree.Rename(temporaryPath, t.getJournalPath())
}

// readJournal returns no operations if there is no journal.
func (t *transaction) readJournal() ([]operation, error) {
	content, err := t.tree.ReadFile(t.getJournalPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	operations, ok := parseJournal(string(content))
	if !ok {
		return nil, fmt.Errorf("%s is not a journal of version %s: restore the files named old* beside it, and remove the directory", t.getJournalPath(), journalVersion)
	}
	return operations, nil
}

func parseJournal(content string) (operations []operation, ok bool) {
	fields := gitrepo.SplitNUL(content)
	if len(fields)%2 != 1 || fields[0] != journalVersion {
		return nil, false
	}
	for fields = fields[1:]; len(fields) > 0; fields = fields[2:] {
		if ValidatePath(fields[0]) != nil {
			return nil, false
		}
		operations = append(operations, operation{path: fields[0], newFingerprint: fingerprint(fields[1])})
	}
	return operations, true
}

func (t *transaction) removeJournal() error {
	if err := t.tree.Remove(t.getJournalPath()); err != nil {
		return err
	}
	t.tree.syncPaths(t.dir)
	return nil
}
