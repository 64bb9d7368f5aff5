apiVersion: v1
kind: Namespace
metadata:
  name: countersign
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: agents
  labels:
    # Only this level admits NET_ADMIN, which the "egress" init container needs.
    # The rest of the pod meets "restricted".
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: restricted
