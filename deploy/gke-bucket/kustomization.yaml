# ../gke with the state in a bucket, and so with no volume. Set NESTD_STATE to what ../terraform prints.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../gke]

configMapGenerator:
  - name: nestd-env
    namespace: nestd
    behavior: merge
    literals:
      - NESTD_STATE=gs://my-project-nestd-state/nestd

patches:
  # A Deployment replaces a pod on a lost node at once. That is safe, since the bucket lets only one pod write.
  - target: {kind: StatefulSet, name: nestd}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: Deployment}
      - {op: remove, path: /spec/serviceName}
      - {op: remove, path: /spec/podManagementPolicy}
      - {op: remove, path: /spec/persistentVolumeClaimRetentionPolicy}
      - {op: remove, path: /spec/volumeClaimTemplates}
      - {op: remove, path: /spec/template/spec/affinity}
      - {op: test, path: /spec/template/spec/containers/0/volumeMounts/0/name, value: state}
      - {op: remove, path: /spec/template/spec/containers/0/volumeMounts/0}
  - patch: |
      $patch: delete
      apiVersion: storage.k8s.io/v1
      kind: StorageClass
      metadata: {name: nestd-regional}
