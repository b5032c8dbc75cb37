package main

import (
	"context"
	"slices"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/spf13/cobra"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/cmd/kubectl-cmp/internal/kube"
)

var groupVersions = map[string]schema.GroupVersion{
	"Namespace": corev1.SchemeGroupVersion, kube.SecretKind: corev1.SchemeGroupVersion, cmapi.CertificateKind: cmapi.SchemeGroupVersion,
	kube.SigningRequestKind: certificatesv1.SchemeGroupVersion,
	v1alpha1.IssuerKind:     v1alpha1.GroupVersion, v1alpha1.ClusterIssuerKind: v1alpha1.GroupVersion,
}

// names lists the objects of a kind for completion, which has no way to show an error.
func (c *connection) names(command *cobra.Command, kind string) (names []string) {
	cluster, err := c.connect()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(command.Context(), 5*time.Second)
	defer cancel()
	list, options := &metav1.PartialObjectMetadataList{}, []client.ListOption{client.InNamespace(cluster.Namespace)}
	if list.SetGroupVersionKind(groupVersions[kind].WithKind(kind + "List")); kind == kube.SecretKind {
		options = append(options, tlsSecrets)
	}
	_ = cluster.Client.List(ctx, list, options...)
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

// completeTargets offers KIND/NAME for each of the kinds, and bare names for the first bare of them.
func (c *connection) completeTargets(bare int, kinds ...string) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		var offers []string
		word, _, hasKind := strings.Cut(typed, "/")
		for i, kind := range kinds {
			switch {
			case hasKind && kube.Kind(word) == kind:
				for _, name := range c.names(command, kind) {
					offers = append(offers, word+"/"+name)
				}
			case !hasKind && i < bare:
				offers = append(offers, c.names(command, kind)...)
			}
			if !hasKind {
				offers = append(offers, strings.ToLower(kind)+"/")
			}
		}
		offers = slices.DeleteFunc(offers, func(offer string) bool { return !strings.HasPrefix(offer, typed) })
		switch {
		case len(offers) == 0 && command.Flags().Lookup("filename") != nil:
			return nil, cobra.ShellCompDirectiveDefault
		case len(offers) == 1 && strings.HasSuffix(offers[0], "/"):
			return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

func completeFlag(command *cobra.Command, flag string, offers func(*cobra.Command) []string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return slices.DeleteFunc(offers(command), func(offer string) bool { return !strings.HasPrefix(offer, typed) }), cobra.ShellCompDirectiveNoFileComp
	}))
}
