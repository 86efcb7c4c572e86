# The agent with the least rights. No debugger attaches.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: wavewatch
resources: [namespace.yaml, daemonset.yaml]
