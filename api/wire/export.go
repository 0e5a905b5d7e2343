package wire

const (
	// MaxExportBytes limits Export.Data.
	MaxExportBytes = 4 << 20
	// MediaTypeBytes in the Accept header requests Export.Data as the whole response, with no size limit.
	MediaTypeBytes = "application/octet-stream"
)

// ExportParams selects a form of the checkout's changes.
type ExportParams struct {
	// Format is patch (the default), full-patch, stat or pack.
	Format string `json:"format,omitempty"`
	// Base is the revision to compare with, instead of the fork point of the cloned ref.
	Base string `json:"base,omitempty"`
}

// Export holds the checkout's changes.
type Export struct {
	// Data is one line with a version and a boundary, followed by a MIME multipart body.
	Data []byte `json:"data"`
}

// ExportSource identifies the volume that exports come from, so that a client can tell which of them it has applied.
type ExportSource struct {
	// SourceID consists of letters and digits.
	SourceID string `json:"sourceId"`
}
