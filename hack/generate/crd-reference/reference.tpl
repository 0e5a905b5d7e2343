{{- /* crd-ref-docs starts at gvList. Each kind gets one list of its spec's field paths. */ -}}
{{- define "gvList" -}}
# Resource reference

```sh
kubectl explain qwenworkspace.spec.git    # Types and validation
kubectl explain qwenworkspace.status
```

Each field below is under `spec`, in API version `qwenworkspace.dev/v1alpha1`.
{{ range $version := . }}{{ range $kind := concat (list "QwenWorkspace") (without (reverse $version.SortedKinds) "QwenWorkspace") }}
{{- $type := $version.TypeForKind $kind }}
## {{ $kind }}

{{ template "doc" dict "name" "" "text" $type.Doc }}
{{ range $type.Members }}
{{- if eq .Name "status" }}
`status` has {{ range $index, $field := .Type.Members }}{{ if $index }}, {{ end }}`{{ $field.Name }}`{{ end }}.
{{ else if and (eq .Name "spec") (or (eq $kind "QwenWorkspace") (ne .Type.Name "QwenWorkspaceSpec")) }}
{{ template "fields" dict "type" .Type "prefix" "" }}
{{- end }}{{ end }}{{ end }}{{ end }}
{{- end -}}

{{- define "fields" -}}
{{- $prefix := .prefix -}}
{{- range .type.Members -}}
{{- $path := print $prefix .Name -}}
{{- $type := .Type }}{{ if $type.UnderlyingType }}{{ if $type.UnderlyingType.Members }}{{ $type = $type.UnderlyingType }}{{ end }}{{ end -}}
{{- $isExpanded := and $type.Members (hasSuffix "api/v1alpha1" $type.Package) (ne $type.Name "QwenWorkspaceSpec") (not (hasPrefix "Secret" $type.Name)) -}}
{{- if .Doc }}- `{{ $path }}` {{ template "doc" dict "name" .Name "text" .Doc }}
{{- range .Validation }}{{ if hasPrefix "Enum: " . }} Values: {{ regexReplaceAll "^Enum: \\[(.*)\\]$" . "${1}" | replace " " ", " }}.{{ end }}{{ end }}
{{- if .Default }} Default: `{{ .Default }}`.{{ end }}
{{ end -}}
{{- if $isExpanded }}{{ template "fields" dict "type" $type "prefix" (print $path ".") }}{{ end -}}
{{- end -}}
{{- end -}}

{{- /* A Go comment starts with the field's name, which the path replaces. */ -}}
{{- define "doc" -}}
{{- regexReplaceAll (printf "(?i)^%s,? " .name) (regexReplaceAll "\\s+" (trim .text) " ") "" -}}
{{- end -}}
