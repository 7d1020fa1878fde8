apiVersion: batch/v1
kind: CronJob
metadata:
  name: nestd-compact
spec:
  schedule: "0 10 * * *" # choose a time after your pipelines' days have closed
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 7200
      template:
        metadata:
          labels:
            app.kubernetes.io/component: compact
        spec:
          serviceAccountName: nestd-compact
          enableServiceLinks: false
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: nestd
              image: nestd
              args: [compact]
              envFrom:
                - configMapRef: {name: nestd-env}
                - secretRef: {name: nestd-secrets, optional: true} # such as NESTD_HASH_KEY
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {memory: 256Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/nestd, readOnly: true}
          volumes:
            - name: config
              configMap: {name: nestd-config}
