package v1alpha1

import (
	"bytes"
	"os"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/yaml"
)

func TestStoredObjectsOpenWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/stored-v1alpha1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	scheme := runtime.NewScheme()
	if err := AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for document := range bytes.SplitSeq(stored, []byte("---\n")) {
		object, _, err := decoder.Decode(document, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		written, _ := yaml.Marshal(object)
		got, _ := yaml.YAMLToJSON(written)
		if want, _ := yaml.YAMLToJSON(document); !bytes.Equal(got, want) {
			t.Errorf("read back as\n%s\nwant\n%s", got, want)
		}
	}
}
