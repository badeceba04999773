//! Runs `git` against one remote. Credentials stay off command lines and out of the checkout.

use std::path::Path;
use std::process::Stdio;
use std::{env, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::process::{Pid, Signal, kill_process_group};
use secret_redactor::Redactor;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use url::Url;

use super::github;
use crate::protocol::{Failure, GitAuth, GitRemote, Reason, Secret};
use crate::write_private;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const REFUSALS: [&str; 8] = [
    "Authentication failed",
    "could not read Username",
    "could not read Password",
    "returned error: 401",
    "returned error: 403",
    "Permission denied (",
    "Host key verification failed",
    "Too many authentication failures",
];

pub(super) struct Session {
    url: String,
    scratch: TempDir,
    env: Vec<(String, String)>,
    config: Vec<(&'static str, String)>,
    redactor: Redactor,
}

impl Session {
    pub async fn open(remote: &GitRemote) -> Result<Self, Failure> {
        let (url, in_url) = parse_url(remote.url.trim())?;
        let mut session = Self {
            url,
            scratch: TempDir::with_prefix("git-").map_err(Failure::internal("make a folder"))?,
            env: Vec::new(),
            config: vec![
                ("credential.helper", String::new()),
                ("http.lowSpeedLimit", "1".into()),
                ("http.lowSpeedTime", "60".into()),
                ("maintenance.auto", "false".into()),
            ],
            redactor: Redactor::default(),
        };
        let mut ssh = "ssh -o StrictHostKeyChecking=yes -o UpdateHostKeys=no -o ConnectTimeout=30 \
            -o ServerAliveInterval=20 -o PreferredAuthentications=publickey"
            .to_owned();
        let mut hosts = env::var("SSH_KNOWN_HOSTS").ok().filter(|files| !files.is_empty());
        if !session.url.contains('@') {
            ssh.push_str(" -l git");
        }
        match remote.auth.as_ref().or(in_url.as_ref()) {
            None => {}
            Some(GitAuth::Token(token)) => session.use_basic("git", token.expose().trim()),
            Some(GitAuth::Basic { username, password }) => {
                session
                    .use_basic(username.trim(), password.expose().trim_end_matches(['\r', '\n']));
            }
            Some(GitAuth::GitHubApp { app_id, installation_id, private_key, api_url }) => {
                let api = api_url.as_deref();
                let token = github::access_token(app_id, installation_id, private_key, api).await?;
                session.use_basic("x-access-token", token.expose());
            }
            Some(GitAuth::Ssh { private_key, password, known_hosts }) => {
                session.use_key(private_key, password.as_ref()).await?;
                ssh.push_str(r#" -o IdentitiesOnly=yes -o IdentityAgent=none -i "$FIXPOINT_KEY""#);
                if let Some(content) = known_hosts {
                    hosts = Some(session.write("known_hosts", content)?);
                }
            }
        }
        if let Some(files) = hosts {
            let quoted: Vec<_> = files.split(':').map(|file| format!("\"{file}\"")).collect();
            session.env.push(("FIXPOINT_HOSTS".into(), quoted.join(" ")));
            ssh.push_str(r#" -o "UserKnownHostsFile=$FIXPOINT_HOSTS""#);
        }
        session.env.push(("GIT_SSH_COMMAND".into(), ssh + " -o BatchMode=yes"));
        Ok(session)
    }

    /// The remote's URL, without any password.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Runs `git` in `dir`, and returns what it printed.
    pub async fn git(&self, dir: &Path, arguments: &[&str]) -> Result<String, Failure> {
        let mut git = Command::new("git");
        git.args(arguments).current_dir(dir).envs(self.env.iter().cloned());
        git.env("GIT_DIR", dir.join(".git")).env("GIT_WORK_TREE", dir).env_remove("GIT_INDEX_FILE");
        git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_ASKPASS", "").env("LC_ALL", "C");
        git.env("GIT_ALLOW_PROTOCOL", "http:https:ssh").env("GIT_SSH_VARIANT", "ssh");
        git.env("GIT_CONFIG_COUNT", self.config.len().to_string());
        for (index, (key, value)) in self.config.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key);
            git.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        run(git).await?.map_err(|stderr| {
            let refused = REFUSALS.iter().any(|refusal| stderr.contains(refusal));
            let (reason, problem) = if refused {
                (Reason::SourceAuthFailed, "authentication failed for")
            } else {
                (Reason::SourceUnavailable, "cannot read")
            };
            let detail = self.redactor.redact(&stderr);
            let detail: Vec<_> = detail.split_whitespace().collect();
            Failure::new(reason, format!("{problem} {}: {}", self.url, detail.join(" ")))
        })
    }

    /// A helper, unlike a fixed header, is not asked for a host that the remote redirects to.
    fn use_basic(&mut self, username: &str, password: &str) {
        self.redactor.add(password);
        self.redactor.add(&STANDARD.encode(format!("{username}:{password}")));
        let Ok(url) = Url::parse(&self.url) else { return };
        let origin = &url[url::Position::BeforeHost..url::Position::AfterPort];
        let one_line = |text: &str| text.replace(['\r', '\n', '\0'], "");
        let answer = format!("username={}\npassword={}", one_line(username), one_line(password));
        self.env.push(("FIXPOINT_ANSWER".into(), answer));
        self.env.push(("FIXPOINT_HOST".into(), origin.to_owned()));
        let helper = r#"!f() { while IFS= read -r line; do case "$line" in
            "host=$FIXPOINT_HOST" | "host=$FIXPOINT_HOST:443") printf '%s\n' "$FIXPOINT_ANSWER";;
            esac; done; }; f"#;
        self.config.push(("credential.helper", helper.into()));
    }

    async fn use_key(&mut self, key: &Secret, password: Option<&Secret>) -> Result<(), Failure> {
        // OpenSSH refuses a key with carriage returns, or without a last newline.
        let key = key.expose().trim_start_matches('\u{feff}').trim().replace('\r', "") + "\n";
        let path = self.write("key", &key)?;
        let password = password.map(|text| text.expose().trim_end_matches(['\r', '\n']));
        let mut unlock = Command::new("ssh-keygen");
        if let Some(password) = password.filter(|text| !text.is_empty()) {
            self.redactor.add(password);
            // Asking a script for the passphrase keeps it off the command line.
            unlock.args(["-p", "-N", "", "-f", &path]).env("SSH_ASKPASS_REQUIRE", "force");
            let askpass =
                self.write("askpass", "#!/bin/sh\nprintf '%s\\n' \"$FIXPOINT_ANSWER\"\n")?;
            let mode = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            std::fs::set_permissions(&askpass, mode).map_err(Failure::internal("write a file"))?;
            unlock.env("SSH_ASKPASS", askpass).env("FIXPOINT_ANSWER", password);
        } else {
            unlock.args(["-y", "-P", "", "-f", &path]);
        }
        run(unlock).await?.map_err(|_| {
            let message = "the SSH private key is malformed, or its passphrase is wrong or missing";
            Failure::new(Reason::SourceAuthFailed, message)
        })?;
        self.env.push(("FIXPOINT_KEY".into(), path));
        Ok(())
    }

    fn write(&self, name: &str, content: &str) -> Result<String, Failure> {
        let path = self.scratch().join(name);
        write_private(&path, content.as_bytes()).map_err(Failure::internal("write a file"))?;
        Ok(path.to_string_lossy().into_owned())
    }
}

/// Checks the scheme, and takes HTTP credentials out of the URL.
fn parse_url(text: &str) -> Result<(String, Option<GitAuth>), Failure> {
    let invalid = || {
        let message = "the repository's URL must be https://, http://, ssh:// or user@host:path";
        Failure::new(Reason::SourceInvalid, message)
    };
    if text.starts_with('-') || text.contains(char::is_control) {
        return Err(invalid());
    }
    if !text.contains("://") {
        let (host, path) = text.split_once(':').ok_or_else(invalid)?;
        let plain = !host.is_empty() && !host.contains('/') && !path.starts_with(':');
        return if plain { Ok((text.to_owned(), None)) } else { Err(invalid()) };
    }
    let mut url = Url::parse(text).map_err(|_| invalid())?;
    let mut auth = None;
    match url.scheme() {
        "ssh" => {}
        "http" | "https" if url.username().is_empty() && url.password().is_none() => {}
        "http" | "https" => {
            let password = decode(url.password().unwrap_or_default()).into();
            auth = Some(GitAuth::Basic { username: decode(url.username()), password });
            url.set_username("").map_err(|()| invalid())?;
        }
        _ => return Err(invalid()),
    }
    url.set_password(None).map_err(|()| invalid())?;
    Ok((url.into(), auth))
}

fn decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Kills a process group, so that a dropped future leaves no transport helper behind.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// The program's standard output, or its standard error if it failed.
async fn run(mut command: Command) -> Result<Result<String, String>, Failure> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let broken = |error: io::Error| {
        let message = format!("cannot run `{program}`, which git sources need: {error}");
        Failure::new(Reason::SourceUnavailable, message)
    };
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(broken)?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
    let (stdout, stderr) = tokio::join!(head(child.stdout.take()), head(child.stderr.take()));
    let status = child.wait().await.map_err(broken)?;
    group.0 = None;
    Ok(if status.success() { Ok(stdout) } else { Err(stderr) })
}

async fn head(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut kept = Vec::new();
    if let Some(mut stream) = stream {
        let _ = (&mut stream).take(MAX_OUTPUT_BYTES).read_to_end(&mut kept).await;
        let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    }
    String::from_utf8_lossy(&kept).into_owned()
}
