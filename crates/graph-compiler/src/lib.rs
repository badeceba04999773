//! Compiles a ResourceGraphDefinition into an executable graph.
