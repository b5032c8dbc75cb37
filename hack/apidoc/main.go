// Command apidoc writes the API reference, as Markdown, from the CRDs that the Go types generate.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type schema = apiextensionsv1.JSONSchemaProps

func main() {
	issuer, clusterIssuer := load("cmpissuers"), load("cmpclusterissuers")
	fmt.Print("<!-- Generated from apis/v1alpha1 by `make generate`. -->\n\n# API reference\n\n" +
		"API version `cmp-issuer.io/v1alpha1`. `kubectl explain cmpissuer.spec --recursive` shows the same.\n")
	fmt.Printf("\n## CMPIssuer and CMPClusterIssuer\n\n%s\n\n%s\n", oneLine(issuer.Description), oneLine(clusterIssuer.Description))
	describe(issuer)
	for _, name := range []string{"CMPTransaction", "IssuedCertificate", "CMPRevocation"} {
		kind := load(strings.ToLower(name) + "s")
		fmt.Printf("\n## %s\n\n%s\n", name, oneLine(kind.Description))
		describe(kind)
	}
}

func load(plural string) schema {
	data, err := os.ReadFile("config/crd/cmp-issuer.io_" + plural + ".yaml")
	if err != nil {
		log.Fatal(err)
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(data, &crd); err != nil {
		log.Fatal(err)
	}
	return *crd.Spec.Versions[0].Schema.OpenAPIV3Schema
}

func describe(kind schema) {
	for _, part := range []string{"spec", "status"} {
		fmt.Printf("\n### %s\n\n| Field | Type | Meaning |\n|---|---|---|\n", part)
		rows("", kind.Properties[part])
	}
}

func rows(prefix string, object schema) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field := object.Properties[name]
		kind := typeOf(field)
		if slices.Contains(object.Required, name) {
			kind += ", required"
		}
		fmt.Printf("| `%s%s` | %s | %s |\n", prefix, name, kind, oneLine(field.Description))
		if _, isStatus := field.Properties["phase"]; !isStatus { // A CMPTransaction's is listed once.
			rows(prefix+name+".", field)
		}
		if field.Items != nil && name != "conditions" { // Conditions are Kubernetes' own.
			rows(prefix+name+"[].", *field.Items.Schema)
		}
	}
}

func typeOf(field schema) string {
	var values []string
	for _, value := range field.Enum {
		values = append(values, "`"+strings.Trim(string(value.Raw), `"`)+"`")
	}
	switch {
	case values != nil:
		return strings.Join(values, ", ")
	case field.Items != nil:
		return "list of " + typeOf(*field.Items.Schema)
	case field.Type == "": // It is schemaless only so that a number may stand for its text.
		return "string"
	case field.Format == "byte":
		return "base64"
	case field.Format == "date-time":
		return "time"
	}
	return field.Type
}

func oneLine(text string) string {
	return strings.NewReplacer("<", "&lt;", "|", `\|`).Replace(strings.Join(strings.Fields(text), " "))
}
