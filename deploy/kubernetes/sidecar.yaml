# provisionerd beside a control plane, on a socket that only this pod can reach. Needs Kubernetes 1.29.
# Replace both images. This is a StatefulSet so that undelivered state outlives the pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: control-plane
spec:
  serviceName: control-plane
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: control-plane
  template:
    metadata:
      labels:
        app.kubernetes.io/name: control-plane
    spec:
      # A sidecar is stopped after the control plane. This covers the control plane's own shutdown,
      # then --drain-timeout and --cancel-grace.
      terminationGracePeriodSeconds: 1200
      # Templates could read the token.
      automountServiceAccountToken: false
      # A Service named provisionerd would otherwise add PROVISIONERD_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # Every container gets this group, and with it the socket.
        fsGroup: 10001
        # Otherwise each start would make the data directory group-readable, and the cache writable.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: provisionerd
          image: example.com/provisionerd:0.1.0
          restartPolicy: Always
          env:
            - name: PROVISIONERD_SOCKET_MODE
              value: "0660"
            # "true" keeps builds from each other and from the daemon. See docs/security.md.
            - {name: PROVISIONERD_SANDBOX, value: "false"}
            - name: PROVISIONERD_LOG_FORMAT
              value: json
            - name: PROVISIONERD_MAX_SESSIONS
              value: "4"
          # The control plane starts once this passes.
          startupProbe:
            exec:
              command: [provisionerd, health]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 90
          livenessProbe:
            exec:
              command: [provisionerd, health]
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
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
            - name: socket
              mountPath: /run/provisionerd
            - name: provisionerd
              mountPath: /var/lib/provisionerd
            - name: tmp
              mountPath: /tmp
      containers:
        - name: control-plane
          image: example.com/control-plane:1.0.0
          args: [--server, "unix:/run/provisionerd/provisionerd.sock"]
          securityContext:
            runAsUser: 10002
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: socket
              mountPath: /run/provisionerd
      volumes:
        - name: socket
          emptyDir: {}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: provisionerd
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
