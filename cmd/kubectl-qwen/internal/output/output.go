// Package output writes results as tables, JSON or YAML, with control characters escaped.
package output

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
)

// Format is the value of the flag --output.
type Format struct{ *cli.EnumFlag }

// AddFormatFlag adds --output, which accepts json, yaml and extraFormats.
func AddFormatFlag(cmd *cobra.Command, extraFormats ...string) Format {
	return Format{cli.AddEnumFlag(cmd, "output", "o", "Output format", append([]string{"json", "yaml"}, extraFormats...)...)}
}

// IsStructured reports whether the format is JSON or YAML.
func (f Format) IsStructured() bool { return f.Value == "json" || f.Value == "yaml" }

// WriteObject writes a Kubernetes object as JSON or YAML.
func (f Format) WriteObject(out io.Writer, object any) error {
	encoded, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return f.writeDocument(out, encoded)
}

// WritePayload writes a value of package wire as JSON or YAML.
func (f Format) WritePayload(out io.Writer, payload any) error {
	encoded, err := wire.Marshal(payload)
	if err != nil {
		return err
	}
	return f.writeDocument(out, encoded)
}

func (f Format) writeDocument(out io.Writer, encoded []byte) error {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	if err != nil {
		return err
	}
	if encoded, err = json.MarshalIndent(value, "", "    "); err != nil {
		return err
	}
	// Escape before the conversion too, because the YAML library rejects raw control characters.
	encoded = []byte(termescape.EscapeText(string(encoded)) + "\n")
	if f.Value == "yaml" {
		if encoded, err = yaml.JSONToYAML(encoded); err != nil {
			return err
		}
	}
	_, err = io.WriteString(out, termescape.EscapeText(string(encoded)))
	return err
}

// EventWriter is a transcript.Display that writes one JSON line or one YAML document per event.
type EventWriter struct {
	Format Format
	Out    io.Writer
}

// PrintEvent implements transcript.Display.
func (w EventWriter) PrintEvent(event wire.Event) error {
	envelope := event.AppendEnvelope(nil)
	if w.Format.Value == "yaml" {
		fmt.Fprintln(w.Out, "---")
		return w.Format.writeDocument(w.Out, envelope)
	}
	_, err := fmt.Fprintln(w.Out, termescape.EscapeText(string(envelope)))
	return err
}

// EndLine implements transcript.Display.
func (EventWriter) EndLine() error { return nil }

// WriteTable writes rows as aligned columns.
func WriteTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = termescape.EscapeLine(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// FormatAge formats the time since start as kubectl does.
func FormatAge(start time.Time) string { return duration.HumanDuration(max(0, time.Since(start))) }
