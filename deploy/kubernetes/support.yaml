# One deployment: an agent and its sidecar. Copy this file for each further one.
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: agents, name: support}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: agent, app.kubernetes.io/instance: support}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent, app.kubernetes.io/instance: support}
    spec:
      serviceAccountName: support
      automountServiceAccountToken: false
      shareProcessNamespace: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      # The agent stops first, and then the sidecar has times.drain.
      terminationGracePeriodSeconds: 60
      # These run in order, and the agent starts only after both.
      initContainers:
        - name: egress
          image: countersign-egress
          # Every uid but the sidecar's, so that a container added later is confined too.
          args: [--define, "agent={ 0-65531, 65533-4294967294 }"]
          resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 64Mi}}
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
        - name: sidecar
          image: countersign
          restartPolicy: Always
          command: [countersign, serve, --config, /etc/countersign/countersign.yaml]
          ports: [{name: admin, containerPort: 8471}]
          startupProbe: {httpGet: {port: admin, path: /readyz}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 120}
          livenessProbe: {httpGet: {port: admin, path: /healthz}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {port: admin, path: /readyz}, timeoutSeconds: 5}
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 1Gi}}
          securityContext:
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/countersign, readOnly: true}
            - {name: policy, mountPath: /etc/countersign-policy, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: sidecar-tokens, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: data, mountPath: /var/lib/countersign}
      containers:
        - name: agent
          image: support-bot
          env:
            - {name: COUNTERSIGN_URL, value: "http://127.0.0.1:8470"}
            - {name: COUNTERSIGN_TOKEN_FILE, value: /var/run/countersign/token}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
          # Never the sidecar's uid, and no capability: SETUID, NET_RAW and NET_ADMIN each lead round the rules.
          securityContext:
            runAsUser: 10000
            runAsGroup: 10000
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: agent-token, mountPath: /var/run/countersign, readOnly: true}
            - {name: agent-tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: support}}
        - {name: policy, configMap: {name: support-policy}}
        - {name: secrets, secret: {secretName: support}}
        - {name: data, emptyDir: {}}
        - name: sidecar-tokens
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - serviceAccountToken: {path: vault-token, audience: vault}
              - configMap: {name: kube-root-ca.crt}
        # Neither Vault nor the API server takes a token for this audience.
        - name: agent-token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: countersign}
        - {name: agent-tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: agents, name: support}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: agent, app.kubernetes.io/instance: support}
