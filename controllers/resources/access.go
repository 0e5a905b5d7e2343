package resources

// buildAccessFlags returns the flags of `qwend serve` for named users and their audit lines.
func buildAccessFlags(w *Workspace) flagList {
	var flags flagList
	flags.addValue("grants-file", controlDir+"/"+grantsFile)
	flags.addValue("workspace-name", w.Namespace+"/"+w.Name)
	return flags
}
