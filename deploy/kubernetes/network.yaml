# These cannot tell an agent from its sidecar, which share a pod: egress.nft does that.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {namespace: countersign, name: only-dns}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {namespace: agents, name: only-dns}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {namespace: countersign, name: redis}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: redis}}
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: countersign}}
          podSelector: {matchLabels: {app.kubernetes.io/name: desk}}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: agents}}
          podSelector: {matchLabels: {app.kubernetes.io/name: agent}}
      ports: [{port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {namespace: countersign, name: vault}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: vault}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: agents}}
          podSelector: {matchLabels: {app.kubernetes.io/name: agent}}
      ports: [{port: 8200}]
  egress:
    # The API server.
    - ports: [{port: 443}, {port: 6443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {namespace: countersign, name: desk}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: desk}}
  policyTypes: [Ingress, Egress]
  ingress:
    # To publish the console, add your ingress controller.
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
      ports: [{port: 8471}]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: countersign}}
          podSelector: {matchLabels: {app.kubernetes.io/name: redis}}
      ports: [{port: 6379}]
    # Slack.
    - ports: [{port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {namespace: agents, name: agent}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: agent}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
      ports: [{port: 8471}]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: countersign}}
          podSelector: {matchLabels: {app.kubernetes.io/name: redis}}
      ports: [{port: 6379}]
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: countersign}}
          podSelector: {matchLabels: {app.kubernetes.io/name: vault}}
      ports: [{port: 8200}]
    # The targets and the API server.
    - ports: [{port: 443}, {port: 6443}]
