//! `git`, `ssh` and a shell for any architecture, from Debian's packages.
//!
//! apt uses this machine's sources and keys, with a state of its own. Nothing is installed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::architecture::Architecture;
use super::sbom::Part;
use crate::command::Run;
use crate::image::catalog::Files;
use crate::image::git;

const PACKAGES: [&str; 3] = ["dash", "git", "openssh-client"];
const FORMAT: &str = "--showformat=${Package} ${Version} ${Architecture} ${source:Package}";

pub struct Git {
    pub files: Files,
    /// Those that the files came from.
    pub packages: Vec<Part>,
}

pub fn check_host() -> Result<()> {
    let system = fs::read_to_string("/etc/os-release").unwrap_or_default();
    ensure!(
        system.lines().any(|line| line == "ID=debian"),
        "the stack image holds Debian's packages, so build a release on Debian or in a container of it",
    );
    Ok(())
}

pub fn installed(package: &str) -> Result<Part> {
    part(&Command::new("dpkg-query").args(["--show", FORMAT, package]).stdout_text()?)
}

pub fn git(architecture: Architecture) -> Result<Git> {
    // Under root, apt downloads as another user.
    let scratch =
        tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir()?;
    let archives = download(architecture, scratch.path())
        .with_context(|| format!("cannot download Debian's packages for {architecture}"))?;
    let root = Root::unpack(&archives, scratch.path().canonicalize()?.join("root"))?;

    // From the path in the image to that in the packages.
    let mut wanted = BTreeMap::from([("bin/sh".to_owned(), root.find("bin/dash")?)]);
    let programs = ["git", "ssh", "ssh-keygen"].map(|name| format!("usr/bin/{name}"));
    for path in programs.into_iter().chain(git::HELPERS.map(|it| format!("usr/lib/git-core/{it}")))
    {
        wanted.insert(path.clone(), root.find(&path)?);
    }
    let loader_name = architecture.loader().rsplit('/').next().unwrap_or_default();
    let loader = root.find(&format!("lib/{}/{loader_name}", architecture.triplet()))?;
    for program in wanted.clone().values() {
        let mut list = architecture.loader_command(&loader, &root.folder);
        let listing = list.arg("--list").arg(program).stdout_text()?;
        for path in libraries(&listing, loader_name)? {
            wanted.insert(path.to_owned(), root.find(path)?);
        }
    }
    wanted.insert(architecture.loader().to_owned(), loader);

    let owners = wanted.values().map(|path| {
        root.owners.get(path).with_context(|| format!("no package holds {}", path.display()))
    });
    let packages: BTreeSet<_> = owners.collect::<Result<_>>()?;
    for package in &packages {
        let path = format!("usr/share/doc/{}/copyright", package.name);
        wanted.insert(path.clone(), root.find(&path)?);
    }
    let mut files = git::settings();
    for (path, source) in wanted {
        files.push((path, fs::read(source)?));
    }
    Ok(Git { files, packages: packages.into_iter().cloned().collect() })
}

/// Returns the archives of [`PACKAGES`] and of all that they depend on.
fn download(architecture: Architecture, folder: &Path) -> Result<Vec<PathBuf>> {
    for name in ["lists/partial", "archives/partial"] {
        fs::create_dir_all(folder.join(name))?;
    }
    let (status, settings) = (folder.join("status"), folder.join("apt.conf"));
    fs::write(&status, "")?;
    // These hooks tend the machine's own caches.
    let hooks = ["Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"];
    fs::write(&settings, hooks.map(|hook| format!("#clear APT::Update::{hook};\n")).concat())?;
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.arg("-qq").arg("--config-file").arg(&settings);
        for option in [
            format!("Dir::State={}", folder.display()),
            format!("Dir::State::Lists={}/lists", folder.display()),
            format!("Dir::State::status={}", status.display()),
            format!("Dir::Cache={}", folder.display()),
            format!("Dir::Cache::Archives={}/archives", folder.display()),
            format!("Dir::Log={}", folder.display()),
            format!("APT::Architecture={architecture}"),
            format!("APT::Architectures={architecture}"),
            "Acquire::Languages=none".to_owned(),
        ] {
            apt.args(["--option", &option]);
        }
        apt
    };
    // Without the security updates' list, apt would go on with older packages.
    apt().args(["update", "--error-on=any"]).run()?;
    apt().args(["install", "--download-only", "--no-install-recommends"]).args(PACKAGES).run()?;
    let mut archives = Vec::new();
    for entry in folder.join("archives").read_dir()? {
        archives.push(entry?.path());
    }
    archives.retain(|path| path.extension().is_some_and(|extension| extension == "deb"));
    archives.sort();
    Ok(archives)
}

