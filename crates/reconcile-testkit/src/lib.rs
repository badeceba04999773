//! A real Kubernetes control plane for tests, with request counting.
