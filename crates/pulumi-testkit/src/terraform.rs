//! Terraform's real `random` and `aws` providers, Pulumi's dynamic bridge to them, and moto.
//!
//! Left to itself the `aws` provider calls Amazon, so run it only [on loopback](crate::loopback).

use std::path::{Path, PathBuf};
use std::{fs, io};

use reconcile_testkit::tools::{self, Tool};

use crate::go::{self, Recipe};
use crate::languages::{Provided, filled_once, python_packages};
use crate::programs::PULUMI;
use crate::{Pulumi, loopback};

const MODULE: &str = "pulumi-bridge";

/// The plugin that serves any Terraform provider, given the parameter in that provider's schema.
pub const BRIDGE: Tool = Tool::custom("pulumi-resource-terraform-provider", |name, cache| {
    let package = "github.com/pulumi/pulumi-terraform-bridge/v3/dynamic";
    Ok(go::ensure(name, Recipe { module: MODULE, package, version: None, stand_in: None }, cache)?)
});
/// The schema of `random`, as a registry would hold it.
pub const RANDOM_SCHEMA: Tool =
    Tool::custom("schema-random", |name, cache| schema(name, RANDOM, &[], cache));
/// The same for those types of `aws` that tests use. All of them would take minutes to generate.
pub const AWS_SCHEMA: Tool = Tool::custom("schema-aws", |name, cache| {
    let types = [
        "aws_db_instance",
        "aws_db_subnet_group",
        "aws_internet_gateway",
        "aws_ssm_parameter",
        "aws_subnet",
        "aws_vpc",
    ];
    schema(name, AWS, &types, cache)
});
/// A folder with the packages `moto` and `boto3`, for `PYTHONPATH`.
pub const MOTO: Tool = Tool::custom("moto", |name, cache| python_packages(name, MODULE, cache));

/// All of the above. A schema brings its provider along.
pub const ALL: &[Tool] = &[BRIDGE, RANDOM_SCHEMA, AWS_SCHEMA, MOTO];

/// Terraform's `random` provider.
pub const RANDOM: Tool = Tool::custom("terraform-provider-random", |name, _| {
    let sha256 = "d502e018529db6294116ccee3cbae32208364ff47daaa02008ec9b773bfb255b";
    provider(name, "terraform-provider-random-3.9.0-h520bb56_0.conda", sha256)
});
/// Terraform's `aws` provider.
pub const AWS: Tool = Tool::custom("terraform-provider-aws", |name, _| {
    let sha256 = "63a69da2df254f8d5c4ce76162ad9b1f56f065877875d35cf95828fa5e6af7a7";
    provider(name, "terraform-provider-aws-6.46.0-h520bb56_0.conda", sha256)
});

fn provider(name: &str, package: &'static str, sha256: &'static str) -> Provided {
    let plugins = tools::unpacked(package, sha256, "plugins")?;
    Ok(find(&plugins, name).ok_or_else(|| format!("{package} has no {name}"))?)
}

/// The first file under `path` whose name starts with `prefix`.
fn find(path: &Path, prefix: &str) -> Option<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().find_map(|entry| find(&entry.path(), prefix)),
        Err(_) => path.file_name()?.to_str()?.starts_with(prefix).then(|| path.to_owned()),
    }
}

/// No `types` means all. The schema holds the provider's path.
fn schema(name: &str, provider: Tool, types: &[&str], cache: &Path) -> Provided {
    let (provider, pulumi) = (tools::path(provider)?, Pulumi::try_with(&[PULUMI, BRIDGE])?);
    let bridge = pulumi.path_of(BRIDGE);
    let key = format!("{} {} {types:?}", provider.display(), bridge.display());
    let folder = filled_once(name, key.as_bytes(), cache, |folder| {
        let mut command = loopback::command(pulumi.path_of(PULUMI))?;
        command.envs(pulumi.env()).current_dir(pulumi.scratch());
        command.args(["package", "get-schema"]).arg(&bridge).arg("--").arg(&provider);
        let output = command.args(types.iter().map(|it| format!("--include={it}"))).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        fs::write(folder.join("schema.json"), output.stdout)
    });
    Ok(folder?.join("schema.json"))
}
