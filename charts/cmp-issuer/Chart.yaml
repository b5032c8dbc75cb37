apiVersion: v2
name: cmp-issuer
description: Gets and renews certificates from enterprise CAs over CMP, for cert-manager and kubelets
type: application
# `make chart` sets both versions from the tag.
version: 0.2.0-dev
appVersion: v0.2.0-dev
# ValidatingAdmissionPolicy and webhook matchConditions are stable from 1.30.
kubeVersion: ">= 1.30.0-0"
home: https://github.com/cmp-issuer/cmp-issuer
sources:
  - https://github.com/cmp-issuer/cmp-issuer
keywords: [cert-manager, cmp, pki, x509, kubelet]
annotations:
  artifacthub.io/category: security
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
