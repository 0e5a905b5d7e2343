package qwen

import (
	"bufio"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// contextClearedText is the whole response of /clear, /reset and /new. Qwen Code
// does not translate it, and sends no other sign that it has switched to a new transcript.
const contextClearedText = "Context cleared. Previous messages are no longer in context."

// IsContextCleared implements agent.Adapter.
func (Adapter) IsContextCleared(params jsontext.Value) bool {
	var notification struct {
		Update struct {
			Kind    string            `json:"sessionUpdate"`
			Content wire.ContentBlock `json:"content"`
			Meta    struct {
				Source string `json:"source"`
			} `json:"_meta"`
		} `json:"update"`
	}
	update := &notification.Update
	return wire.Unmarshal(params, &notification) == nil && update.Kind == wire.UpdateAgentChunk &&
		update.Meta.Source == "slash_command" && update.Content.Text == contextClearedText
}

// VerifyTranscript implements agent.Adapter. Qwen Code restores a damaged or truncated transcript
// without an error, up to the first missing record. Each record names its parent, and each
// successful turn's result names a record, so that record must exist and no ancestor may be missing.
func (a Adapter) VerifyTranscript(agentSessionID string, turnResults []jsontext.Value) error {
	path, isValidID := getTranscriptPath(a.Workspace, agentSessionID)
	if a.Workspace == "" || !isValidID {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil // The agent may store transcripts elsewhere. It reports a missing transcript itself.
	}
	defer file.Close()
	return verifyRecordChain(file, findLatestRecordID(turnResults))
}

// findLatestRecordID returns the first record id in turnResults, or "". The result of a command or of a cancelled turn has none.
func findLatestRecordID(turnResults []jsontext.Value) string {
	for _, encoded := range turnResults {
		var result struct {
			Meta struct {
				BranchPoint struct {
					RecordID string `json:"assistantRecordUuid"`
				} `json:"qwen.branchPoint"`
			} `json:"_meta"`
		}
		if wire.Unmarshal(encoded, &result) == nil && result.Meta.BranchPoint.RecordID != "" {
			return result.Meta.BranchPoint.RecordID
		}
	}
	return ""
}

// verifyRecordChain checks that transcript contains the record recordID, unless that is empty, and all ancestors of that record and of the last record.
func verifyRecordChain(transcript io.Reader, recordID string) error {
	parentIDs := map[string]string{}
	var lastID string
	lines := bufio.NewScanner(transcript)
	lines.Buffer(nil, 2*wire.MaxFrameBytes)
	for lines.Scan() {
		var record struct {
			ID       string `json:"uuid"`
			ParentID string `json:"parentUuid"`
		}
		if wire.Unmarshal(lines.Bytes(), &record) == nil && record.ID != "" {
			parentIDs[record.ID], lastID = record.ParentID, record.ID
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("its stored transcript is unreadable: %w", err)
	}
	if !isChainComplete(parentIDs, recordID) || !isChainComplete(parentIDs, lastID) {
		return errors.New("its stored transcript lacks part of the conversation")
	}
	return nil
}

func isChainComplete(parentIDs map[string]string, recordID string) bool {
	for range len(parentIDs) { // A longer chain is a cycle.
		if parentID, found := parentIDs[recordID]; found {
			recordID = parentID
		} else {
			break
		}
	}
	return recordID == ""
}
