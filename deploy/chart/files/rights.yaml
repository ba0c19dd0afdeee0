# What `pullplane rbac` prints, by the switch under `rbac` that adds it. A test holds the two together.
always:
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [secrets, serviceaccounts], verbs: [get, list, watch, create, patch, delete]}
accountTokens:
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
acme:
  - {apiGroups: [acme.cert-manager.io], resources: [challenges], verbs: [get, list, watch]}
admission:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    verbs: [get, list, watch, create, patch, delete]
caInjection:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch, patch]
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch, patch]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [get, list, watch, patch]}
certificates:
  - {apiGroups: [""], resources: [configmaps, services], verbs: [get, list, watch, patch]}
podRestarts:
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
scan:
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
