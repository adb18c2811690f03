apiVersion: v2
name: inferslo
description: Exact SLO budgets and burn-rate alerts for AI inference, standalone or as a sidecar
type: application
version: 0.1.0
appVersion: "0.1.0"
# Native sidecars are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
