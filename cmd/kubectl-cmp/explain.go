package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/explain"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/screen"
)

const formatTimeline, formatTable = "timeline", "table"

type explainOptions struct {
	explain.Options
	connection         *connection
	files, anchors     []string
	all, allNamespaces bool
	selector           labels.Selector
	format             *choice
}

func explainCommand(connection *connection) *cobra.Command {
	o := &explainOptions{connection: connection, Options: explain.Options{Now: time.Now()}}
	command := &cobra.Command{
		Use:   "explain (NAME | certificate/NAME | secret/NAME | csr/NAME | FILE | FOLDER)...",
		Short: "Verify certificates, draw them on a time line, and say why each lasts as long as it does",
		Long: `Verify certificates, draw them with their CAs on a time line, and say why each lasts as long as it
does. For a Certificate, also give the next operation and whatever would block it.

An argument is a file or folder if one of that name exists, and otherwise a Certificate. Files need
no cluster, and the private keys in them are never printed. The certificates of one holder are shown
together; more than four holders make a table, unless you ask for -o timeline. Times are in UTC.`,
		Example: `  # Why do this node's certificates last 30, 24 and 22 days?
  kubectl cmp explain /var/lib/kubelet/pki

  # The same, against the CAs that you trust and the lifetime that is configured
  kubectl cmp explain /var/lib/kubelet/pki/kubelet-client-*.pem --ca ca.crt --duration 720h

  # A Certificate and its next renewal
  kubectl cmp explain -n shop web

  # A Secret
  kubectl cmp explain -n shop secret/web-tls

  # A kubelet's request, issued or not
  kubectl cmp explain csr/csr-x7k2p

  # Every Certificate in the cluster
  kubectl cmp explain -A`,
		ValidArgsFunction: connection.completeTargets(1, explainedKinds...),
		RunE:              o.run,
	}
	flags := command.Flags()
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "A PEM or DER `file`, a folder of them, or - for standard input")
	flags.StringArrayVar(&o.anchors, "ca", nil, "A `file` or folder of the CAs to verify against, with any intermediates that are missing")
	flags.BoolVar(&o.all, "all", false, `Explain every Certificate in the namespace, or after "secrets" every TLS Secret`)
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "Like --all, in every namespace")
	flags.FuncP("selector", "l", "Like --all, but only those with these `labels`, such as app=web", func(text string) (err error) {
		o.selector, err = labels.Parse(text)
		return err
	})
	addParsed(command, &o.Asked, "duration", "The `lifetime` that was asked for, such as 720h or 30d (default: a Certificate's spec.duration)", parseDuration)
	addParsed(command, &o.Window, "window", "The rotation window in `percent` of the lifetime (default: 70-90 for a kubelet's certificate)", parseWindow)
	addParsed(command, &o.Now, "at", "Judge as of this `time`, such as 2026-10-01, not now", parseTime)
	o.format = addChoice(command, "output", "o", "Output format", "", formatTimeline, formatTable, formatJSON)
	return command
}

func (o *explainOptions) run(command *cobra.Command, args []string) (err error) {
	listing := o.all || o.allNamespaces || o.selector != nil
	// After a kind, as in "secret web-tls", come only names. But "certs" may be a folder.
	onlyNames := listing || len(args) > 1 && isKind(args[0]) && !isPath(args[0])
	var names []string
	for _, arg := range args {
		if !onlyNames && isPath(arg) {
			o.files = append(o.files, arg)
		} else {
			names = append(names, arg)
		}
	}
	if len(o.files)+len(names) == 0 && !listing {
		return errors.New("name a Certificate, a Secret, a file or a folder, or use --all\nsee 'kubectl cmp explain --help'")
	}
	if len(o.anchors) > 0 {
		if o.Trust, err = explain.ReadTrust(o.anchors, command.InOrStdin()); err != nil {
			return fmt.Errorf("--ca %w", err)
		}
	}
	var entries []*explain.Entry
	var failures []error
	if len(names) > 0 || listing {
		if entries, failures, err = o.fromCluster(command.Context(), names, listing); err != nil {
			return err
		}
	}

	report := explain.New(explain.ReadFiles(o.files, command.InOrStdin()), entries, failures, o.Options)
	err = write(command, o.format, report, func(out *screen.Screen) {
		switch {
		case len(report.Certificates)+len(report.Errors) == 0:
			command.PrintErrln("Nothing was found to explain.")
		case o.format.value == formatTable, o.format.value == "" && (report.Crowded() || listing):
			report.WriteTable(out)
		default:
			report.WriteTimelines(out)
		}
	})
	switch {
	case err != nil:
		return err
	case len(report.Errors) > 0:
		return errors.New(strings.Join(report.Errors, "\n"))
	case report.Troubled():
		return &findingError{}
	}
	return nil
}

