//! A real repository, served on loopback by `git http-backend` and by `sshd`.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri, header};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use crate::rig::serve;

pub struct Repository(pub PathBuf);

impl Repository {
    pub fn create(dir: PathBuf) -> Self {
        fs::create_dir_all(dir.join("app")).unwrap();
        let repository = Self(dir);
        repository.git(&["init", "--initial-branch=main"]);
        repository
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(&self.0).env("GIT_CONFIG_GLOBAL", "/dev/null");
        run(git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments))
    }

    /// Commits a project of this name in the folder `app`, and returns the hash.
    pub fn commit(&self, name: &str) -> String {
        self.commit_files(&[("app/Pulumi.yaml", &format!("name: {name}\nruntime: yaml"))])
    }

    /// Commits these files, and whatever else has changed, and returns the hash.
    pub fn commit_files(&self, files: &[(&str, &str)]) -> String {
        for (name, content) in files {
            fs::create_dir_all(self.0.join(name).parent().unwrap()).unwrap();
            fs::write(self.0.join(name), content).unwrap();
        }
        self.git(&["add", "."]);
        self.git(&["commit", "--message", "change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Its URL, for callers with one of these `USER:PASSWORD` pairs. With `modern` off, the
    /// server speaks the first protocol, and hands out commits only through references.
    pub async fn over_http(&self, logins: &'static [&str], modern: bool) -> String {
        let root = self.0.clone();
        let handler = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
            let accepts =
                |login| header("authorization") == format!("Basic {}", STANDARD.encode(login));
            if !logins.iter().any(accepts) {
                let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"git\"")];
                return (StatusCode::UNAUTHORIZED, challenge).into_response();
            }
            let mut cgi = tokio::process::Command::new("git");
            cgi.arg("http-backend").env("GIT_PROJECT_ROOT", &root).envs([
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REQUEST_METHOD", method.as_str()),
                ("PATH_INFO", uri.path()),
                ("QUERY_STRING", uri.query().unwrap_or_default()),
                ("CONTENT_TYPE", header("content-type")),
                ("HTTP_CONTENT_ENCODING", header("content-encoding")),
                ("GIT_PROTOCOL", if modern { header("git-protocol") } else { "" }),
            ]);
            answer(cgi, &body).await
        };
        serve(Router::new().fallback(handler)).await + "/.git"
    }

    /// Its URL for the holder of `public_key`, and the line of `known_hosts` for the server.
    pub async fn over_ssh(&self, public_key: &Path) -> (String, String) {
        const SSHD: &str = "/usr/sbin/sshd";
        assert!(Path::new(SSHD).exists(), "{SSHD} is missing: install openssh-server");
        let user = run(Command::new("id").arg("-un"));
        if user == "root" {
            // Only as root does sshd need this, and only its system service would make it.
            fs::create_dir_all("/run/sshd").unwrap();
        }
        // Without PAM, root's sshd refuses an account that has no password. Others cannot use PAM.
        let pam = if user == "root" { "-oUsePAM=yes" } else { "-oUsePAM=no" };
        let host_key = self.0.with_file_name("host_key");
        generate_key(&host_key, "");
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let public = fs::read_to_string(host_key.with_extension("pub")).unwrap();
        let authorized = format!("-oAuthorizedKeysFile={}", public_key.display());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let stream = stream.into_std().unwrap();
                stream.set_nonblocking(false).unwrap();
                let socket = OwnedFd::from(stream);
                let mut sshd = tokio::process::Command::new(SSHD);
                sshd.args(["-i", "-q", "-f/dev/null", "-oStrictModes=no", pam, &authorized]);
                sshd.arg("-h").arg(&host_key).stdin(socket.try_clone().unwrap()).stdout(socket);
                sshd.spawn().unwrap();
            }
        });
        let url = format!("ssh://{user}@127.0.0.1:{port}{}", self.0.display());
        (url, format!("[127.0.0.1]:{port} {public}"))
    }
}

async fn answer(mut cgi: tokio::process::Command, body: &[u8]) -> Response {
    let mut child =
        cgi.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(body).await.unwrap();
    let output = child.wait_with_output().await.unwrap().stdout;
    let split = output.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
    let mut response = Response::builder();
    for line in str::from_utf8(&output[..split]).unwrap().lines() {
        response = match line.split_once(": ").unwrap() {
            ("Status", status) => response.status(&status[..3]),
            (name, value) => response.header(name, value),
        };
    }
    response.body(Body::from(output[split + 4..].to_vec())).unwrap()
}

/// Makes a key pair at `path`, and returns the private key.
pub fn generate_key(path: &Path, passphrase: &str) -> String {
    run(Command::new("ssh-keygen")
        .args(["-t", "ed25519", "-a", "1", "-N", passphrase, "-f"])
        .arg(path));
    fs::read_to_string(path).unwrap()
}

pub fn run(command: &mut Command) -> String {
    let output = command.output().expect("install git and openssh-client");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
