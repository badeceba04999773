//! Flags, client, leader election, probes and telemetry for a Kubernetes controller.
