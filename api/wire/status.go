package wire

import (
	"cmp"
	"net/http"
)

// getHTTPStatus returns the status of an error code, or 500 for an unknown code.
func getHTTPStatus(code string) int {
	return cmp.Or(httpStatusByCode[code], http.StatusInternalServerError)
}

// getHTTPStatusForRPC returns the status of an error that has a JSON-RPC code.
func getHTTPStatusForRPC(rpcCode int) int {
	switch rpcCode {
	case RPCMethodNotFound:
		return http.StatusNotImplemented
	case RPCInvalidParams:
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

// httpStatusByCode is the only mapping from error codes to HTTP statuses. It is
// part of the schema because every transport reports the status.
var httpStatusByCode = map[string]int{
	CodeInternal:          http.StatusInternalServerError,
	CodeUnauthorized:      http.StatusUnauthorized,
	CodeForbiddenHost:     http.StatusForbidden,
	CodeForbiddenOrigin:   http.StatusForbidden,
	CodeForbiddenRole:     http.StatusForbidden,
	CodeInvalidJSON:       http.StatusBadRequest,
	CodeInvalidRequest:    http.StatusBadRequest,
	CodeInvalidParams:     http.StatusBadRequest,
	CodeInvalidClientID:   http.StatusBadRequest,
	CodeInvalidCursor:     http.StatusBadRequest,
	CodeRouteNotFound:     http.StatusNotFound,
	CodeMethodNotFound:    http.StatusNotFound,
	CodeNotSupported:      http.StatusNotImplemented,
	CodeRequestCancelled:  http.StatusRequestTimeout,
	CodeWorkspaceMismatch: http.StatusMisdirectedRequest,

	CodeBodyTooLarge:      http.StatusRequestEntityTooLarge,
	CodeBodyTimeout:       http.StatusRequestTimeout,
	CodeMemoryLimit:       http.StatusServiceUnavailable,
	CodeNestingTooDeep:    http.StatusBadRequest,
	CodeBatchNotSupported: http.StatusNotImplemented,
	CodeSessionLimit:      http.StatusServiceUnavailable,
	CodeConnectionLimit:   http.StatusServiceUnavailable,
	CodeSubscriberLimit:   http.StatusTooManyRequests,
	CodeRequestLimit:      http.StatusTooManyRequests,
	CodePromptQueueFull:   http.StatusServiceUnavailable,
	CodeBudgetExceeded:    http.StatusPaymentRequired,
	CodeTerminalLimit:     http.StatusTooManyRequests,

	CodeConnectionNotFound:     http.StatusNotFound,
	CodeSessionNotFound:        http.StatusNotFound,
	CodeSessionIDConflict:      http.StatusConflict,
	CodeSessionNotRestorable:   http.StatusConflict,
	CodeSessionClosed:          http.StatusConflict,
	CodeInvalidSessionID:       http.StatusBadRequest,
	CodeInvalidSessionScope:    http.StatusBadRequest,
	CodeInvalidMetadata:        http.StatusBadRequest,
	CodeInvalidModel:           http.StatusBadRequest,
	CodeInvalidApprovalMode:    http.StatusBadRequest,
	CodeInvalidDeadline:        http.StatusBadRequest,
	CodeInvalidPromptID:        http.StatusBadRequest,
	CodePromptNotFound:         http.StatusNotFound,
	CodeIdempotencyKeyConflict: http.StatusConflict,
	CodePermissionNotFound:     http.StatusNotFound,
	CodePermissionForbidden:    http.StatusForbidden,
	CodeInvalidOptionID:        http.StatusBadRequest,
	CodeClientGone:             http.StatusBadGateway,
	CodeTurnIdleTimeout:        http.StatusGatewayTimeout,
	CodePromptDeadline:         http.StatusGatewayTimeout,
	CodeTerminalNotFound:       http.StatusNotFound,

	CodeAgentError:       http.StatusBadGateway,
	CodeAgentUnavailable: http.StatusBadGateway,
	CodeAgentDied:        http.StatusBadGateway,
	CodeAgentTimeout:     http.StatusGatewayTimeout,
	CodeDaemonDraining:   http.StatusServiceUnavailable,
	CodeDaemonShutdown:   http.StatusServiceUnavailable,
	CodeDaemonRestarted:  http.StatusInternalServerError,

	CodeTurnOutcomeUnknown: http.StatusGone,

	CodeWorkspaceAsleep:      http.StatusServiceUnavailable,
	CodeWorkspaceSuspended:   http.StatusServiceUnavailable,
	CodeWorkspaceUnavailable: http.StatusServiceUnavailable,

	CodeParseError:       http.StatusBadRequest,
	CodePathOutside:      http.StatusBadRequest,
	CodeSymlinkEscape:    http.StatusBadRequest,
	CodePermissionDenied: http.StatusForbidden,
	CodePathNotFound:     http.StatusNotFound,
	CodeFileTooLarge:     http.StatusRequestEntityTooLarge,
	CodeFileExists:       http.StatusConflict,
	CodeHashMismatch:     http.StatusConflict,
	CodeBinaryFile:       http.StatusUnprocessableEntity,
	CodeTextNotFound:     http.StatusUnprocessableEntity,
	CodeAmbiguousText:    http.StatusUnprocessableEntity,
	CodeIOError:          http.StatusServiceUnavailable,

	CodeInvalidScope:      http.StatusBadRequest,
	CodeInvalidMode:       http.StatusBadRequest,
	CodeContentTooLarge:   http.StatusBadRequest,
	CodeInitConflict:      http.StatusConflict,
	CodeInitSymlink:       http.StatusBadRequest,
	CodeInvalidToolName:   http.StatusBadRequest,
	CodeInvalidSettings:   http.StatusConflict,
	CodeInvalidEntryIndex: http.StatusBadRequest,
	CodeMCPServerNotFound: http.StatusNotFound,
	CodeMCPRestartFailed:  http.StatusBadGateway,

	CodeCommandNotFound:  http.StatusNotFound,
	CodeCommandLimit:     http.StatusTooManyRequests,
	CodeInvalidBranch:    http.StatusBadRequest,
	CodeCheckoutChanged:  http.StatusConflict,
	CodeBranchConflict:   http.StatusConflict,
	CodePushRejected:     http.StatusUnprocessableEntity,
	CodePushFailed:       http.StatusBadGateway,
	CodeExportFailed:     http.StatusUnprocessableEntity,
	CodePortForbidden:    http.StatusForbidden,
	CodePortNotListening: http.StatusConflict,

	CodeCheckpointsUnavailable: http.StatusConflict,
	CodeTurnNotFound:           http.StatusNotFound,
	CodeTurnRunning:            http.StatusConflict,
	CodeTurnAlreadyUndone:      http.StatusConflict,
	CodeUndoConflict:           http.StatusConflict,
	CodeUndoAmbiguous:          http.StatusConflict,
	CodeSyncResetRequired:      http.StatusConflict,
	CodeDiffTooLarge:           http.StatusRequestEntityTooLarge,

	CodeInvalidConfig:       http.StatusUnprocessableEntity,
	CodeInvalidSubagentName: http.StatusBadRequest,
	CodeSubagentNotFound:    http.StatusNotFound,
	CodeSubagentExists:      http.StatusConflict,
	CodeSubagentReadOnly:    http.StatusForbidden,

	CodeUnsupportedProvider: http.StatusBadRequest,
	CodeDeviceFlowNotFound:  http.StatusNotFound,
	CodeUpstreamError:       http.StatusBadGateway,
	CodeExpiredToken:        http.StatusBadRequest,
	CodeAccessDenied:        http.StatusForbidden,
	CodeInvalidGrant:        http.StatusBadRequest,
	CodePersistFailed:       http.StatusInternalServerError,
}
