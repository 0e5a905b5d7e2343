package wire

// Limits of the file operations.
const (
	MaxReadBytes       = 256 << 10
	MaxReadLines       = 2000
	MaxWriteBytes      = 5 << 20
	MaxListEntries     = 2000
	MaxGlobResults     = 50000
	DefaultGlobResults = 5000
	DefaultReadBytes   = 64 << 10 // Of ReadFileBytes.
)

// AsFileError returns a copy of e with the members that clients look for in a file operation's error.
func (e *Error) AsFileError() *Error { return e.With("errorKind", e.Code).With("status", e.Status) }

// PathParams names a file or a directory. Here and in every file operation, a
// path is relative to the workspace, or absolute and inside it.
type PathParams struct {
	Path string `json:"path" code:"parse_error"`
}

// TextInfo describes a text file as it is stored.
type TextInfo struct {
	SizeBytes int64 `json:"sizeBytes"`
	// Hash is "sha256:" and the whole file's digest in hex. A file too large to write has none.
	Hash     string `json:"hash,omitzero"`
	Encoding string `json:"encoding"`
	BOM      bool   `json:"bom"`
	// LineEnding is "crlf" if any line ends in CRLF, else "lf".
	LineEnding string `json:"lineEnding"`
	// MatchedIgnore is "file" or "directory" if an ignore rule covers the file or one of its parents.
	MatchedIgnore *string `json:"matchedIgnore"`
}

// Line endings.
const (
	LineEndingLF   = "lf"
	LineEndingCRLF = "crlf"
)

// ReadFileParams requests a text file or, with any of MaxBytes, Line, Limit and Cursor, a window of it.
type ReadFileParams struct {
	Path     string `json:"path" code:"parse_error"`
	MaxBytes *int   `json:"maxBytes,omitzero" code:"parse_error"`
	// Line counts from 1.
	Line  *int `json:"line,omitzero" code:"parse_error"`
	Limit *int `json:"limit,omitzero" code:"parse_error"`
	// Cursor is the NextCursor of the previous page.
	Cursor string `json:"cursor,omitzero" code:"parse_error"`
	// Encoding is the IANA name of the encoding of a file with no byte order mark; UTF-8 if empty.
	Encoding string `json:"encoding,omitzero" code:"parse_error"`
}

// File is the text of a file, or a window of it.
type File struct {
	Kind    string `json:"kind"`
	Path    string `json:"path"`
	Content string `json:"content"`
	TextInfo
	ReturnedBytes int  `json:"returnedBytes"`
	Truncated     bool `json:"truncated"`
	// OriginalLineCount is null for a file too large to write.
	OriginalLineCount *int    `json:"originalLineCount"`
	HasMore           bool    `json:"hasMore"`
	NextCursor        *string `json:"nextCursor"`
}

// ReadFileBytesParams requests a range of any file.
type ReadFileBytesParams struct {
	Path     string `json:"path" code:"parse_error"`
	Offset   int64  `json:"offset,omitzero" code:"parse_error"`
	MaxBytes *int   `json:"maxBytes,omitzero" code:"parse_error"`
}

// FileBytes is a range of a file.
type FileBytes struct {
	Kind          string `json:"kind"`
	Path          string `json:"path"`
	Offset        int64  `json:"offset"`
	SizeBytes     int64  `json:"sizeBytes"`
	ReturnedBytes int    `json:"returnedBytes"`
	Truncated     bool   `json:"truncated"`
	Content       []byte `json:"contentBase64"`
	// Hash is set if the range is the whole file.
	Hash string `json:"hash,omitzero"`
}

// Types of directory entries.
const (
	EntryFile      = "file"
	EntryDirectory = "directory"
	EntrySymlink   = "symlink"
	EntryOther     = "other"
)

// FileStat describes the file or directory at a path.
type FileStat struct {
	Kind       string  `json:"kind"`
	Path       string  `json:"path"`
	Type       string  `json:"type"`
	SizeBytes  int64   `json:"sizeBytes"`
	ModifiedMs float64 `json:"modifiedMs"`
}

// ListParams requests a directory's entries.
type ListParams struct {
	Path           string `json:"path" code:"parse_error"`
	IncludeIgnored bool   `json:"includeIgnored,omitzero" code:"parse_error"`
	// Cursor is the NextCursor of the previous page.
	Cursor string `json:"cursor,omitzero" code:"parse_error"`
}

// Listing holds a directory's entries, sorted by name.
type Listing struct {
	Kind          string     `json:"kind"`
	Path          string     `json:"path"`
	Entries       []DirEntry `json:"entries"`
	Truncated     bool       `json:"truncated"`
	MatchedIgnore *string    `json:"matchedIgnore"`
	// NextCursor is set if Truncated is true.
	NextCursor string `json:"nextCursor,omitzero"`
}

// DirEntry is one entry of a Listing.
type DirEntry struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Ignored bool   `json:"ignored"`
}

// GlobParams requests the paths under Cwd that match a pattern such as src/**/*.{go,mod}.
type GlobParams struct {
	Pattern        string `json:"pattern" code:"parse_error"`
	MaxResults     *int   `json:"maxResults,omitzero" code:"parse_error"`
	Cwd            string `json:"cwd,omitzero" code:"parse_error"`
	IncludeIgnored bool   `json:"includeIgnored,omitzero" code:"parse_error"`
}

// GlobResult holds the matches, relative to the workspace.
type GlobResult struct {
	Kind       string   `json:"kind"`
	Pattern    string   `json:"pattern"`
	Cwd        string   `json:"cwd"`
	Matches    []string `json:"matches"`
	Count      int      `json:"count"`
	Truncated  bool     `json:"truncated"`
	DurationMs int64    `json:"durationMs"`
}

// Modes of writing a file or memory.
const (
	WriteCreate  = "create"  // Files only.
	WriteAppend  = "append"  // Memory only.
	WriteReplace = "replace" // Both.
)

// WriteFileParams creates a file, or replaces one that still has ExpectedHash.
// A replaced file keeps its BOM, encoding and line ending unless they are given.
type WriteFileParams struct {
	Path         string  `json:"path" code:"parse_error"`
	Content      *string `json:"content" code:"parse_error"`
	Mode         string  `json:"mode" code:"parse_error"`
	ExpectedHash string  `json:"expectedHash,omitzero" code:"parse_error"`
	BOM          *bool   `json:"bom,omitzero" code:"parse_error"`
	Encoding     string  `json:"encoding,omitzero" code:"parse_error"`
	LineEnding   string  `json:"lineEnding,omitzero" code:"parse_error"`
}

// FileWritten describes a file after a write.
type FileWritten struct {
	Kind    string `json:"kind"`
	Path    string `json:"path"`
	Mode    string `json:"mode"`
	Created bool   `json:"created"`
	TextInfo
}

// IsCreated implements CreationResult.
func (f *FileWritten) IsCreated() bool { return f.Created }

// EditFileParams replaces the one occurrence of OldText in a file that still has ExpectedHash.
type EditFileParams struct {
	Path         string  `json:"path" code:"parse_error"`
	OldText      string  `json:"oldText" code:"parse_error"`
	NewText      *string `json:"newText" code:"parse_error"`
	ExpectedHash string  `json:"expectedHash" code:"parse_error"`
	// Encoding is as in ReadFileParams.
	Encoding string `json:"encoding,omitzero" code:"parse_error"`
}

// FileEdited describes a file after an edit.
type FileEdited struct {
	Kind         string `json:"kind"`
	Path         string `json:"path"`
	Replacements int    `json:"replacements"`
	TextInfo
}
