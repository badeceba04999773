//! Apply, prune, status and pacing for Kubernetes controllers that converge and then stop.