func isKind(arg string) bool {
	return !strings.Contains(arg, "/") && slices.Contains(explainedKinds, kube.Kind(arg))
}

// isPath also takes what can only have been meant as one, so that its error is about a file.
func isPath(arg string) bool {
	if _, err := os.Lstat(arg); err == nil || arg == "-" {
		return true
	}
	word, _, nested := strings.Cut(filepath.ToSlash(arg), "/")
	return explain.HasCertificateExtension(arg) || nested && kube.Kind(word) == "" || strings.ContainsAny(arg, "*?")
}

func (o *explainOptions) fromCluster(ctx context.Context, names []string, listing bool) ([]*explain.Entry, []error, error) {
	cluster, err := o.connection.connect()
	if err != nil {
		return nil, nil, err
	}
	var objects []client.Object
	var failures []error
	if listing {
		objects, err = o.list(ctx, cluster, names)
	} else {
		objects, failures, err = getHolders(ctx, cluster, names)
	}
	if err != nil {
		return nil, nil, err
	}
	entries, more := (&explain.Objects{Cluster: cluster, Now: o.Now}).Entries(ctx, objects)
	return entries, append(failures, more...), nil
}

func getHolders(ctx context.Context, cluster *kube.Cluster, names []string) (objects []client.Object, failures []error, err error) {
	targets, err := parseTargets(names, explainedKinds)
	for _, target := range targets {
		if object, err := target.holder(ctx, cluster); err != nil {
			failures = append(failures, err)
		} else {
			objects = append(objects, object)
		}
	}
	return objects, failures, err
}

func (o *explainOptions) list(ctx context.Context, cluster *kube.Cluster, names []string) (objects []client.Object, err error) {
	if len(names) > 1 || len(names) == 1 && !isKind(names[0]) {
		return nil, errors.New(`--all, -A and -l take no names, only "certificates", "secrets" or "csr"`)
	}
	namespace, where := cluster.Namespace, "namespace "+cluster.Namespace
	if o.allNamespaces {
		namespace, where = "", "all namespaces"
	}
	var list client.ObjectList = &cmapi.CertificateList{}
	var prefetching errgroup.Group
	kind, options := cmapi.CertificateKind, []client.ListOption{&client.ListOptions{Namespace: namespace, LabelSelector: o.selector}}
	if len(names) == 1 && kube.Kind(names[0]) == kube.SecretKind {
		kind, list, options = kube.SecretKind, &corev1.SecretList{}, append(options, tlsSecrets)
	}
	if len(names) == 1 && kube.Kind(names[0]) == kube.SigningRequestKind {
		kind, list, where = kube.SigningRequestKind, &certificatesv1.CertificateSigningRequestList{}, "the cluster"
		options = []client.ListOption{&client.ListOptions{LabelSelector: o.selector}}
	} else if o.selector == nil {
		prefetching.Go(func() error { cluster.PrefetchSecrets(ctx, namespace); return nil })
	}
	if err := errors.Join(cluster.Client.List(ctx, list, options...), prefetching.Wait()); err != nil {
		return nil, kube.MayNot(err, "list %ss in %s", kind, where)
	}
	err = meta.EachListItem(list, func(object runtime.Object) error {
		objects = append(objects, object.(client.Object))
		return nil
	})
	return objects, err
}
