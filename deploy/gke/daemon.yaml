apiVersion: v1
kind: Service
metadata:
  name: nestd
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: nestd
    app.kubernetes.io/component: daemon
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nestd
spec:
  replicas: 1 # after lowering it, run drain.sh for each replica removed
  serviceName: nestd
  podManagementPolicy: Parallel # replicas do not depend on each other
  persistentVolumeClaimRetentionPolicy: {whenScaled: Retain, whenDeleted: Retain}
  selector:
    matchLabels:
      app.kubernetes.io/name: nestd
      app.kubernetes.io/component: daemon
  template:
    metadata:
      labels:
        app.kubernetes.io/component: daemon
    spec:
      serviceAccountName: nestd-daemon
      enableServiceLinks: false # they would set NESTD_ variables
      terminationGracePeriodSeconds: 30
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
          args: [run]
          envFrom:
            - configMapRef: {name: nestd-env}
            - secretRef: {name: nestd-secrets, optional: true} # such as NESTD_HASH_KEY
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/nestd}
            - {name: config, mountPath: /etc/nestd, readOnly: true} # with subPath it would never update
      volumes:
        - name: config
          configMap: {name: nestd-config}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        storageClassName: nestd-regional
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
