package explain

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
	"github.com/cmp-issuer/cmp-issuer/signer/ca/trust"
	"github.com/cmp-issuer/cmp-issuer/signer/keyfile"
)

// maxFileSize is ample for every public root in one file.
const maxFileSize = 16 << 20

// passwordVariable holds the password of PKCS #12 files. In a flag, other users of the machine would see it.
const passwordVariable = "PKCS12_PASSWORD"

var certificateExtensions = []string{".pem", ".crt", ".cer", ".cert", ".der", ".p7b", ".p7c"}

// Files are the certificates found in files, each once. No private key is kept.
type Files struct {
	all         []*Entry
	byDER       map[string]*Entry
	authorities []*x509.Certificate
	failures    []error
	parse       func(data []byte) ([]*x509.Certificate, error)
}

// HasCertificateExtension reports whether a file's name promises a certificate.
func HasCertificateExtension(path string) bool {
	return slices.Contains(certificateExtensions, strings.ToLower(filepath.Ext(path)))
}

// ReadFiles reads files, the files directly in folders, and for "-" stdin.
func ReadFiles(paths []string, stdin io.Reader) *Files {
	return readFiles(paths, stdin, keyfile.Certificates)
}

func readFiles(paths []string, stdin io.Reader, parse func([]byte) ([]*x509.Certificate, error)) *Files {
	f := &Files{byDER: map[string]*Entry{}, parse: parse}
	for _, path := range paths {
		if path == "-" {
			data, err := readBounded(stdin)
			f.add("standard input", data, err, true)
		} else if info, err := os.Stat(path); err == nil && info.IsDir() {
			f.addFolder(path)
		} else {
			data, err := readFile(path)
			f.add(path, data, err, true)
		}
	}
	return f
}

// ReadTrust reads anchors from files and folders. Like an issuer, it passes over those that it cannot use.
func ReadTrust(paths []string, stdin io.Reader) (*Trust, error) {
	f := readFiles(paths, stdin, func(data []byte) ([]*x509.Certificate, error) {
		bundle, err := trust.ParseBundle(data)
		if err != nil {
			return nil, err
		}
		return bundle.Certificates, nil
	})
	var anchors []*x509.Certificate
	for _, entry := range f.all {
		anchors = append(anchors, entry.leaf())
	}
	return newTrust("--ca", anchors), errors.Join(f.failures...)
}

func (f *Files) addFolder(folder string) {
	children, err := os.ReadDir(folder)
	found := false
	// Links come last, so that a certificate goes by the name of its own file.
	slices.SortStableFunc(children, func(a, b fs.DirEntry) int { return int(a.Type()&fs.ModeSymlink) - int(b.Type()&fs.ModeSymlink) })
	for _, child := range children {
		path := filepath.Join(folder, child.Name())
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			continue
		}
		data, err := readFile(path)
		onlyOtherBlocks := bytes.Contains(data, []byte("-----BEGIN ")) && !bytes.Contains(data, []byte("CERTIFICATE-----"))
		expected := HasCertificateExtension(path) && !onlyOtherBlocks && !strings.HasPrefix(child.Name(), ".")
		found = f.add(path, data, err, expected) || expected || found
	}
	if err == nil && !found {
		err = errors.New("no file in this folder holds a certificate; its subfolders are not searched")
	}
	if err != nil {
		f.fail(folder, err)
	}
}

// add reports whether the file holds a certificate. That it does not is a failure only if one is expected.
func (f *Files) add(path string, data []byte, err error, expected bool) bool {
	var certificates []*x509.Certificate
	if err == nil {
		certificates, err = f.parse(data)
	}
	if errors.Is(err, keyfile.ErrPKCS12) {
		certificates, err = pkcs12Certificates(data)
	}
	if err != nil && expected {
		f.fail(path, err)
	}
	var bundled []*x509.Certificate
	var entries []*Entry
	for _, certificate := range certificates {
		entry := f.byDER[string(certificate.Raw)]
		if entry == nil {
			entry = &Entry{chain: []*x509.Certificate{certificate}}
			f.all, f.byDER[string(certificate.Raw)] = append(f.all, entry), entry
			if isCA(certificate) {
				f.authorities = append(f.authorities, certificate)
			}
		}
		if entries = append(entries, entry); isCA(certificate) {
			bundled = append(bundled, entry.leaf())
		}
	}
	source := screen.Text(path)
	for _, entry := range entries {
		if !slices.Contains(entry.Sources, source) {
			entry.Sources = append(entry.Sources, source)
		}
		if entry.bundled == nil {
			entry.bundled = bundled
		}
	}
	return err == nil
}

func pkcs12Certificates(data []byte) ([]*x509.Certificate, error) {
	_, certificates, err := keyfile.PKCS12(data, []byte(os.Getenv(passwordVariable)))
	if errors.Is(err, keyfile.ErrPassword) {
		return nil, fmt.Errorf("it is a PKCS #12 file; put its password in the environment variable %s", passwordVariable)
	}
	return certificates, err
}

func (f *Files) fail(path string, err error) {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	f.failures = append(f.failures, fmt.Errorf("%s: %w", path, err))
}

// entries are the leaves or, among nothing but CAs, those that signed none of the others.
func (f *Files) entries() []*Entry {
	if len(f.all) > len(f.authorities) {
		return slices.DeleteFunc(slices.Clone(f.all), func(e *Entry) bool { return isCA(e.leaf()) })
	}
	issuers := map[string]bool{}
	for _, authority := range f.authorities {
		issuers[string(authority.RawIssuer)] = issuers[string(authority.RawIssuer)] || !isSelfIssued(authority)
	}
	return slices.DeleteFunc(slices.Clone(f.all), func(e *Entry) bool { return issuers[string(e.leaf().RawSubject)] })
}

// ReadInput reads a file of bounded size, or for "-" stdin.
func ReadInput(path string, stdin io.Reader) ([]byte, error) {
	if path == "-" {
		return readBounded(stdin)
	}
	return readFile(path)
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readBounded(file)
}

func readBounded(reader io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(reader, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("it is larger than %d MiB, too large to be a file of certificates", maxFileSize>>20)
	}
	return data, err
}
