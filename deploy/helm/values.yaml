image:
  # Build deploy/Containerfile, and push it to a registry that the cluster can reach.
  repository: shaderfarm
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret with the files of `shaderfarm token provision`. Default: the chart makes one, and keeps it over upgrades.
existingSecret: ""

coordinator:
  storage: 20Gi
  # Default: the cluster's.
  storageClass: ""
  service:
    # LoadBalancer or NodePort lets agents outside the cluster join.
    type: ClusterIP
    port: 7878
  resources:
    requests: { cpu: 500m, memory: 512Mi }
  nodeSelector: {}
  tolerations: []

# What a pool has unless it says otherwise.
poolDefaults:
  replicas: 0
  # Worker processes of each agent. It requests a core and 512Mi for each, unless `resources` says otherwise.
  jobs: 4
  # The device plugin's resource. Each agent gets one GPU, and tolerates a taint of this name.
  gpu: ""
  # As `--device`. An agent that has no such device fails, so it cannot fall back to software unnoticed.
  device: ""
  # More options for `shaderfarm agent`.
  args: []
  # Driver settings, such as RADV_DEBUG: llvm.
  env: {}
  # A whole image name, for another driver build.
  image: ""
  # The number of the nodes' `render` group, where /dev/dri belongs to it.
  supplementalGroups: []
  runtimeClassName: ""
  resources: {}
  nodeSelector: {}
  tolerations: []
  # For the case in progress and for findings that the coordinator has yet to acknowledge.
  storage: 1Gi
  storageClass: ""

pools:
  nvidia:
    gpu: nvidia.com/gpu
    device: nvidia
  amd:
    gpu: amd.com/gpu
    device: amd
  intel:
    gpu: gpu.intel.com/i915
    device: intel
  software:
    replicas: 1
    jobs: 2
    device: lavapipe
