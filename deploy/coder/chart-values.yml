# Values for Coder's chart `coder-provisioner` that make its pods a fleet. Replace the image and the
# URL, and first store the provisioner key and the database's URL:
#
#   kubectl create secret generic provisionerd-coder --from-literal=key=THE_PROVISIONER_KEY
#   kubectl create secret generic provisionerd-database --from-file=url=FILE_WITH_THE_URL
coder:
  replicaCount: 3
  image:
    repo: example.com/provisionerd
    tag: 0.1.0
  command: [provisionerd, init]
  # The chart's user, 1000, cannot write the image's data directory.
  securityContext:
    runAsUser: 10001
    runAsGroup: 10001
  env:
    - name: CODER_URL
      value: https://coder.example.com
    - name: PROVISIONERD_DATABASE_URL
      valueFrom:
        secretKeyRef:
          name: provisionerd-database
          key: url
    # For `kubectl exec ... provisionerd recover list`.
    - name: PROVISIONERD_ADMIN_LISTEN
      value: unix:/run/provisionerd/provisionerd.sock
    # "true" keeps builds from each other and from the daemon. See docs/security.md.
    - {name: PROVISIONERD_SANDBOX, value: "false"}
    - name: CODER_PROMETHEUS_ENABLE
      value: "true"
    - name: PROVISIONERD_MAX_SESSIONS
      value: "4"
provisionerDaemon:
  keySecretName: provisionerd-coder
  keySecretKey: key
  # Longer than your longest build: at its end Kubernetes kills the engine too.
  terminationGracePeriodSeconds: 1800
