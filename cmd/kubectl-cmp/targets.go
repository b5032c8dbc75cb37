package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
	"github.com/cmp-issuer/cmp-issuer/signer/problem"
)

var (
	holderKinds    = []string{cmapi.CertificateKind, kube.SecretKind}
	explainedKinds = []string{cmapi.CertificateKind, kube.SecretKind, kube.SigningRequestKind}
	issuerKinds    = []string{v1alpha1.IssuerKind, v1alpha1.ClusterIssuerKind}

	tlsSecrets = client.MatchingFields{"type": string(corev1.SecretTypeTLS)}
)

// target is an object as the user named it. Its kind is empty if they gave none.
type target struct{ kind, name string }

// parseTargets reads kubectl's two forms, KIND/NAME... and KIND NAME..., and bare names.
func parseTargets(args, kinds []string) ([]target, error) {
	var common string
	if len(args) > 1 && slices.Contains(kinds, kube.Kind(args[0])) && !strings.Contains(args[0], "/") {
		common, args = kube.Kind(args[0]), args[1:]
	}
	var targets []target
	for _, arg := range args {
		t := target{common, arg}
		if word, name, hasKind := strings.Cut(arg, "/"); hasKind {
			t = target{kube.Kind(word), name}
			if !slices.Contains(kinds, t.kind) {
				t.name = ""
			}
		}
		if t.name == "" || strings.Contains(t.name, "/") {
			return nil, fmt.Errorf("%q is not NAME, %s/NAME or %s/NAME; a namespace goes after -n", arg, strings.ToLower(kinds[0]), strings.ToLower(kinds[1]))
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func oneTarget(args, kinds []string) (target, error) {
	targets, err := parseTargets(args, kinds)
	if err != nil {
		return target{}, err
	}
	if len(targets) != 1 {
		return target{}, fmt.Errorf("name one %s or %s", kinds[0], kinds[1])
	}
	return targets[0], nil
}

// holder reads a Certificate, a Secret or a Kubernetes CSR.
func (t target) holder(ctx context.Context, cluster *kube.Cluster) (client.Object, error) {
	key := client.ObjectKey{Namespace: cluster.Namespace, Name: t.name}
	if t.kind == kube.SigningRequestKind {
		request := &certificatesv1.CertificateSigningRequest{}
		err := cluster.Client.Get(ctx, client.ObjectKey{Name: t.name}, request)
		if apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("there is no %s %s; Kubernetes deletes one an hour after it is issued", t.kind, t.name)
		}
		return request, kube.MayNot(err, "read %s %s", t.kind, t.name)
	}
	if t.kind == kube.SecretKind {
		secret, err := cluster.Secret(ctx, key)
		return secret, explainMissing(err, "Secret", key)
	}
	certificate := &cmapi.Certificate{}
	err := kube.MayNot(cluster.Client.Get(ctx, key, certificate), "read Certificate %s", key)
	if apierrors.IsNotFound(err) && t.kind == "" {
		return nil, fmt.Errorf("%w; for a Secret, write secret/%s", explainMissing(err, "Certificate", key), t.name)
	}
	return certificate, explainMissing(err, "Certificate", key)
}

func explainMissing(err error, kind string, key client.ObjectKey) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no %s %s in namespace %s", kind, key.Name, key.Namespace)
	}
	if err != nil && kube.Unseen(err) == nil {
		return fmt.Errorf("cannot read %s %s from the cluster: %w", kind, key, err)
	}
	return err
}

// issuer reads an issuer. A bare name is a CMPIssuer if there is one, and otherwise a CMPClusterIssuer.
func (t target) issuer(ctx context.Context, cluster *kube.Cluster) (v1alpha1.Issuer, error) {
	get := func(kind string) (v1alpha1.Issuer, error) {
		return cluster.Issuer(ctx, cluster.Namespace, cmmeta.IssuerReference{Kind: kind, Name: t.name})
	}
	if t.kind != "" {
		return get(t.kind)
	}
	issuer, err := get(v1alpha1.IssuerKind)
	if problem.ReasonOf(err) == "" && kube.Unseen(err) == nil {
		return issuer, err
	}
	issuer, clusterErr := get(v1alpha1.ClusterIssuerKind)
	switch {
	case problem.ReasonOf(clusterErr) == "":
		return issuer, clusterErr
	case kube.Unseen(err) != nil:
		return nil, err
	}
	return nil, fmt.Errorf("there is no CMPIssuer %s in namespace %s, and no CMPClusterIssuer of that name", t.name, cluster.Namespace)
}
