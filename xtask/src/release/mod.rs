//! `cargo xtask release`: builds and checks all that a user installs, and then pushes it.

mod architecture;
mod chart;
mod checkout;
mod checksums;
mod cli;
mod debian;
mod programs;
mod publish;
mod record;
mod sbom;
mod smoke;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use architecture::Architecture;
use programs::Programs;
use record::Record;
use sbom::Sbom;
use serde_json::json;
use url::Url;

use crate::image::{self, Archive, VERSION, catalog};
use crate::{install_check, package_check, workspace};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    build: Option<Build>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Push a release that is built. After a failure, run it again
    Push {
        /// The release's folder
        folder: PathBuf,
    },
}

#[derive(clap::Args)]
struct Build {
    /// Where the images and charts will be, as in registry.example.com/team
    #[arg(long)]
    registry: String,
    /// Where the release's files will be, for the krew manifest
    #[arg(long, value_name = "URL", value_parser = cli::download_url)]
    download_url: Url,
    /// Push once everything is built and checked
    #[arg(long)]
    push: bool,
    /// The folder to create [default: dist/vVERSION]
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Accept a checkout with changes or without the tag. The registry must be on loopback
    #[arg(long)]
    trial: bool,
    /// With --trial: the cargo profile
    #[arg(long, default_value = "release", requires = "trial")]
    profile: String,
    /// With --trial: do not run check-package and check-install
    #[arg(long, requires = "trial")]
    skip_crate_checks: bool,
}

pub fn run(args: &Args) -> Result<()> {
    match (&args.command, &args.build) {
        (Some(Command::Push { folder }), _) => publish::run(folder),
        (None, build) => release(build.as_ref().context("give --registry and --download-url")?),
    }
}

fn release(args: &Build) -> Result<()> {
    let root = workspace::root();
    let output = args.output.clone().unwrap_or_else(|| root.join(format!("dist/v{VERSION}")));
    let output = std::path::absolute(output)?;
    let commit =
        || if args.trial { checkout::head(root) } else { checkout::released(root, VERSION) };
    let record = Record::new(&args.registry, commit()?, args.trial)?;
    // Part of it may be pushed already, and another build could differ.
    ensure!(
        !output.exists(),
        "{0} exists. Push it with `cargo xtask release push {0}`, or choose another --output",
        output.display(),
    );
    let charts = record.charts.iter().map(|name| chart::Chart::read(root, name));
    let charts = charts.collect::<Result<Vec<_>>>()?;
    image::program::check_host()?;
    debian::check_host()?;
    Architecture::ALL.into_iter().try_for_each(Architecture::check_host)?;

    // The folder gets its name only when all is built and checked, so nothing else can be pushed.
    let parent = output.parent().context("--output cannot be the root")?;
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    let mut partial = tempfile::Builder::new();
    partial.prefix(".partial-").permissions(fs::Permissions::from_mode(0o755));
    let partial = partial.tempdir_in(parent)?;
    fs::write(partial.path().join(".gitignore"), "*")?;
    build(args, &record, charts, partial.path())?;
    smoke::run(&record, partial.path())?;
    if !args.skip_crate_checks {
        package_check::run()?;
        install_check::run(&install_check::Args::default())?;
    }
    ensure!(args.trial || commit()? == record.commit, "the checkout moved during the build");
    fs::remove_file(partial.path().join(".gitignore"))?;
    checksums::write(partial.path())?;
    fs::rename(&partial, &output).with_context(|| format!("cannot create {}", output.display()))?;
    println!("built {}", output.display());
    if args.push { publish::run(&output) } else { Ok(()) }
}

fn build(args: &Build, record: &Record, charts: Vec<chart::Chart>, folder: &Path) -> Result<()> {
    let write = |name: &str, content: &[u8]| {
        fs::write(folder.join(name), content).with_context(|| format!("cannot write {name}"))
    };
    let builds = Architecture::ALL.map(|architecture| Programs::new(architecture, &args.profile));
    let mut builds = builds.into_iter().collect::<Result<Vec<_>>>()?;
    builds.iter_mut().try_for_each(Programs::build)?;
    let mut sbom = Sbom::default();

    let mut pins = Vec::new();
    for image in catalog::select(None)? {
        eprintln!("assembling {}", image.name);
        let images = builds.iter().map(|build| image::assemble(image, build, &args.profile));
        let annotations = json!({
            "org.opencontainers.image.version": VERSION,
            "org.opencontainers.image.revision": record.commit,
        });
        let index = Archive::index(images.collect::<Result<_>>()?, &annotations)?;
        let repository = image::repository(&record.registry, image.name);
        index.write(&folder.join(record.image_file(image.name)), &repository, VERSION)?;
        let pin = chart::Pin { image: image.name, repository, digest: index.digest() };
        let parts = builds.iter().map(|build| build.parts_of_image(image));
        sbom.add_image(&pin, parts.collect::<Result<Vec<_>>>()?.concat());
        pins.push(pin);
    }
    for chart in charts {
        let file = record.chart_file(&chart.name);
        write(&file, &chart.package(&pins)?)?;
        chart::check(&folder.join(file), &pins)?;
    }
    let mut downloads = Vec::new();
    for build in &builds {
        let (file, archive) = (cli::file(build.architecture), cli::archive(build, &args.profile)?);
        let checksum = image::archive::checksum(&archive);
        write(&file, &archive)?;
        sbom.add_file(&file, &checksum, build.parts_of_package(cli::PACKAGE)?);
        downloads.push((build.architecture, checksum));
    }
    write(cli::KREW_FILE, cli::krew_manifest(&args.download_url, &downloads)?.as_bytes())?;
    write(&format!("fixpoint-{VERSION}.cdx.json"), format!("{:#}\n", sbom.document()).as_bytes())?;
    record.write(folder)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use crate::Task;

    fn accepts(line: &str) -> bool {
        Task::try_parse_from(["xtask", "release"].into_iter().chain(line.split(' '))).is_ok()
    }

    #[test]
    fn only_a_trial_may_cut_corners() {
        let release = "--registry localhost:1 --download-url http://localhost:1";
        assert!(accepts(release) && accepts("push folder") && !accepts("--push"));
        for corner in ["--profile dev", "--skip-crate-checks"] {
            assert!(!accepts(&format!("{release} {corner}")), "{corner}");
            assert!(accepts(&format!("{release} {corner} --trial")), "{corner}");
        }
    }
}
