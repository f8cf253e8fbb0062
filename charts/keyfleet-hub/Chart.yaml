apiVersion: v2
name: keyfleet-hub
description: Reads secrets once and streams them to the agents of a fleet
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
