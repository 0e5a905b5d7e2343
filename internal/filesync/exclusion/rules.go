package exclusion

import (
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/filesync"
	"qwenworkspace.dev/qwen-workspaces/internal/merge"
)

const (
	ignoreFileName     = ".gitignore"
	attributesFileName = ".gitattributes"
	rulesVersion       = 1
)

// ruleSet holds the content of ignore and attributes files by path. A missing file is empty.
type ruleSet map[string]string

// readRules returns the rule files that can apply to paths.
func (c Checkout) readRules(paths []string) ruleSet {
	rules := ruleSet{}
	for _, dir := range paths {
		for dir != "." {
			dir = path.Dir(dir)
			for _, name := range []string{ignoreFileName, attributesFileName} {
				if _, isRead := rules[path.Join(dir, name)]; !isRead {
					rules[path.Join(dir, name)] = c.readRuleFile(path.Join(dir, name))
				}
			}
		}
	}
	return rules
}

// readRuleFile treats a link or an unreadable file as empty, as git does.
func (c Checkout) readRuleFile(filePath string) string {
	filePath = filepath.Join(c.Dir, filePath)
	if info, err := os.Lstat(filePath); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, _ := os.ReadFile(filePath)
	return string(content)
}

func (s ruleSet) writeFiles(dir string) error {
	for filePath, content := range s {
		if filePath = filepath.Join(dir, filePath); content != "" {
			if err := errors.Join(os.MkdirAll(filepath.Dir(filePath), 0o700), os.WriteFile(filePath, []byte(content), 0o600)); err != nil {
				return err
			}
		}
	}
	return nil
}

// ApplyPlan applies plan, and saves the rules that it weakens.
func (c Checkout) ApplyPlan(ctx context.Context, plan *merge.Plan) error {
	before := ruleSet{}
	for _, change := range plan.Changes {
		// On some file systems, another spelling names the same file.
		if name := merge.FoldName(path.Base(change.Path)); name == ignoreFileName || name == attributesFileName {
			filePath := path.Join(path.Dir(change.Path), name)
			before[filePath] = c.readRuleFile(filePath)
		}
	}
	if len(before) == 0 {
		return plan.Apply(ctx)
	}
	savedSets, err := c.readSavedRules()
	if err != nil {
		return err
	}
	if err := c.writeSavedRules(addRuleSet(savedSets, before)); err != nil {
		return err
	}
	if err := plan.Apply(ctx); err != nil {
		return err
	}
	maps.DeleteFunc(before, func(filePath, content string) bool { return !isWeakened(filePath, content, c.readRuleFile(filePath)) })
	_ = c.writeSavedRules(addRuleSet(savedSets, before)) // After an error, more rules stay saved than necessary.
	return nil
}

// isWeakened reports whether a rule file may exclude fewer files with newContent.
func isWeakened(filePath, oldContent, newContent string) bool {
	if path.Base(filePath) == attributesFileName {
		return newContent != oldContent
	}
	added, isExtended := strings.CutPrefix(newContent, oldContent)
	extendsLastLine := oldContent != "" && added != "" && !strings.HasSuffix(oldContent, "\n") && added[0] != '\n'
	return !isExtended || extendsLastLine || strings.Contains(added, "!")
}

// addRuleSet also adds rules to each earlier set, so that no series of changes weakens it.
func addRuleSet(savedSets []ruleSet, rules ruleSet) (sets []ruleSet) {
	for _, saved := range slices.Concat(savedSets, []ruleSet{nil}) {
		extended := maps.Clone(rules)
		maps.Copy(extended, saved)
		if len(extended) > 0 && !slices.ContainsFunc(sets, func(other ruleSet) bool { return maps.Equal(other, extended) }) {
			sets = append(sets, extended)
		}
	}
	return sets
}

// savedRules is the file of the saved rule sets.
type savedRules struct {
	Sets []ruleSet `json:"sets"`
}

func (c Checkout) getRulesFile() filesync.StateFile {
	return filesync.StateFile{Path: filepath.Join(c.GitDir, filesync.StateDirName, "rules.json"), Version: rulesVersion}
}

func (c Checkout) readSavedRules() ([]ruleSet, error) {
	var saved savedRules
	err := c.getRulesFile().Load(&saved)
	return saved.Sets, err
}

func (c Checkout) writeSavedRules(sets []ruleSet) error {
	return c.getRulesFile().Save(savedRules{Sets: sets})
}

// DiscardSavedRules accepts the current rules.
func (c Checkout) DiscardSavedRules() error { return os.RemoveAll(c.getRulesFile().Path) }
