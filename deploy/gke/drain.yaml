# Writes out a removed replica's disk. drain.sh fills in the replica's number and the image.
apiVersion: batch/v1
kind: Job
metadata:
  name: nestd-drain-REPLICA
spec:
  backoffLimit: 6
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nestd
        app.kubernetes.io/component: drain
    spec:
      serviceAccountName: nestd-daemon
      enableServiceLinks: false
      restartPolicy: Never
      affinity: # a regional Persistent Disk attaches only to these machine families
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: cloud.google.com/machine-family, operator: In, values: [e2, n1, n2, n2d]}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nestd
          image: nestd
          args: [drain, --state, /var/lib/nestd]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/nestd}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: state-nestd-REPLICA}
