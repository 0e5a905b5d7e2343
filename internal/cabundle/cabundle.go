// Package cabundle adds certificate authorities to those of the container image.
//
// git, curl and Python read one bundle file, which replaces their default. So
// the additional certificates must be written to a file together with the image's.
package cabundle

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"qwenworkspace.dev/qwen-workspaces/internal/textdecode"
)

// systemBundlePaths are the locations of the bundle in Debian, Alpine and distroless, in Red Hat, and in SUSE images.
var systemBundlePaths = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}

// Merge writes the image's bundle and the PEM certificates of extraPath to outputPath.
// If extraPath is invalid it still writes the image's bundle, so that public servers stay trusted.
func Merge(extraPath, outputPath string) error {
	system, err := readSystemBundle()
	if err != nil {
		return err
	}
	extra, err := readCertificates(extraPath)
	return errors.Join(err, os.WriteFile(outputPath, append(extra, system...), 0o600))
}

// readCertificates returns the certificates of the file at path, without any other content.
func readCertificates(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var certificates []byte
	for block, rest := pem.Decode(textdecode.Decode(content)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if certificates == nil {
		return nil, fmt.Errorf("%s contains no PEM certificate", path)
	}
	return certificates, nil
}

// readSystemBundle returns nil for an image that has no bundle.
func readSystemBundle() ([]byte, error) {
	for _, path := range systemBundlePaths {
		if content, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
			return content, err
		}
	}
	return nil, nil
}
