//! Every image that the project builds.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use pulumi_testkit::{languages, programs};
use reconcile_testkit::tools::Tool;

use super::{git, nodejs, program::rust};

pub struct Image {
    /// The last part of the repository's name. A controller's is also its chart's name.
    pub name: &'static str,
    pub role: Role,
    /// The file name of the entry point, in the image's root.
    pub program: &'static str,
    /// Builds that static program, given its name and a cargo profile.
    pub build: fn(&str, &str) -> Result<PathBuf>,
    /// Static programs that go beside it.
    pub companions: &'static [Tool],
    /// Anything else that it holds, given the cargo profile.
    pub extras: fn(&str) -> Result<Files>,
}

/// Paths within an image, and their content.
pub type Files = Vec<(String, Vec<u8>)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Controller,
    /// Shipped with the controllers, which start it.
    Workload,
    /// Only for the end-to-end tests in this suite, or in all.
    Fixture(Option<&'static str>),
}

/// Also the local node's sandbox image.
pub const FIXTURE: &str = "fixture";

pub const IMAGES: &[Image] = &[
    Image {
        name: "graph-instance",
        role: Role::Controller,
        program: "graph-instance-controller",
        build: |program, profile| rust("graph-instance", program, profile),
        companions: &[],
        extras: nothing,
    },
    Image {
        name: "authproxy",
        role: Role::Controller,
        program: "authproxy-controller",
        build: |program, profile| rust("authproxy", program, profile),
        companions: &[],
        extras: nothing,
    },
    Image {
        name: "cloud-sql-proxy",
        role: Role::Fixture(Some("authproxy")),
        program: "e2e-proxy",
        build: |program, profile| rust("e2e", program, profile),
        companions: &[programs::CLOUD_SQL_PROXY],
        extras: nothing,
    },
    Image {
        name: "stack",
        role: Role::Controller,
        program: "stack-controller",
        build: |program, profile| rust("stack", program, profile),
        companions: &[],
        extras: |profile| {
            let agent = std::fs::read(rust("stack-agent", "stack-agent", profile)?)?;
            Ok([git::files()?, vec![("stack-agent".to_owned(), agent)]].concat())
        },
    },
    Image {
        name: "pulumi",
        role: Role::Fixture(Some("stack")),
        program: "e2e-fixture",
        build: |program, profile| rust("e2e", program, profile),
        companions: &[
            programs::PULUMI,
            programs::PULUMI_YAML,
            programs::PULUMI_FIXTURE,
            languages::NODE_HOST,
            languages::NODE_DYNAMIC,
        ],
        extras: |_| {
            // The two share libraries.
            let files: BTreeMap<_, _> = git::files()?.into_iter().chain(nodejs::files()?).collect();
            Ok(files.into_iter().collect())
        },
    },
    Image {
        name: "doresource",
        role: Role::Controller,
        program: "doresource-controller",
        build: |program, profile| rust("doresource", program, profile),
        companions: &[],
        extras: nothing,
    },
    Image {
        name: "doresource-runner",
        role: Role::Workload,
        program: "doresource-runner",
        build: |program, profile| rust("doresource-runner", program, profile),
        companions: &[programs::PULUMI, programs::PULUMI_YAML],
        extras: nothing,
    },
    Image {
        name: "doresource-test-runner",
        role: Role::Fixture(Some("doresource")),
        program: "doresource-runner",
        build: |program, profile| rust("doresource-runner", program, profile),
        companions: &[programs::PULUMI, programs::PULUMI_YAML, programs::PULUMI_FIXTURE],
        extras: nothing,
    },
    Image {
        name: "doresource-kubernetes-runner",
        role: Role::Fixture(Some("doresource-pool")),
        program: "doresource-runner",
        build: |program, profile| rust("doresource-runner", program, profile),
        companions: &[programs::PULUMI_KUBERNETES],
        extras: nothing,
    },
    Image {
        name: FIXTURE,
        role: Role::Fixture(None),
        program: "e2e-fixture",
        build: |program, profile| rust("e2e", program, profile),
        companions: &[],
        extras: nothing,
    },
];

#[expect(clippy::unnecessary_wraps, reason = "it is one of `Image::extras`")]
fn nothing(_: &str) -> Result<Files> {
    Ok(Files::new())
}

pub fn controllers() -> impl Iterator<Item = &'static Image> {
    IMAGES.iter().filter(|image| image.role == Role::Controller)
}

/// The image called `name`, or all that are shipped.
pub fn select(name: Option<&str>) -> Result<Vec<&'static Image>> {
    let shipped = IMAGES.iter().filter(|image| !matches!(image.role, Role::Fixture(_)));
    let Some(name) = name else { return Ok(shipped.collect()) };
    let Some(image) = IMAGES.iter().find(|image| image.name == name) else {
        let known: Vec<_> = IMAGES.iter().map(|image| image.name).collect();
        bail!("there is no image {name:?}; there are: {}", known.join(", "));
    };
    Ok(vec![image])
}

impl Image {
    /// Whether the end-to-end tests in `suite` use it.
    pub fn serves(&self, suite: &str) -> bool {
        match self.role {
            Role::Controller => self.name == suite,
            Role::Workload => false,
            Role::Fixture(controller) => controller.is_none_or(|name| name == suite),
        }
    }
}
