apiVersion: apps/v1
kind: Deployment
metadata:
  name: oncebox-relay
  labels:
    app.kubernetes.io/name: oncebox
    app.kubernetes.io/component: relay
spec:
  # They share the work, and each takes over from the other.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: oncebox
      app.kubernetes.io/component: relay
  template:
    metadata:
      labels:
        app.kubernetes.io/name: oncebox
        app.kubernetes.io/component: relay
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # Keep it above outbox.shutdown-timeout-ms, which is 5 s by default.
      terminationGracePeriodSeconds: 15
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: oncebox
              app.kubernetes.io/component: relay
          # Pods of the rollout before must not count.
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: relay
          image: oncebox
          args: [relay, --listen, "0.0.0.0:9464"]
          envFrom:
            - configMapRef: {name: oncebox}
          volumeMounts:
            - {name: secrets, mountPath: /run/secrets/oncebox, readOnly: true}
          ports:
            - {name: metrics, containerPort: 9464}
          # It passes during an outage, which a restart would not mend.
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          # It stops a rollout whose relays cannot work.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          # A relay peaks under 64 MiB, or at 77 MiB with 1 MB payloads. A CPU limit would only slow a drain.
          resources:
            requests: {cpu: 100m, memory: 96Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: secrets
          secret: {secretName: oncebox, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oncebox-relay
  labels:
    app.kubernetes.io/name: oncebox
    app.kubernetes.io/component: relay
spec:
  maxUnavailable: 1
  # In an outage of the database or Kafka no relay is ready, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: oncebox
      app.kubernetes.io/component: relay
