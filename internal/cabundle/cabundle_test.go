package cabundle

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func encodePEM(blockType, content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: []byte(content)}))
}

// mergeText merges extra with the image's bundle system, which is absent if empty.
func mergeText(t *testing.T, system, extra string) (string, error) {
	dir, originalPaths := t.TempDir(), systemBundlePaths
	systemBundlePaths = []string{filepath.Join(dir, "absent.crt"), filepath.Join(dir, "system.crt")}
	t.Cleanup(func() { systemBundlePaths = originalPaths })
	if system != "" {
		testutil.WriteFile(t, systemBundlePaths[1], system)
	}
	extraPath, outputPath := filepath.Join(dir, "ca.crt"), filepath.Join(dir, "bundle.crt")
	testutil.WriteFile(t, extraPath, extra)
	err := Merge(extraPath, outputPath)
	return string(testutil.Must(os.ReadFile(outputPath))), err
}

func TestBundleContainsTheExtraAndTheSystemCertificates(t *testing.T) {
	system, extra := encodePEM("CERTIFICATE", "public"), encodePEM("CERTIFICATE", "root")+encodePEM("CERTIFICATE", "intermediate")
	for name, variant := range map[string]string{
		"clean":                   extra,
		"BOM and CRLF":            "\uFEFF" + strings.ReplaceAll(extra, "\n", "\r\n"),
		"no final newline":        strings.TrimSpace(extra),
		"comment and private key": "# Corporate CA\n" + extra + encodePEM("PRIVATE KEY", "secret"),
	} {
		testutil.ExpectEqual(t, name, testutil.Must(mergeText(t, system, variant)), extra+system)
	}
	testutil.ExpectEqual(t, "image without a bundle", testutil.Must(mergeText(t, "", extra)), extra)
}

func TestFileWithoutACertificateIsRejected(t *testing.T) {
	for _, extra := range []string{"", "\x30\x82 DER", encodePEM("PRIVATE KEY", "secret")} {
		bundle, err := mergeText(t, "system", extra)
		if err == nil || !strings.Contains(err.Error(), "ca.crt contains no PEM certificate") {
			t.Errorf("error for %q = %v", extra, err)
		}
		testutil.ExpectEqual(t, "bundle", bundle, "system")
	}
}
