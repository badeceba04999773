//! `stack-agent init`

use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

use super::Outcome;
use crate::protocol::{
    Artifact, Failure, GitAuth, GitRemote, GitSource, ProjectInfo, Reason, Source,
};
use crate::source::Layout;

#[derive(clap::Args)]
#[command(after_help = "The source is the first of these whose first variable is set:
  PROJECT_NAME, PROJECT_RUNTIME
  GIT_URL, GIT_REVISION, GIT_DIR, GIT_SHALLOW, GIT_MAX_SIZE_BYTES, and one of
      GIT_SSH_PRIVATE_KEY, GIT_PASSWORD, GIT_KNOWN_HOSTS
      GIT_TOKEN
      GIT_GITHUB_APP_ID, GIT_GITHUB_APP_INSTALLATION_ID, GIT_GITHUB_APP_PRIVATE_KEY
      GIT_USERNAME, GIT_PASSWORD
  FLUX_URL, FLUX_DIGEST, FLUX_DIR, FLUX_MAX_UNTAR_SIZE_BYTES
  PROGRAM_FILE
  LOCAL_DIR")]
pub(super) struct Args {
    /// The folder to fetch into
    #[arg(long, short)]
    target_dir: PathBuf,
    /// A file that, if it exists, gets the cause of a failure as JSON
    #[arg(long, default_value = "/dev/termination-log")]
    termination_log: PathBuf,
}

pub(super) async fn run(args: Args) -> Outcome {
    let files = std::path::absolute(&args.target_dir)?;
    let layout = Layout { workspace: files.with_file_name("workspace"), files };
    let fetched = match source() {
        Ok(Some(source)) => layout.provide(&source, |_| {}).await,
        other => other.map(drop),
    };
    if let Err(failure) = &fetched
        && args.termination_log.is_file()
    {
        // Without it, the cause is still in the log.
        let _ = fs::write(&args.termination_log, serde_json::to_vec(failure)?);
    }
    fetched?;
    Ok(ExitCode::SUCCESS)
}

fn source() -> Result<Option<Source>, Failure> {
    Ok(Some(if let Some(name) = variable("PROJECT_NAME") {
        Source::Project(ProjectInfo { name, runtime: text("PROJECT_RUNTIME") })
    } else if let Some(url) = variable("GIT_URL") {
        Source::Git(GitSource {
            remote: GitRemote { url, auth: git_auth() },
            revision: variable("GIT_REVISION").unwrap_or_else(|| "HEAD".into()),
            dir: text("GIT_DIR"),
            shallow: text("GIT_SHALLOW") == "true",
            max_bytes: number("GIT_MAX_SIZE_BYTES")?,
        })
    } else if let Some(url) = variable("FLUX_URL") {
        Source::Artifact(Artifact {
            url,
            digest: text("FLUX_DIGEST"),
            dir: text("FLUX_DIR"),
            max_bytes: number("FLUX_MAX_UNTAR_SIZE_BYTES")?,
        })
    } else if let Some(path) = variable("PROGRAM_FILE") {
        Source::Program(fs::read_to_string(&path).map_err(|error| {
            Failure::new(Reason::SourceUnavailable, format!("cannot read {path}: {error}"))
        })?)
    } else if let Some(dir) = variable("LOCAL_DIR") {
        Source::Local(dir.into())
    } else {
        return Ok(None);
    }))
}

fn git_auth() -> Option<GitAuth> {
    Some(if let Some(key) = variable("GIT_SSH_PRIVATE_KEY") {
        GitAuth::Ssh {
            private_key: key.into(),
            password: variable("GIT_PASSWORD").map(Into::into),
            known_hosts: variable("GIT_KNOWN_HOSTS"),
        }
    } else if let Some(token) = variable("GIT_TOKEN") {
        GitAuth::Token(token.into())
    } else if let Some(app_id) = variable("GIT_GITHUB_APP_ID") {
        GitAuth::GitHubApp {
            app_id,
            installation_id: text("GIT_GITHUB_APP_INSTALLATION_ID"),
            private_key: text("GIT_GITHUB_APP_PRIVATE_KEY").into(),
            api_url: variable("GIT_GITHUB_API_URL"),
        }
    } else {
        GitAuth::Basic {
            username: variable("GIT_USERNAME")?,
            password: text("GIT_PASSWORD").into(),
        }
    })
}

/// Empty counts as unset.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn number(name: &str) -> Result<Option<i64>, Failure> {
    let number = variable(name).map(|text| text.trim().parse()).transpose();
    number.map_err(|_| Failure::new(Reason::SourceInvalid, format!("{name} is not a whole number")))
}

fn text(name: &str) -> String {
    variable(name).unwrap_or_default()
}
