//! Finds the program or the source behind a package, installing it if need be.

use std::{
    env,
    path::{Path, PathBuf, absolute},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use pulumi_driver::provider::{Identity, Parameter};
use semver::Version;
use sha2::{Digest, Sha256};

use super::{
    Catalog, Settings,
    cache::{self, SOURCE_MANIFEST, program_name},
    catalog::GIT,
    download::{Publisher, platform},
    environment::entries,
    registry,
};
use crate::protocol::{
    Code, Credentials, Failure, Origin,
    package::{Package, is_name, parse_version},
};

const NO_DOWNLOADS: &str = "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION";

#[derive(Default)]
pub struct Resolved {
    /// The package's name, if it is known without its schema.
    pub name: String,
    /// The plugin, if it runs without a language host.
    pub program: Option<PathBuf>,
    pub parameter: Option<Parameter>,
    /// The folder or repository of a plugin that needs a language host.
    pub source: Option<String>,
    pub catalog: Option<Catalog>,
}

pub async fn resolve(
    settings: &Settings,
    package: &str,
    credentials: &Credentials,
    origin: &Origin,
) -> Result<Resolved, Failure> {
    match Package::parse(package)? {
        Package::Named { name, version } => named(settings, &name, version, None, origin).await,
        Package::Git(_) | Package::Path(_) if !origin.is_open() => Err(no_archive(package)),
        Package::Git(source) => Ok(Resolved { source: Some(source), ..Resolved::default() }),
        Package::Path(path) => absolute(&path).ok().and_then(|it| at(&it)).ok_or_else(|| {
            let message = format!(
                "the runner has no plugin at {}: it needs a program named pulumi-resource-NAME, \
                 or a folder with that or {SOURCE_MANIFEST}",
                path.display()
            );
            Failure::new(Code::InvalidSpec, message)
        }),
        Package::Registry { path, version } => {
            published(settings, &path, version, credentials, origin).await
        }
    }
}

fn no_archive(package: &str) -> Failure {
    let message = format!("spec.plugin is for a plugin in an archive, and {package} is not one");
    Failure::new(Code::InvalidSpec, message)
}

/// The checksum for this machine. One for other machines alone must not leave it unchecked.
fn checksum(origin: &Origin) -> Result<Option<String>, Failure> {
    let (os, arch) = platform();
    match origin.checksums.get(&format!("{os}-{arch}")) {
        None if !origin.checksums.is_empty() => Err(Failure::new(
            Code::ChecksumMismatch,
            format!("spec.plugin.checksums has none for {os}-{arch}, which the runner is on"),
        )),
        given => Ok(given.map(|it| it.trim().trim_start_matches("sha256:").to_lowercase())),
    }
}

async fn published(
    settings: &Settings,
    path: &str,
    version: Option<Version>,
    credentials: &Credentials,
    origin: &Origin,
) -> Result<Resolved, Failure> {
    let (entry, mut catalog) = registry::look_up(path, version.as_ref(), credentials).await?;
    let unusable = |what| {
        Failure::new(
            Code::RegistryResolveFailed,
            format!("the registry gives {path} an unusable {what}"),
        )
    };
    let version = parse_version(&entry.version).or(version).ok_or_else(|| unusable("version"))?;
    let url = entry.download_url.as_deref().filter(|url| !url.is_empty());
    (catalog.version, catalog.download_url) = (version.to_string(), url.map(Into::into));
    if url.is_some_and(|url| url.starts_with(GIT)) {
        if !origin.is_open() {
            return Err(no_archive(path));
        }
        return Ok(Resolved { catalog: Some(catalog), ..Resolved::default() });
    }
    let base = catalog.parameterization.as_ref().map(|it| &it.base_provider);
    let name = base.map_or(&catalog.name, |base| &base.name);
    if !is_name(name) {
        return Err(unusable("name"));
    }
    let wanted = base.map_or(Some(version.clone()), |base| parse_version(&base.version));
    let mut resolved =
        named(settings, name, Some(wanted.ok_or_else(|| unusable("version"))?), url, origin)
            .await?;
    if let Some(given) = &catalog.parameterization {
        let value = STANDARD.decode(&given.parameter).map_err(|_| unusable("parameter"))?;
        let package = Identity { name: catalog.name.clone(), version: version.to_string() };
        resolved.parameter = Some(Parameter { package, value });
    }
    Ok(Resolved { name: catalog.name.clone(), catalog: Some(catalog), ..resolved })
}

/// What is installed comes first, then `PATH`, then a download.
async fn named(
    settings: &Settings,
    name: &str,
    version: Option<Version>,
    url: Option<&str>,
    origin: &Origin,
) -> Result<Resolved, Failure> {
    let failed = |cause: String| {
        let pin = version.as_ref().map(|version| format!("@{version}")).unwrap_or_default();
        Failure::new(Code::PluginInstallFailed, format!("cannot install {name}{pin}: {cause}"))
    };
    let (url, checksum) = (origin.mirror.as_deref().or(url), checksum(origin)?);
    // A registry or mirror can be anyone's, so what it has never stands in for the plugin of that
    // name. And only an archive that was checked is ever unpacked under a checksum.
    let sourced =
        |source: &str| settings.cache.join("sources").join(hex::encode(Sha256::digest(source)));
    let checked = |sum: &str| settings.cache.join("checked").join(hex::encode(Sha256::digest(sum)));
    let apart = checksum.as_deref().map(checked).or_else(|| url.map(sourced));
    let shelves = apart.clone().map_or_else(|| settings.shelves(), |shelf| vec![shelf]);
    let ambient = || on_path(name).filter(|_| apart.is_none());
    let path = match cache::find(&shelves, name, version.as_ref()).or_else(ambient) {
        Some(path) => path,
        None if is_set(NO_DOWNLOADS) => return Err(failed(format!("{NO_DOWNLOADS} is set"))),
        None => {
            let publisher = Publisher::of(name, url).map_err(failed)?;
            let version = match &version {
                Some(version) => version.clone(),
                None => publisher.latest().await.map_err(failed)?,
            };
            let shelf = apart.unwrap_or_else(|| settings.cache.join("plugins"));
            let urls = publisher.archives(&version).map_err(failed)?;
            cache::install(&shelf, name, &version, &urls, checksum.as_deref()).await?
        }
    };
    let found = at(&path.join(program_name(name))).or_else(|| at(&path));
    found.ok_or_else(|| failed(format!("{} holds no plugin; remove it", path.display())))
}

/// The plugin that `path` is or holds.
fn at(path: &Path) -> Option<Resolved> {
    let program = |path: &Path| {
        let name = path.file_name()?.to_str()?.strip_prefix(&program_name(""))?;
        let program = Some(path.to_owned());
        (is_name(name) && path.is_file()).then(|| Resolved {
            name: name.into(),
            program,
            ..Resolved::default()
        })
    };
    let source = || {
        let source = Some(path.to_str()?.to_owned());
        path.join(SOURCE_MANIFEST).is_file().then(|| Resolved { source, ..Resolved::default() })
    };
    let only_program = || {
        let mut programs = entries(path).filter_map(|file| program(&file));
        programs.next().filter(|_| programs.next().is_none())
    };
    program(path).or_else(source).or_else(only_program)
}

fn on_path(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").filter(|_| !is_set("PULUMI_IGNORE_AMBIENT_PLUGINS"))?;
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(program_name(name))).find(|program| program.is_file())
}

fn is_set(variable: &str) -> bool {
    env::var(variable).is_ok_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
}
