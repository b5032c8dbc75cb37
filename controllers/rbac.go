package controllers

// The controller's permissions, from which the chart's roles are generated. None is for Secrets:
// those it reads only through the credential-reader RoleBindings.

// +kubebuilder:rbac:groups=cmp-issuer.io,resources=cmpissuers;cmpclusterissuers,verbs=get;list;watch
// +kubebuilder:rbac:groups=cmp-issuer.io,resources=cmpissuers/status;cmpclusterissuers/status,verbs=update;patch
// +kubebuilder:rbac:groups=cmp-issuer.io,resources=cmptransactions,verbs=create;get;update
// +kubebuilder:rbac:groups=cmp-issuer.io,resources=issuedcertificates,verbs=create;get;list;watch;update;delete
// +kubebuilder:rbac:groups=cmp-issuer.io,resources=cmprevocations,verbs=create;get;list;watch;delete
// +kubebuilder:rbac:groups=cmp-issuer.io,resources=cmprevocations/status,verbs=update
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,resourceNames=certificates.cert-manager.io,verbs=get
// +kubebuilder:rbac:groups=cert-manager.io,resources=certificates;certificaterequests,verbs=get;list;watch
// +kubebuilder:rbac:groups=cert-manager.io,resources=certificaterequests/status,verbs=update
// +kubebuilder:rbac:groups=certificates.k8s.io,resources=certificatesigningrequests,verbs=get;list;watch
// +kubebuilder:rbac:groups=certificates.k8s.io,resources=certificatesigningrequests/status,verbs=update
// +kubebuilder:rbac:groups=certificates.k8s.io,resources=signers,resourceNames=cmpissuers.cmp-issuer.io/*;cmpclusterissuers.cmp-issuer.io/*,verbs=sign
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups="",resources=events,verbs=create
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch

// Leader election. Some clusters, such as OpenShift, let only those who may delete a Lease change its owner.
// +kubebuilder:rbac:namespace=cmp-issuer-system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=cmp-issuer-system,groups=coordination.k8s.io,resources=leases,resourceNames=cmp-issuer-controller,verbs=get;update;delete
// +kubebuilder:rbac:namespace=cmp-issuer-system,groups="",resources=events,verbs=create;patch
