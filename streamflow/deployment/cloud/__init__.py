"""Deployments of several containers: Kubernetes, Helm and Compose."""
