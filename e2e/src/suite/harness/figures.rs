//! A benchmark's results, as `cargo xtask bench` reads them.

use serde_json::Value;

/// Prints a figure on a line of its own.
pub fn report(figure: &Value) {
    println!("\n{figure}");
}
