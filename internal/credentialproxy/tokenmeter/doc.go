// Package tokenmeter measures the tokens of one model request as its bytes pass through the proxy.
//
// It reads the usage that the provider reports, in any of the supported
// formats, because a gateway may serve several under one base URL. Where a
// response has no complete report, it estimates the tokens from the bytes, so
// that a caller gains nothing by suppressing the report.
//
// Memory does not grow with the size of a request or a response: a request may
// hold an image of many megabytes in one string, which a JSON decoder would buffer.
package tokenmeter

// bytesPerToken is low for English and code, so an estimate tends to exceed the provider's count.
const bytesPerToken = 3

// EstimateTokens returns the tokens in byteCount bytes of text.
func EstimateTokens(byteCount int64) int64 { return (byteCount + bytesPerToken - 1) / bytesPerToken }
