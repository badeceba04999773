//! Runners as child processes.

use std::{env, fs, path::Path};

use doresource_runner::{Client, Keys};
use reconcile_core::driver::BoxError;
use server_kit::local::{Folder, start_tethered, write_private};
use tokio::process::{Child, Command};

use super::{Session, Unavailable, greet};
use crate::flags::Flags;

pub async fn start(flags: &Flags, name: &str) -> Result<(Session, Option<Child>), Unavailable> {
    // Journals are kept here across restarts, which is how a create's result survives a crash.
    let default = || env::home_dir().map(|home| home.join(".local/state/doresource"));
    let root = flags.runner_work_dir.clone().or_else(default);
    let root =
        root.ok_or(Unavailable::Failed("there is no home folder; set --runner-work-dir".into()))?;
    let (client, child) = spawn(flags, &root, name).await.map_err(|error| {
        Unavailable::Failed(format!("cannot start a runner in {}: {error}", root.display()))
    })?;
    Ok((greet(&client).await?, Some(child)))
}

async fn spawn(flags: &Flags, root: &Path, name: &str) -> Result<(Client, Child), BoxError> {
    let folder = Folder::create(root.join(name))?;
    let (keys, keys_file) = (Keys::generate()?, folder.path().join("keys.pem"));
    write_private(&keys_file, keys.to_pem().as_bytes())?;

    let mut command = Command::new(env::current_exe()?);
    command.args(["runner", "--exit-with-stdin", "--idle-timeout"]);
    command.arg(flags.runner_idle_timeout.as_secs().to_string());
    command.arg("--keys").arg(&keys_file).arg("--work-dir").arg(folder.path());
    command.arg("--pulumi-bin").arg(&flags.pulumi_bin);
    if env::var_os("PULUMI_HOME").is_none() && env::var_os("DOPLANE_PLUGIN_CACHE").is_none() {
        let home = env::home_dir().map_or_else(|| root.join("pulumi"), |home| home.join(".pulumi"));
        command.arg("--plugin-cache").arg(home);
    }
    let started = start_tethered(command).await;
    fs::remove_file(&keys_file)?;
    let (address, child) = started?;
    Ok((Client::new(address, &keys)?, child))
}
