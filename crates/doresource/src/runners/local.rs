//! Runners as child processes.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use doresource_runner::{Client, Keys};
use tokio::{
    fs,
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
};

use super::{Session, Unavailable, greet};
use crate::flags::Flags;

const START_TIMEOUT: Duration = Duration::from_mins(1);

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
        let started = tokio::time::timeout(START_TIMEOUT, self.spawn(root, name)).await;
        let (client, child) = started.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
            Unavailable(format!("cannot start a runner in {}: {error}", root.display()))
        })?;
        Ok((greet(&client).await?, child))
    }

    async fn spawn(
        &self,
        root: &Path,
        name: &str,
    ) -> Result<(Client, Child), Box<dyn std::error::Error + Send + Sync>> {
        let folder = root.join(name);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).await?;
        let (keys, keys_file) = (Keys::generate()?, folder.join("keys.pem"));
        let mut file = fs::OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&keys_file)
            .await?;
        file.write_all(keys.to_pem().as_bytes()).await?;
        file.flush().await?;

        let mut command = Command::new(env::current_exe()?);
        command
            .args(["runner", "--exit-with-stdin", "--idle-timeout"])
            .arg(self.idle.as_secs().to_string());
        command
            .arg("--keys")
            .arg(&keys_file)
            .arg("--work-dir")
            .arg(&folder)
            .arg("--pulumi-bin")
            .arg(&self.pulumi);
        if env::var_os("PULUMI_HOME").is_none() && env::var_os("DOPLANE_PLUGIN_CACHE").is_none() {
            let home =
                env::home_dir().map_or_else(|| root.join("pulumi"), |home| home.join(".pulumi"));
            command.arg("--plugin-cache").arg(home);
        }
        // In a group of its own, so that an operation in flight outlives a signal to ours.
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn()?;
        let mut address = String::new();
        BufReader::new(child.stdout.as_mut().ok_or("it has no output")?)
            .read_line(&mut address)
            .await?;
        fs::remove_file(&keys_file).await?;
        let address = address
            .trim()
            .parse()
            .map_err(|_| "it ended at once; the controller's log says why")?;
        Ok((Client::new(address, &keys)?, child))
    }
}
