//! The earlier releases that the driver has laid out.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{Bed, name_of};

pub struct Previous {
    pub name: String,
    /// It holds `charts`, and the programs that record samples if there are none yet.
    pub folder: PathBuf,
}

impl Previous {
    /// The name of its build of an image.
    pub fn image(&self, name: &str) -> String {
        format!("{name}-{}", self.name)
    }
}

impl Bed {
    /// Only the `upgrade` suite has them.
    pub fn previous_releases(&self) -> Vec<Previous> {
        let entries = self.settings.previous.read_dir().expect("the earlier releases").flatten();
        let release = |entry: std::fs::DirEntry| Previous {
            name: entry.file_name().to_string_lossy().into_owned(),
            folder: entry.path(),
        };
        let releases: Vec<_> = entries.map(release).collect();
        assert!(!releases.is_empty(), "there is no earlier release");
        releases
    }

    /// Removes all that the scenario has created so far.
    pub async fn start_over(&self) {
        self.clear().await;
        self.created.take();
    }

    pub async fn install_crd_for_scenario(&self, crd: Value) {
        self.claim_crd(name_of(&crd)).await;
        self.install_crd(crd).await;
    }

    /// A program beside the suite, as the administrator.
    pub fn on_host(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", &self.settings.kubeconfig);
        command
    }
}
