//! Programs that are built, when first needed, from the Go modules in `xtask/tools`.

use std::path::{Path, PathBuf};

use reconcile_testkit::tools::Tool;

use crate::go::{self, Recipe, StandIn, ensure};

/// The Pulumi CLI.
pub const PULUMI: Tool = Tool::custom("pulumi", |name, cache| Ok(ensure(name, CLI, cache)?));
/// Pulumi's host for YAML programs.
pub const PULUMI_YAML: Tool =
    Tool::custom("pulumi-language-yaml", |name, cache| Ok(ensure(name, YAML, cache)?));
/// A Pulumi provider that fails, waits and records calls on demand.
/// `xtask/tools/pulumi-plugins/fixture/main.go` says how to steer it.
pub const PULUMI_FIXTURE: Tool =
    Tool::custom("pulumi-resource-fixture", |name, cache| Ok(ensure(name, FIXTURE, cache)?));
/// Pulumi's Kubernetes provider.
pub const PULUMI_KUBERNETES: Tool =
    Tool::custom("pulumi-resource-kubernetes", |name, cache| Ok(ensure(name, KUBERNETES, cache)?));
/// A small Terraform provider behind Pulumi's bridge.
/// `xtask/tools/pulumi-bridge/bridged/main.go` describes it.
pub const PULUMI_BRIDGED: Tool =
    Tool::custom("pulumi-resource-bridged", |name, cache| Ok(ensure(name, BRIDGED, cache)?));
/// The Cloud SQL Auth Proxy. Left to itself it calls Google's servers, so start it only as
/// `e2e/src/proxy/main.rs` does.
pub const CLOUD_SQL_PROXY: Tool =
    Tool::custom("cloud-sql-proxy", |name, cache| Ok(ensure(name, PROXY, cache)?));

/// What [`Pulumi::install`](crate::Pulumi::install) builds.
pub const PULUMI_WITH_FIXTURE: &[Tool] = &[PULUMI, PULUMI_YAML, PULUMI_FIXTURE];

/// The Pulumi CLI and its plugins, which it finds on `PATH`.
pub const PULUMI_SUITE: &[Tool] = &[PULUMI, PULUMI_YAML, PULUMI_FIXTURE, PULUMI_KUBERNETES];

/// Builds [`PULUMI`] or [`PULUMI_YAML`] under `cache`, for Linux on this `GOARCH`. No variable puts
/// another program in its place.
///
/// # Errors
/// If `tool` is neither, or Go fails.
pub fn build_for(tool: Tool, architecture: &str, cache: &Path) -> anyhow::Result<PathBuf> {
    let recipe = match tool.name() {
        name if name == PULUMI.name() => CLI,
        name if name == PULUMI_YAML.name() => YAML,
        name => anyhow::bail!("{name} is built only for tests"),
    };
    Ok(go::ensure_for(tool.name(), recipe, Some(architecture), cache)?)
}

/// The Go version and the modules that `program` was built from, as `go version -m` prints them.
///
/// # Errors
/// If it is not a Go program.
pub fn build_information(program: &Path) -> anyhow::Result<String> {
    Ok(go::build_information(program)?)
}

const CLI: Recipe = Recipe {
    module: "pulumi",
    package: "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
    version: Some("github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.277.0"),
    stand_in: None,
};
const YAML: Recipe = Recipe {
    module: "pulumi-plugins",
    package: "github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml",
    version: Some("github.com/pulumi/pulumi-yaml/pkg/version.Version=v1.25.0"),
    stand_in: None,
};
const FIXTURE: Recipe =
    Recipe { module: "pulumi-plugins", package: "./fixture", version: None, stand_in: None };
const KUBERNETES: Recipe = Recipe {
    module: "pulumi-plugins",
    package: "./kubernetes",
    version: Some("github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version=v4.24.0"),
    stand_in: Some(StandIn {
        placeholder: "kubernetes/schema.json",
        dependency: "github.com/pulumi/pulumi-kubernetes/provider/v4",
        file: "cmd/pulumi-resource-kubernetes/schema.json",
    }),
};
const BRIDGED: Recipe =
    Recipe { module: "pulumi-bridge", package: "./bridged", version: None, stand_in: None };

const PROXY: Recipe = Recipe {
    module: "cloud-sql-proxy",
    package: "github.com/GoogleCloudPlatform/cloud-sql-proxy/v2",
    version: None,
    stand_in: None,
};
