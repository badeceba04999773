//! Every image that the project builds.

use anyhow::{Result, bail};
use pulumi_testkit::{languages, programs, terraform};
use reconcile_testkit::tools::Tool;

pub struct Image {
    /// The last part of the repository's name. A controller's is also its chart's name.
    pub name: &'static str,
    pub role: Role,
    /// The package that holds `program`.
    pub package: &'static str,
    /// The file name of the entry point, in the image's root.
    pub program: &'static str,
    /// Further programs of ours, each named as its package.
    pub helpers: &'static [&'static str],
    /// Static programs of others.
    pub companions: &'static [Tool],
    pub system: System,
}

/// What an image holds of a Linux distribution.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum System {
    None,
    Git,
    GitAndNode,
    /// Python, moto and the schemas of Terraform's providers.
    Moto,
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

pub const FIXTURE: &str = "fixture";

pub const IMAGES: &[Image] = &[
    Image {
        name: "graph-instance",
        role: Role::Controller,
        package: "graph-instance",
        program: "graph-instance-controller",
        helpers: &[],
        companions: &[],
        system: System::None,
    },
    Image {
        name: "authproxy",
        role: Role::Controller,
        package: "authproxy",
        program: "authproxy-controller",
        helpers: &[],
        companions: &[],
        system: System::None,
    },
    Image {
        name: "cloud-sql-proxy",
        role: Role::Fixture(Some("authproxy")),
        package: "e2e",
        program: "e2e-proxy",
        helpers: &[],
        companions: &[programs::CLOUD_SQL_PROXY],
        system: System::None,
    },
    Image {
        name: "stack",
        role: Role::Controller,
        package: "stack",
        program: "stack-controller",
        helpers: &["stack-agent"],
        companions: &[],
        system: System::Git,
    },
    Image {
        name: "pulumi",
        role: Role::Fixture(Some("stack")),
        package: "e2e",
        program: "e2e-fixture",
        helpers: &[],
        companions: &[
            programs::PULUMI,
            programs::PULUMI_YAML,
            programs::PULUMI_FIXTURE,
            languages::NODE_HOST,
            languages::NODE_DYNAMIC,
        ],
        system: System::GitAndNode,
    },
    Image {
        name: "doresource",
        role: Role::Controller,
        package: "doresource",
        program: "doresource-controller",
        helpers: &[],
        companions: &[],
        system: System::None,
    },
    Image {
        name: "doresource-runner",
        role: Role::Workload,
        package: "doresource-runner",
        program: "doresource-runner",
        helpers: &[],
        companions: &[programs::PULUMI, programs::PULUMI_YAML],
        system: System::None,
    },
    Image {
        name: "doresource-test-runner",
        role: Role::Fixture(Some("doresource")),
        package: "doresource-runner",
        program: "doresource-runner",
        helpers: &[],
        companions: &[programs::PULUMI, programs::PULUMI_YAML, programs::PULUMI_FIXTURE],
        system: System::None,
    },
    Image {
        name: "doresource-terraform-runner",
        role: Role::Fixture(Some("doresource")),
        package: "doresource-runner",
        program: "doresource-runner",
        helpers: &[],
        companions: &[terraform::BRIDGE, terraform::AWS, terraform::RANDOM],
        // For its loader, which these builds of the providers need.
        system: System::Git,
    },
    Image {
        name: "moto",
        role: Role::Fixture(Some("doresource")),
        package: "e2e",
        program: "e2e-fixture",
        helpers: &[],
        companions: &[],
        system: System::Moto,
    },
    Image {
        name: "doresource-kubernetes-runner",
        role: Role::Fixture(Some("doresource-pool")),
        package: "doresource-runner",
        program: "doresource-runner",
        helpers: &[],
        companions: &[programs::PULUMI_KUBERNETES],
        system: System::None,
    },
    Image {
        name: FIXTURE,
        role: Role::Fixture(None),
        package: "e2e",
        program: "e2e-fixture",
        helpers: &[],
        companions: &[],
        system: System::None,
    },
];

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
    /// Our programs in it, as package and binary.
    pub fn programs(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let helpers = self.helpers.iter().map(|&name| (name, name));
        std::iter::once((self.package, self.program)).chain(helpers)
    }

    /// Whether the end-to-end tests in `suite` use it.
    pub fn serves(&self, suite: &str) -> bool {
        match self.role {
            Role::Controller => self.name == suite,
            Role::Workload => false,
            Role::Fixture(controller) => controller.is_none_or(|name| name == suite),
        }
    }
}
