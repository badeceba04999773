//! The Rust types of Pulumi's provider protocol. They are committed, so that a build needs no generator.

use std::path::Path;

use anyhow::{Context, Result};
use prost_build::{Config, Module};

use super::Files;

const FOLDER: &str = "crates/pulumi-driver/proto";
const SOURCE: &str = "provider.proto";
const OUTPUT: &str = "crates/pulumi-driver/src/provider/wire.rs";
const HEADER: &str = "// Written by `cargo xtask generate`, from proto/provider.proto.\n\
                      #![allow(clippy::pedantic, dead_code, reason = \"generated\")]\n\n";

pub fn types(root: &Path) -> Result<Files> {
    let compiled = protox::compile([SOURCE], [root.join(FOLDER)])
        .with_context(|| format!("cannot compile {FOLDER}/{SOURCE}"))?;
    let requests = compiled
        .file
        .into_iter()
        .map(|file| (Module::from_protobuf_package_name(file.package()), file));
    // Sorted maps encode the same each time, and `Bytes` shares a large answer instead of copying it.
    let modules = Config::new().btree_map(["."]).bytes(["."]).generate(requests.collect())?;
    let code =
        modules.into_values().next().with_context(|| format!("{SOURCE} declares nothing"))?;
    Ok([(OUTPUT.into(), Some(format!("{HEADER}{code}")))].into())
}
