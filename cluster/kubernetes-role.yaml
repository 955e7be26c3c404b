# All that the driver needs in its namespace. docs/cloud.md shows how to grant it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dospa-driver
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskclusters, daskworkergroups, daskautoscalers]
    verbs: [get, list, create, patch, delete]
  - apiGroups: ["", apps]
    resources: [pods, services, deployments]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
