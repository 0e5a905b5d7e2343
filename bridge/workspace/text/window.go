package text

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"unicode/utf8"
)

// Window selects lines of a UTF-8 text.
type Window struct {
	// From is the byte offset of the first line.
	From int64
	// Skip is the number of lines to skip, and Limit the number to return (0 for all).
	Skip, Limit int
	// MaxBytes bounds the page.
	MaxBytes int
	// WholeLines ends a full page at a line ending, unless the first line exceeds MaxBytes.
	WholeLines bool
}

// Covers reports whether the window selects the whole of a text of size bytes.
func (w Window) Covers(size int) bool {
	return w.From == 0 && w.Skip == 0 && w.Limit == 0 && size <= w.MaxBytes
}

// Page is the lines that a Window selects, joined by LF.
type Page struct {
	Content string
	// NextOffset is the offset of the first line after the page; the text's size if there is none.
	NextOffset int64
	// EndsMidLine is true if the page ends in the middle of a line.
	EndsMidLine bool
}

// Read returns the window's page of src. Its memory is bounded by MaxBytes.
func (w Window) Read(ctx context.Context, src *io.SectionReader) (Page, error) {
	start, err := skipLines(ctx, src, w.From, w.Skip)
	if err != nil {
		return Page{}, err
	}
	buf := make([]byte, max(0, min(src.Size()-start, int64(w.MaxBytes)+1)))
	n, err := src.ReadAt(buf, start)
	if err != nil && !errors.Is(err, io.EOF) {
		return Page{}, err
	}
	buf = buf[:n]

	end := findLineEnd(buf, w.Limit)
	if end < 0 && n <= w.MaxBytes {
		return Page{Content: string(buf), NextOffset: src.Size()}, nil
	}
	if end < 0 && w.WholeLines {
		end = bytes.LastIndexByte(buf, '\n')
	}
	if end >= 0 {
		return Page{Content: string(buf[:end]), NextOffset: start + int64(end) + 1}, nil
	}
	for end = w.MaxBytes; end > 0 && !utf8.RuneStart(buf[end]); {
		end--
	}
	next, err := skipLines(ctx, src, start+int64(end), 1)
	return Page{Content: string(buf[:end]), NextOffset: next, EndsMidLine: true}, err
}

// findLineEnd returns the index of the nth LF, or -1.
func findLineEnd(buf []byte, n int) int {
	end := -1
	for range n {
		i := bytes.IndexByte(buf[end+1:], '\n')
		if i < 0 {
			return -1
		}
		end += i + 1
	}
	return end
}

// skipLines returns the offset of the nth line after the offset from.
func skipLines(ctx context.Context, src *io.SectionReader, from int64, n int) (int64, error) {
	if n == 0 {
		return from, nil
	}
	lines := bufio.NewReaderSize(io.NewSectionReader(src, from, src.Size()-from), 64<<10)
	for n > 0 && ctx.Err() == nil {
		fragment, err := lines.ReadSlice('\n')
		from += int64(len(fragment))
		switch {
		case err == nil:
			n--
		case errors.Is(err, io.EOF):
			return from, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return from, err
		}
	}
	return from, ctx.Err()
}
