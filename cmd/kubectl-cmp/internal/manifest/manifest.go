// Package manifest reads issuers that are not applied yet, with the Secrets and ConfigMaps beside them.
package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// maxFileSize is ample for a rendered chart.
const maxFileSize = 32 << 20

// Manifest holds the objects of some files. Kinds that an issuer does not read are passed over.
type Manifest struct {
	Issuers    []Issuer
	secrets    []*corev1.Secret
	configMaps []*corev1.ConfigMap
}

// Issuer is an issuer as a file has it.
type Issuer struct {
	v1alpha1.Issuer
	File string
	// Unknown are the fields that the API server would refuse.
	Unknown []error
}

// IsFileName reports whether a name is one that kubectl would read in a folder.
func IsFileName(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

// Read reads files, the manifests directly in folders, and for "-" stdin.
func Read(paths []string, stdin io.Reader) (*Manifest, error) {
	m := &Manifest{}
	for _, path := range paths {
		files := []string{path}
		if children, err := os.ReadDir(path); err == nil {
			files = nil
			for _, child := range children {
				if IsFileName(child.Name()) && !child.IsDir() {
					files = append(files, filepath.Join(path, child.Name()))
				}
			}
		}
		for _, file := range files {
			if err := m.readFile(file, stdin); err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
		}
	}
	return m, nil
}

func (m *Manifest) readFile(path string, input io.Reader) error {
	if path == "-" {
		path = "standard input"
	} else {
		file, err := os.Open(path)
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			return cause.Err
		}
		defer file.Close()
		input = file
	}
	limited := &io.LimitedReader{R: input, N: maxFileSize}
	decoder := yaml.NewYAMLOrJSONDecoder(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)), 4096)
	for {
		var document json.RawMessage
		err := decoder.Decode(&document)
		switch {
		case limited.N == 0:
			return fmt.Errorf("it is larger than %d MiB, too large to be a manifest", maxFileSize>>20)
		case errors.Is(err, io.EOF):
			return nil
		case err == nil:
			err = m.add(path, document, true)
		}
		if err != nil {
			return err
		}
	}
}

func (m *Manifest) add(file string, document []byte, mayBeList bool) error {
	var head struct {
		metav1.PartialObjectMetadata
		Items []json.RawMessage
	}
	if len(document) > 0 && json.Unmarshal(document, &head) != nil {
		return errors.New("it holds something other than Kubernetes objects")
	}
	var err error
	switch issuer := v1alpha1.NewIssuer(head.Kind); {
	case issuer != nil && head.APIVersion != v1alpha1.GroupVersion.String():
		err = fmt.Errorf("write apiVersion: %s", v1alpha1.GroupVersion)
	case issuer != nil:
		err = json.Unmarshal(document, issuer)
		m.Issuers = append(m.Issuers, Issuer{Issuer: issuer, File: file, Unknown: unknownFields(document)})
	case head.APIVersion != "v1":
	case head.Kind == "Secret":
		err = m.addSecret(document)
	case head.Kind == "ConfigMap":
		configMap := &corev1.ConfigMap{}
		m.configMaps, err = append(m.configMaps, configMap), json.Unmarshal(document, configMap)
	case head.Kind == "List" && mayBeList:
		for _, item := range head.Items {
			err = cmp.Or(err, m.add(file, item, false))
		}
		return err
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", head.Kind, head.Name, err)
	}
	return nil
}

func (m *Manifest) addSecret(document []byte) error {
	secret := &corev1.Secret{}
	if json.Unmarshal(document, secret) != nil { // The decoder's error may quote a value.
		return errors.New("each value under data must be base64, and each under stringData text, in quotation marks if it is a number")
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, text := range secret.StringData {
		secret.Data[key] = []byte(text)
	}
	m.secrets = append(m.secrets, secret)
	return nil
}

// unknownFields leaves a value of the wrong type to validation, which says what to write there.
func unknownFields(document []byte) []error {
	type plainSpec v1alpha1.IssuerSpec // It lacks the decoder that forgives.
	var object struct {
		metav1.TypeMeta
		Metadata json.RawMessage `json:"metadata"`
		Spec     plainSpec       `json:"spec"`
		Status   json.RawMessage `json:"status"`
	}
	unknown, _ := strictjson.UnmarshalStrict(document, &object)
	return unknown
}

// SecretNamespace is the first that a Secret in the files names, or "". held is false if they hold no Secret.
func (m *Manifest) SecretNamespace() (namespace string, held bool) {
	for _, secret := range m.secrets {
		namespace = cmp.Or(namespace, secret.Namespace)
	}
	return namespace, len(m.secrets) > 0
}

// Reader reads Secrets and ConfigMaps from the files, and those that the files lack from the cluster, which may be nil.
func (m *Manifest) Reader(cluster client.Reader) client.Reader { return reader{cluster, m} }

type reader struct {
	client.Reader
	files *Manifest
}

func (r reader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	switch into := object.(type) {
	case *corev1.Secret:
		if secret, found := find(r.files.secrets, key); found {
			secret.DeepCopyInto(into)
			return nil
		}
	case *corev1.ConfigMap:
		if configMap, found := find(r.files.configMaps, key); found {
			configMap.DeepCopyInto(into)
			return nil
		}
	}
	if r.Reader == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	return r.Reader.Get(ctx, key, object, options...)
}

// find takes the last of a name, as kubectl apply would leave it. An object without a namespace is in any.
func find[Object client.Object](objects []Object, key client.ObjectKey) (found Object, ok bool) {
	for _, object := range objects {
		if object.GetName() == key.Name && cmp.Or(object.GetNamespace(), key.Namespace) == key.Namespace {
			found, ok = object, true
		}
	}
	return found, ok
}
