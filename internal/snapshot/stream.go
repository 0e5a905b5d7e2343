package snapshot

import (
	"bufio"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/textproto"
	"net/url"
	"os"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitlfs"
	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

// A stream is one line with streamVersion and a boundary, followed by a MIME multipart
// body. Its last part is partEnd, which reveals a truncation that pods/exec does not report.
const (
	streamVersion = "qwend-snapshot/1"
	kindHeader    = "Kind"
	// pointerHeader holds the escaped pointer of a PartLFSObject.
	pointerHeader = "Pointer"
)

// PartKind is the type of a Part.
type PartKind string

// The kinds of parts. FormatPack has, for each repository, a manifest, a pack and
// the LFS objects. The other formats have one diff. Warnings come last.
const (
	PartDiff      PartKind = "diff"
	PartManifest  PartKind = "manifest"
	PartPack      PartKind = "pack"
	PartLFSObject PartKind = "lfs-object"
	PartWarning   PartKind = "warning"
	partEnd       PartKind = "end"
)

// Part is one element of a stream.
type Part struct {
	Kind PartKind
	// Manifest is set for PartManifest, and Pointer for PartLFSObject.
	Manifest Manifest
	Pointer  gitlfs.Pointer
	Body     io.Reader
}

// Manifest describes the repository of the following parts.
type Manifest struct {
	// Path is relative to the checkout, and empty for the checkout itself.
	Path string `json:"path"`
	// IsCloned is false for a directory with no repository.
	IsCloned bool `json:"isCloned"`
	// Base is a commit or the empty tree. The pack omits the objects that it reaches.
	Base string `json:"base"`
	// Commit holds the current files, on top of the repository's HEAD.
	Commit       string   `json:"commit"`
	ChangedPaths []string `json:"changedPaths"`
	// LFSPaths are the changed paths whose content follows as LFS objects.
	LFSPaths []string `json:"lfsPaths"`
}

// A manifest's strings are percent-encoded, because a path need not be UTF-8.
var (
	manifestMarshalers = json.WithMarshalers(json.MarshalFunc(func(text string) ([]byte, error) {
		return []byte(`"` + url.PathEscape(text) + `"`), nil
	}))
	manifestUnmarshalers = json.WithUnmarshalers(json.UnmarshalFunc(func(encoded []byte, text *string) (err error) {
		*text, err = url.PathUnescape(strings.Trim(string(encoded), `"`))
		return err
	}))
)

type writer struct {
	buffer *bufio.Writer
	parts  *multipart.Writer
}

func newWriter(out io.Writer) (*writer, error) {
	buffer := bufio.NewWriter(out)
	w := &writer{buffer: buffer, parts: multipart.NewWriter(buffer)}
	_, err := fmt.Fprintln(buffer, streamVersion, w.parts.Boundary())
	return w, err
}

func (w *writer) startPart(kind PartKind, header textproto.MIMEHeader) (io.Writer, error) {
	if header == nil {
		header = textproto.MIMEHeader{}
	}
	header.Set(kindHeader, string(kind))
	return w.parts.CreatePart(header)
}

// startPack writes manifest, and returns the writer for its pack.
func (w *writer) startPack(manifest Manifest) (io.Writer, error) {
	body, err := w.startPart(PartManifest, nil)
	if err == nil {
		err = json.MarshalWrite(body, manifest, manifestMarshalers)
	}
	if err != nil {
		return nil, err
	}
	return w.startPart(PartPack, nil)
}

func (w *writer) writeLFSObject(pointer gitlfs.Pointer, contentPath string) error {
	content, err := os.Open(contentPath)
	if err != nil {
		return err
	}
	defer content.Close()
	body, err := w.startPart(PartLFSObject, textproto.MIMEHeader{pointerHeader: {url.PathEscape(string(pointer.Encode()))}})
	if err == nil {
		_, err = io.Copy(body, content)
	}
	return err
}

func (w *writer) finishStream(warnings []string) error {
	for _, warning := range warnings {
		body, err := w.startPart(PartWarning, nil)
		if err == nil {
			_, err = io.WriteString(body, warning)
		}
		if err != nil {
			return err
		}
	}
	_, err := w.startPart(partEnd, nil)
	return errors.Join(err, w.parts.Close(), w.buffer.Flush())
}

var (
	errTruncated = errors.New("the connection to the workspace was lost before all its changes were received: try again")
	errFormat    = errors.New("the workspace sent its changes in an unknown format: use the kubectl-qwen release that matches the operator")

	objectIDPattern = lazyregexp.New(`\A([0-9a-f]{40}|[0-9a-f]{64})\z`)
)

// Read calls handle for each part of the stream in. It returns nil only if the stream is
// complete. An error of in takes precedence over the error that it causes in handle.
func Read(in io.Reader, handle func(Part) error) error {
	source := &errorRecorder{Reader: in}
	err := readParts(bufio.NewReader(source), handle)
	if err != nil && source.err != nil && !errors.Is(source.err, io.EOF) {
		return source.err
	}
	return err
}

func readParts(in *bufio.Reader, handle func(Part) error) error {
	line, err := in.ReadSlice('\n')
	if errors.Is(err, io.EOF) {
		return errTruncated
	}
	boundary, ok := strings.CutPrefix(strings.TrimSuffix(string(line), "\n"), streamVersion+" ")
	if !ok {
		return errFormat
	}
	for parts := multipart.NewReader(in, boundary); ; {
		mimePart, err := parts.NextRawPart()
		if err != nil {
			return errTruncated
		}
		if mimePart.Header.Get(kindHeader) == string(partEnd) {
			return nil
		}
		body := &errorRecorder{Reader: mimePart}
		part, err := decodePart(mimePart.Header, body)
		if err == nil {
			err = handle(part)
		}
		if errors.Is(body.err, io.ErrUnexpectedEOF) {
			return errTruncated
		}
		if err != nil {
			return err
		}
	}
}

func decodePart(header textproto.MIMEHeader, body io.Reader) (Part, error) {
	part, isValid := Part{Kind: PartKind(header.Get(kindHeader)), Body: body}, true
	switch part.Kind {
	case PartManifest:
		isValid = json.UnmarshalRead(body, &part.Manifest, manifestUnmarshalers) == nil &&
			objectIDPattern().MatchString(part.Manifest.Base) && objectIDPattern().MatchString(part.Manifest.Commit)
	case PartLFSObject:
		text, _ := url.PathUnescape(header.Get(pointerHeader))
		part.Pointer, isValid = gitlfs.ParsePointer([]byte(text))
	}
	if !isValid {
		return part, errFormat
	}
	return part, nil
}

// errorRecorder keeps the last error of Reader.
type errorRecorder struct {
	io.Reader
	err error
}

func (r *errorRecorder) Read(p []byte) (n int, err error) {
	n, r.err = r.Reader.Read(p)
	return n, r.err
}
