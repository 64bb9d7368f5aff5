# One server, unsealed by hand after each start. If you have a Vault, use that.
apiVersion: v1
kind: Service
metadata: {namespace: countersign, name: vault}
spec:
  selector: {app.kubernetes.io/name: vault}
  ports: [{name: https, port: 8200}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {namespace: countersign, name: vault}
spec:
  serviceName: vault
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: vault}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vault}
    spec:
      serviceAccountName: vault
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 100, runAsGroup: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: vault
          # The 2.0.1 image does not start without IPC_LOCK.
          image: hashicorp/vault:2.0.2
          command: [vault, server, -config=/etc/vault/vault.hcl]
          # For "kubectl exec".
          env:
            - {name: VAULT_ADDR, value: "https://127.0.0.1:8200"}
            - {name: VAULT_CACERT, value: /secrets/ca.crt}
          ports: [{name: https, containerPort: 8200}]
          readinessProbe: {httpGet: {scheme: HTTPS, port: https, path: /v1/sys/health}}
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/vault, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: data, mountPath: /var/lib/vault}
      volumes:
        - {name: config, configMap: {name: vault}}
        - {name: secrets, secret: {secretName: vault}}
