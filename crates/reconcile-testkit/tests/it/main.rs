//! The testkit, against the real servers that it starts.

#![cfg(test)]

mod audit;
mod explore;
mod laws;
mod lifecycle;
mod objects;
mod processes;

use serde_json::{Value, json};

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": "1"}})
}
