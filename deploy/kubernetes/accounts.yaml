# The agent and its sidecar share this account. Each container gets tokens for its own audiences only.
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: agents, name: support}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: countersign, name: vault}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: countersign-review-tokens}
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: countersign-review-tokens}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: countersign-review-tokens}
subjects:
  - {kind: ServiceAccount, namespace: agents, name: support}
  - {kind: ServiceAccount, namespace: countersign, name: vault}
