apiVersion: v2
name: escrow
description: Escrow, a transactional message broker
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">= 1.25.0-0"
