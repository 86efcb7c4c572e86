# Kubernetes has no narrower way to the node's devices (/dev/kmsg, /dev/kfd, /dev/dri), nor to its cgroup namespace.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: wavewatch-agent, namespace: wavewatch}
      spec:
        template:
          spec:
            containers:
              - name: agent
                securityContext:
                  privileged: true
                  allowPrivilegeEscalation: null
                  capabilities: null
                  seccompProfile: null
                volumeMounts:
                  - {name: debugfs, mountPath: /sys/kernel/debug, readOnly: true}
            volumes:
              - {name: debugfs, hostPath: {path: /sys/kernel/debug}}
