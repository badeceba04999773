//! The expression language of resource graphs.
