apiVersion: v2
name: pullplane
description: A control plane for the credentials that Kubernetes workloads need
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.29.0-0"
