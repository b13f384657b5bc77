apiVersion: v2
name: fieldmill
description: Workers and an API that turn documents into schema-valid records. Bring your own RabbitMQ and Redis.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
