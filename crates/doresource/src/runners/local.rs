//! Runners as child processes.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use doresource_runner::{Client, Keys};
use server_kit::local::{Folder, start_tethered, write_private};
use tokio::process::{Child, Command};

use super::{Session, Unavailable, greet};
use crate::flags::Flags;

pub struct Local {
    /// Journals are kept here across restarts, which is how a create's result survives a crash.
    root: Option<PathBuf>,
    pulumi: PathBuf,
    idle: Duration,
}

impl Local {
    pub fn new(flags: &Flags) -> Self {
        let default = || env::home_dir().map(|home| home.join(".local/state/doresource"));
        Self {
            root: flags.runner_work_dir.clone().or_else(default),
            pulumi: flags.pulumi_bin.clone(),
            idle: flags.runner_idle_timeout,
        }
    }

    pub async fn start(&self, name: &str) -> Result<(Session, Child), Unavailable> {
        let root = self
            .root
            .as_ref()
            .ok_or(Unavailable("there is no home folder; set --runner-work-dir".into()))?;
        let (client, child) = self.spawn(root, name).await.map_err(|error| {
            Unavailable(format!("cannot start a runner in {}: {error}", root.display()))
        })?;
        Ok((greet(&client).await?, child))
    }

    async fn spawn(
        &self,
        root: &Path,
        name: &str,
    ) -> Result<(Client, Child), Box<dyn std::error::Error + Send + Sync>> {
        let folder = Folder::create(root.join(name))?;
        let (keys, keys_file) = (Keys::generate()?, folder.path().join("keys.pem"));
        write_private(&keys_file, keys.to_pem().as_bytes())?;

        let mut command = Command::new(env::current_exe()?);
        command
            .args(["runner", "--exit-with-stdin", "--idle-timeout"])
            .arg(self.idle.as_secs().to_string());
        command
            .arg("--keys")
            .arg(&keys_file)
            .arg("--work-dir")
            .arg(folder.path())
            .arg("--pulumi-bin")
            .arg(&self.pulumi);
        if env::var_os("PULUMI_HOME").is_none() && env::var_os("DOPLANE_PLUGIN_CACHE").is_none() {
            let home =
                env::home_dir().map_or_else(|| root.join("pulumi"), |home| home.join(".pulumi"));
            command.arg("--plugin-cache").arg(home);
        }
        let started = start_tethered(command).await;
        fs::remove_file(&keys_file)?;
        let (address, child) = started?;
        Ok((Client::new(address, &keys)?, child))
    }
}
