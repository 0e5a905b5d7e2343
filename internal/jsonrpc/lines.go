package jsonrpc

import (
	"bytes"
	"errors"
	"io"
)

const (
	readBufferBytes = 256 << 10
	// bufferGrowth is large, so that a huge line is copied few times.
	bufferGrowth = 4
)

// ErrLineTooLong reports a skipped line.
var ErrLineTooLong = errors.New("line too long")

// LineReader reads newline-delimited messages. It returns all complete lines that
// one read delivers, so that a burst is handled as a batch and a single line has no delay.
type LineReader struct {
	source   io.Reader
	maxLine  int
	buf      []byte
	consumed int // The length of the prefix of buf that the last call returned.
}

// NewLineReader returns a reader that skips lines longer than maxLine bytes.
func NewLineReader(source io.Reader, maxLine int) *LineReader {
	return &LineReader{source: source, maxLine: maxLine}
}

// ReadLines returns one or more lines, valid until the next call. At the end of the input
// it returns an unterminated last line, and then io.EOF. For a line over the limit, it
// returns the line's JSON-RPC envelope with ErrLineTooLong, and continues after the line.
func (r *LineReader) ReadLines() ([]byte, error) {
	rest := r.buf[r.consumed:]
	if r.buf == nil || cap(r.buf) > readBufferBytes && len(rest) < readBufferBytes/2 {
		r.buf = make([]byte, 0, readBufferBytes) // Release the buffer of a large line.
	}
	r.buf, r.consumed = append(r.buf[:0], rest...), 0
	var err error
	for unscanned := r.buf; ; {
		if bytes.IndexByte(unscanned, '\n') >= 0 { // Much faster than LastIndexByte inside a huge line.
			r.consumed = bytes.LastIndexByte(r.buf, '\n') + 1
			return r.buf[:r.consumed], nil
		}
		if len(r.buf) > r.maxLine {
			return r.skipLine()
		}
		if errors.Is(err, io.EOF) && len(r.buf) > 0 {
			r.consumed = len(r.buf)
			return r.buf, nil
		}
		if err != nil {
			return nil, err
		}
		if len(r.buf) == cap(r.buf) {
			r.buf = append(make([]byte, 0, min(bufferGrowth*len(r.buf), r.maxLine)+1), r.buf...)
		}
		unscanned, err = r.readMore()
	}
}

// readMore reads once, never past maxLine+1 bytes of buffer, and returns the new bytes.
func (r *LineReader) readMore() ([]byte, error) {
	start := len(r.buf)
	n, err := r.source.Read(r.buf[start:min(cap(r.buf), r.maxLine+1)])
	r.buf = r.buf[:start+n]
	return r.buf[start:], err
}

// skipLine reads to the end of the line that fills the buffer.
func (r *LineReader) skipLine() ([]byte, error) {
	var envelope EnvelopeExtractor
	_, _ = envelope.Write(r.buf)
	for r.buf = make([]byte, 0, readBufferBytes); ; r.buf = r.buf[:0] {
		unscanned, err := r.readMore()
		skipped, _, ended := bytes.Cut(unscanned, []byte("\n"))
		if _, _ = envelope.Write(skipped); ended {
			r.consumed = len(skipped) + 1
			return envelope.Bytes(), ErrLineTooLong
		}
		if err != nil {
			return nil, err
		}
	}
}
