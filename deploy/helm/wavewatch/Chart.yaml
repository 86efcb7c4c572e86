apiVersion: v2
name: wavewatch
description: Finds the job, rank, kernel and wave behind a GPU hang
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.30.0-0"  # for appArmorProfile
