# A fleet: any replica serves any workspace, and none has a disk to keep. Replace the image, and first:
#
#   kubectl create secret generic provisionerd --from-literal=token="$(openssl rand -hex 32)"
#   kubectl create secret generic provisionerd-database --from-file=url=FILE_WITH_THE_URL
#
# docs/deploy.md says what the database needs, and how to add TLS.
apiVersion: v1
kind: Service
metadata:
  name: provisionerd
spec:
  selector:
    app.kubernetes.io/name: provisionerd
  ports:
    - name: grpc
      port: 7443
    - name: metrics
      port: 9464
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: provisionerd
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: provisionerd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: provisionerd
    spec:
      # More than --drain-timeout and --cancel-grace together.
      terminationGracePeriodSeconds: 900
      # Templates could read the token.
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
              app.kubernetes.io/name: provisionerd
      containers:
        - name: provisionerd
          image: example.com/provisionerd:0.1.0
          env:
            # The socket is for `kubectl exec ... provisionerd sessions list`.
            - name: PROVISIONERD_LISTEN
              value: 0.0.0.0:7443,unix:/run/provisionerd/provisionerd.sock
            - name: PROVISIONERD_METRICS_LISTEN
              value: 0.0.0.0:9464
            - name: PROVISIONERD_TOKEN_FILE
              value: /etc/provisionerd/token
            # A variable, because templates could read a mounted file.
            - name: PROVISIONERD_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: provisionerd-database
                  key: url
            # "true" keeps builds from each other and from the daemon. See docs/security.md.
            - {name: PROVISIONERD_SANDBOX, value: "false"}
            - name: PROVISIONERD_LOG_FORMAT
              value: json
            - name: PROVISIONERD_MAX_SESSIONS
              value: "4"
          ports:
            - name: grpc
              containerPort: 7443
            - name: metrics
              containerPort: 9464
          startupProbe:
            grpc:
              port: 7443
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            grpc:
              port: 7443
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, because a restart of the container ends the applies in it.
          livenessProbe:
            grpc:
              port: 7443
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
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
            - name: credentials
              mountPath: /etc/provisionerd
              readOnly: true
            - name: socket
              mountPath: /run/provisionerd
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: credentials
          secret:
            secretName: provisionerd
            defaultMode: 0440
        - name: socket
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        # It goes with the pod: the database has the state.
        - name: data
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: provisionerd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: provisionerd
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: provisionerd
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: provisionerd
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: control-plane
      ports:
        - port: 7443
    - ports:
        - port: 9464