/// Unpacked packages.
struct Root {
    folder: PathBuf,
    owners: BTreeMap<PathBuf, Part>,
}

impl Root {
    fn unpack(archives: &[PathBuf], folder: PathBuf) -> Result<Self> {
        let mut owners = BTreeMap::new();
        for archive in archives {
            let dpkg = || Command::new("dpkg-deb");
            let package = part(&dpkg().args(["--show", FORMAT]).arg(archive).stdout_text()?)?;
            for path in dpkg().arg("--vextract").arg(archive).arg(&folder).stdout_text()?.lines() {
                owners.insert(folder.join(path.trim_start_matches("./")), package.clone());
            }
        }
        Ok(Self { folder, owners })
    }

    /// The file that `path` leads to. Debian 13 has under `/usr` what Debian 12 has above it.
    fn find(&self, path: &str) -> Result<PathBuf> {
        let candidates = [self.folder.join(path), self.folder.join("usr").join(path)];
        let found = candidates.iter().find_map(|path| path.canonicalize().ok());
        // An absolute link would lead to this machine's own file.
        let found = found.filter(|path| path.starts_with(&self.folder));
        found.with_context(|| format!("Debian's packages have no {path}"))
    }
}

/// The libraries in the loader's `--list`, which must all be below its working folder.
fn libraries<'a>(listing: &'a str, loader_name: &str) -> Result<Vec<&'a str>> {
    let lines = listing.lines().filter_map(|line| line.trim().split_once(" => "));
    let paths = lines.filter(|(name, _)| !name.ends_with(loader_name)).map(|(name, place)| {
        let path = place.split(' ').next().and_then(|path| path.strip_prefix("./"));
        path.with_context(|| format!("Debian's packages have no {name}"))
    });
    paths.collect()
}

fn part(fields: &str) -> Result<Part> {
    let [name, version, architecture, source] = fields.split(' ').collect::<Vec<_>>()[..] else {
        anyhow::bail!("dpkg described a package as {fields:?}");
    };
    let mut part = Part::new("deb/debian", name, version);
    // Debian's advisories name the source package.
    let source = super::sbom::escape(source);
    part.purl = format!("{}?arch={architecture}&upstream={source}", part.purl);
    Ok(part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_of_this_machine_never_stands_in() {
        let listing = "\tlinux-vdso.so.1 (0x1)\n\
            \tlibc.so.6 => ./lib/x/libc.so.6 (0x2)\n\
            \t/lib64/ld.so.2 => /tmp/root/lib/x/ld.so.2 (0x3)\n";
        assert_eq!(libraries(listing, "ld.so.2").unwrap(), ["lib/x/libc.so.6"]);
        let listing = format!("{listing}\tlibz.so.1 => /lib/x/libz.so.1 (0x4)");
        let error = libraries(&listing, "ld.so.2").unwrap_err();
        assert_eq!(error.to_string(), "Debian's packages have no libz.so.1");

        let folder = tempfile::tempdir().unwrap();
        let root = Root { folder: folder.path().canonicalize().unwrap(), owners: BTreeMap::new() };
        fs::create_dir(root.folder.join("usr")).unwrap();
        fs::write(root.folder.join("usr/dash"), "").unwrap();
        std::os::unix::fs::symlink("/bin/sh", root.folder.join("sh")).unwrap();
        assert_eq!(root.find("dash").unwrap(), root.folder.join("usr/dash"));
        assert!(root.find("sh").is_err());
    }

    #[test]
    fn a_package_has_a_url_that_scanners_know() {
        assert_eq!(
            part("libstdc++6 1:12.2+deb12u1 arm64 gcc-12").unwrap().purl,
            "pkg:deb/debian/libstdc%2B%2B6@1:12.2%2Bdeb12u1?arch=arm64&upstream=gcc-12",
        );
    }
}
