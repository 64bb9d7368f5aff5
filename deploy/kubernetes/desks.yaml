# The two instances that face Slack, hold the approving key and archive the audit log.
apiVersion: v1
kind: Service
metadata: {namespace: countersign, name: desk}
spec:
  selector: {app.kubernetes.io/name: desk}
  ports: [{name: admin, port: 8471}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {namespace: countersign, name: desk}
spec:
  serviceName: desk
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: desk}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: desk}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      # Longer than times.drain.
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: desk}
      containers:
        - name: desk
          image: countersign
          command: [countersign, serve, --config, /etc/countersign/countersign.yaml]
          ports: [{name: admin, containerPort: 8471}]
          livenessProbe: {httpGet: {scheme: HTTPS, port: admin, path: /healthz}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {scheme: HTTPS, port: admin, path: /readyz}, timeoutSeconds: 5}
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/countersign, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: data, mountPath: /var/lib/countersign}
      volumes:
        - {name: config, configMap: {name: desk}}
        - {name: secrets, secret: {secretName: desk}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: countersign, name: desk}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: desk}
