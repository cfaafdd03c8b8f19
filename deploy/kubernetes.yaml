# One pipeline. docs/reference/kubernetes.md says what to change.
apiVersion: v1
kind: ConfigMap
metadata:
  name: calve-shop
data:
  pipeline.yaml: |
    name: shop
    source:
      type: postgres
      url: postgresql://calve:${file:/etc/calve/secrets/source-password}@db.example.com/shop
    tables:
      - {from: public.*, table: 'shop.{table}'}
    checkpoint: {every: 10s}
    memory: 1GiB
    cache-dir: /var/lib/calve/cache
    cache-size: 8GiB
    metrics: 0.0.0.0:9464
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: calve-shop
spec:
  # A second instance would be fenced off, so the old one ends before the new one starts.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: calve-shop}
  template:
    metadata:
      labels: {app: calve-shop}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: calve
          image: calve:0.2.0
          args:
            - --catalog=https://catalog.example.com
            - --warehouse=s3://lake/warehouse
            - ingest
            - /etc/calve/pipeline/pipeline.yaml
            - --log-format=json
          env:
            - {name: TMPDIR, value: /var/lib/calve}
          ports:
            - {name: metrics, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /live, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "2", memory: 1536Mi, ephemeral-storage: 16Gi}
            limits: {memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pipeline, mountPath: /etc/calve/pipeline, readOnly: true}
            - {name: secrets, mountPath: /etc/calve/secrets, readOnly: true}
            - {name: work, mountPath: /var/lib/calve}
      volumes:
        - {name: pipeline, configMap: {name: calve-shop}}
        - {name: secrets, secret: {secretName: calve-shop}}
        - {name: work, emptyDir: {}}
