apiVersion: batch/v1
kind: Job
metadata:
  name: oncebox-migrate
  labels:
    app.kubernetes.io/name: oncebox
    app.kubernetes.io/component: migrate
spec:
  backoffLimit: 4
  template:
    metadata:
      labels:
        app.kubernetes.io/name: oncebox
        app.kubernetes.io/component: migrate
    spec:
      # Keeps each failed pod, and so its log.
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: migrate
          image: oncebox
          args: [migrate]
          envFrom:
            - configMapRef: {name: oncebox}
          volumeMounts:
            - {name: secrets, mountPath: /run/secrets/oncebox, readOnly: true}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: secrets
          secret: {secretName: oncebox, defaultMode: 0440}
