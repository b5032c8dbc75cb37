package validation

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

const (
	exampleURL   = "https://ca.example.com/.well-known/cmp"
	maxURLLength = 2048
)

// namedURL is one of an endpoint's URLs, with the name of its field.
type namedURL struct{ field, text string }

func urlsOf(endpoint *v1alpha1.Endpoint) []namedURL {
	all := []namedURL{{"url", endpoint.URL}, {"renewalUrl", endpoint.RenewalURL}, {"backupUrl", endpoint.BackupURL}}
	return slices.DeleteFunc(all, func(u namedURL) bool { return u.text == "" })
}

func (u namedURL) plainHTTP() bool { return strings.HasPrefix(strings.ToLower(u.text), "http://") }

// problem never quotes the URL or the parser's error, as either may hold a password.
func (u namedURL) problem() string {
	parsed, err := url.Parse(u.text)
	switch {
	case len(u.text) > maxURLLength:
		return "is too long: use at most " + strconv.Itoa(maxURLLength) + " bytes"
	case err != nil || strings.ContainsAny(u.text, " \t"):
		return "is not a URL: write it like " + exampleURL + ", with a numeric port if any, and a space as %20"
	case parsed.Scheme != "http" && parsed.Scheme != "https":
		return "must start with https:// or http://, like " + exampleURL
	case parsed.User != nil:
		return "holds a user name or password, which every reader of the issuer would see: " +
			"remove it, and authenticate with spec.protection or a TLS client certificate"
	case parsed.Hostname() == "":
		return "names no host: write it like " + exampleURL
	case strings.Contains(u.text, "#"):
		return "has a #fragment, which is never sent: remove it, or write # as %23"
	}
	if port, err := strconv.ParseUint(parsed.Port(), 10, 16); parsed.Port() != "" && (err != nil || port == 0) {
		return "has an impossible port: use one from 1 to 65535"
	}
	return ""
}

func endpoint(path *field.Path, spec *v1alpha1.IssuerSpec) field.ErrorList {
	var errs field.ErrorList
	if spec.Endpoint.URL == "" {
		errs = append(errs, field.Required(path.Child("url"), "give the CA's CMP address, like "+exampleURL))
	}
	for _, u := range urlsOf(&spec.Endpoint) {
		if problem := u.problem(); problem != "" {
			errs = append(errs, field.Invalid(path.Child(u.field), field.OmitValueType{}, problem))
		}
	}
	if spec.Endpoint.RenewalURL != "" {
		errs = append(errs, onlyWithKUR(path.Child("renewalUrl"), &spec.Protocol)...)
	}
	return slices.Concat(errs,
		duration(path.Child("timeout"), spec.Endpoint.Timeout),
		between(path.Child("maxResponseSize"), spec.Endpoint.MaxResponseSize, 1<<10, 10<<20),
		between(path.Child("maxConcurrentRequests"), spec.Endpoint.MaxConcurrentRequests, 1, 1024),
	)
}

func transport(path *field.Path, spec *v1alpha1.IssuerSpec) field.ErrorList {
	tls := spec.Transport.TLS
	if tls == nil || *tls == (v1alpha1.TLS{}) {
		return nil
	}
	errs := slices.Concat(
		anchors(path, tls.CASecretRef, tls.CAConfigMapRef, "the root of the server's TLS certificate"),
		oneOf(path.Child("maxVersion"), tls.MaxVersion, v1alpha1.TLSVersion12, v1alpha1.TLSVersion13))
	if ref := tls.ClientCertificateSecretRef; ref != nil {
		errs = append(errs, secretName(path.Child("clientCertificateSecretRef"), ref.Name, "tls.crt and tls.key")...)
	}
	urls := urlsOf(&spec.Endpoint)
	if len(urls) > 0 && !slices.ContainsFunc(urls, func(u namedURL) bool { return !u.plainHTTP() }) {
		errs = append(errs, field.Forbidden(path,
			"every URL in spec.endpoint is plain http, so TLS would never be used: change one to https, or remove this field"))
	}
	return errs
}
