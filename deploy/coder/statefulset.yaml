# External provisioners for a Coder deployment. Replace the image and the URL, and store a key first:
#
#   kubectl create secret generic provisionerd-coder --from-literal=key=THE_PROVISIONER_KEY
#
# A StatefulSet, because a pod can report a job of its predecessor only with the same name and volume.
apiVersion: v1
kind: Service
metadata:
  name: provisionerd-coder
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: provisionerd-coder
  ports:
    - name: metrics
      port: 2112
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: provisionerd-coder
spec:
  serviceName: provisionerd-coder
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: provisionerd-coder
  template:
    metadata:
      labels:
        app.kubernetes.io/name: provisionerd-coder
    spec:
      # Longer than your longest build: at its end Kubernetes kills the engine too.
      terminationGracePeriodSeconds: 1800
      # For templates that create Kubernetes resources, set this to true and name a service account.
      automountServiceAccountToken: false
      # The Service's name would otherwise add PROVISIONERD_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        # Otherwise each start would make the data directory group-readable, and the cache writable.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: provisionerd-coder
      containers:
        - name: provisionerd
          image: example.com/provisionerd:0.1.0
          args: [connect]
          env:
            - name: CODER_URL
              value: https://coder.example.com
            # A variable, because templates could read a mounted file.
            - name: CODER_PROVISIONER_DAEMON_KEY
              valueFrom:
                secretKeyRef:
                  name: provisionerd-coder
                  key: key
            # For `kubectl exec ... provisionerd sessions list`.
            - name: PROVISIONERD_ADMIN_LISTEN
              value: unix:/run/provisionerd/provisionerd.sock
            - name: PROVISIONERD_METRICS_LISTEN
              value: 0.0.0.0:2112
            # "true" keeps builds from each other and from the daemon. See docs/security.md.
            - {name: PROVISIONERD_SANDBOX, value: "false"}
            - name: PROVISIONERD_LOG_FORMAT
              value: json
            - name: PROVISIONERD_MAX_SESSIONS
              value: "4"
          ports:
            - name: metrics
              containerPort: 2112
          # No liveness probe: the daemon redials by itself, and a restart would end its applies.
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
          # No memory limit: on reaching one, Kubernetes kills every process of the container at once.
          resources:
            requests:
              cpu: "1"
              memory: 4Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /var/lib/provisionerd
            - name: socket
              mountPath: /run/provisionerd
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: socket
          emptyDir: {}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: provisionerd-coder
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: provisionerd-coder
