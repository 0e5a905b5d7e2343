// Package monitoring checks the chart's alert rules and dashboard with promtool,
// and against the metrics that the operator and a real daemon export.
package monitoring
