apiVersion: v2
name: keyfleet-agent
description: Applies what a keyfleet hub sends, keeps it that way and reports drift
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
