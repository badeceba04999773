//! Every image that the project builds.

use std::path::PathBuf;

use anyhow::{Result, bail};
use reconcile_testkit::tools::Tool;

use super::program::rust;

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
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Controller,
    /// Only for the end-to-end tests of this controller, or of all.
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
    },
    Image {
        name: "authproxy",
        role: Role::Controller,
        program: "authproxy-controller",
        build: |program, profile| rust("authproxy", program, profile),
        companions: &[],
    },
    Image {
        name: "cloud-sql-proxy",
        role: Role::Fixture(Some("authproxy")),
        program: "e2e-proxy",
        build: |program, profile| rust("e2e", program, profile),
        companions: &[Tool::CLOUD_SQL_PROXY],
    },
    Image {
        name: FIXTURE,
        role: Role::Fixture(None),
        program: "e2e-fixture",
        build: |program, profile| rust("e2e", program, profile),
        companions: &[],
    },
];

pub fn controllers() -> impl Iterator<Item = &'static Image> {
    IMAGES.iter().filter(|image| image.role == Role::Controller)
}

/// The image called `name`, or all the controllers'.
pub fn select(name: Option<&str>) -> Result<Vec<&'static Image>> {
    let Some(name) = name else { return Ok(controllers().collect()) };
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
            Role::Fixture(controller) => controller.is_none_or(|name| name == suite),
        }
    }
}
