package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
)

// UsualNamespace is where the documentation installs the chart.
const UsualNamespace = "cmp-issuer-system"

// Release is the installed chart.
type Release struct {
	Namespace, ServiceAccount string
	// The rest is known only from the controller's Deployment.
	CertManager                               ServiceAccount
	KubeletServingIssuer, KubeletClientIssuer string
	Image                                     string
}

// ServiceAccount names an account.
type ServiceAccount struct{ Namespace, Name string }

func (a ServiceAccount) String() string { return a.Namespace + "/" + a.Name }

// Controller is the account that reads Secrets.
func (r Release) Controller() ServiceAccount { return ServiceAccount{r.Namespace, r.ServiceAccount} }

// Release finds the controller's Deployment. If it cannot, the error is an UnseenError.
func (c *Cluster) Release(ctx context.Context) (Release, error) {
	return c.releases.Get(struct{}{}, func() (Release, error) {
		found, err := c.findReleases(ctx)
		const flags = "; name it with --release-namespace and --controller-service-account"
		switch {
		case len(found) == 1:
			found[0].ServiceAccount = cmp.Or(c.given.ServiceAccount, found[0].ServiceAccount)
			return found[0], nil
		case c.given.Namespace != "" && c.given.ServiceAccount != "":
			return c.given, nil
		case err != nil:
			return c.given, MayNot(err, "list Deployments to find cmp-issuer's controller"+flags)
		case len(found) == 0:
			return c.given, &UnseenError{"no Deployment of cmp-issuer's controller was found; if it is installed outside " + UsualNamespace + strings.Replace(flags, ";", ",", 1)}
		}
		return c.given, &UnseenError{"more than one Deployment looks like cmp-issuer's controller" + flags}
	})
}

// findReleases looks only where an administrator has put the release, since any tenant can make a
// Deployment that looks like the controller's.
func (c *Cluster) findReleases(ctx context.Context) ([]Release, error) {
	namespace := c.given.Namespace
	if namespace == "" {
		namespace = cmp.Or(c.webhookNamespace(ctx), UsualNamespace)
	}
	return c.releasesIn(ctx, namespace)
}

// webhookNamespace reads the release's namespace from its webhook configuration, if the user may.
func (c *Cluster) webhookNamespace(ctx context.Context) string {
	var configurations registrationv1.ValidatingWebhookConfigurationList
	if c.Client.List(ctx, &configurations) != nil {
		return ""
	}
	for _, configuration := range configurations.Items {
		ours := func(webhook registrationv1.ValidatingWebhook) bool {
			return strings.HasSuffix(webhook.Name, "."+v1alpha1.Group)
		}
		if slices.ContainsFunc(configuration.Webhooks, ours) {
			namespace, _, _ := strings.Cut(configuration.Annotations[cmapi.WantInjectFromSecretAnnotation], "/")
			return namespace
		}
	}
	return ""
}

// releasesIn goes by the controller's arguments, because the chart's values can change every name.
func (c *Cluster) releasesIn(ctx context.Context, namespace string) ([]Release, error) {
	var deployments appsv1.DeploymentList
	err := c.Client.List(ctx, &deployments, client.InNamespace(namespace), client.MatchingLabels{"app.kubernetes.io/component": "controller"})
	var releases []Release
	for _, deployment := range deployments.Items {
		pod, flags := deployment.Spec.Template.Spec, map[string]string{}
		for _, container := range pod.Containers {
			for _, arg := range container.Args {
				name, value, _ := strings.Cut(arg, "=")
				flags[name] = value
			}
		}
		if certManager := flags["--cert-manager-service-account"]; certManager != "" && flags["--drain-timeout"] != "" {
			releases = append(releases, Release{
				Namespace: deployment.Namespace, ServiceAccount: pod.ServiceAccountName,
				CertManager:          ServiceAccount{flags["--cert-manager-namespace"], certManager},
				KubeletServingIssuer: flags["--kubelet-serving-issuer"], KubeletClientIssuer: flags["--kubelet-client-issuer"],
				Image: pod.Containers[0].Image,
			})
		}
	}
	return releases, err
}

// Allowed asks the API server whether an account may do something.
func (c *Cluster) Allowed(ctx context.Context, account ServiceAccount, to authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:" + account.Namespace + ":" + account.Name,
		Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + account.Namespace, "system:authenticated"},
		ResourceAttributes: &to,
	}}
	err := c.Client.Create(ctx, review)
	return review.Status.Allowed, MayNot(err, "create SubjectAccessReviews")
}

// ControllerMayRead reports whether the controller may get a Secret, or with no name any Secret in the namespace.
func (c *Cluster) ControllerMayRead(ctx context.Context, secret client.ObjectKey) (bool, error) {
	return c.access.Get(secret.String(), func() (bool, error) {
		release, err := c.Release(ctx)
		if err != nil {
			return false, err
		}
		return c.Allowed(ctx, release.Controller(), authorizationv1.ResourceAttributes{
			Verb: "get", Resource: "secrets", Namespace: secret.Namespace, Name: secret.Name,
		})
	})
}

// CredentialReader is the ClusterRole that lets the controller read Secrets where it is bound.
func (r Release) CredentialReader() string {
	return strings.TrimSuffix(r.ServiceAccount, "-controller") + "-credential-reader"
}
