//! Pushes to a real registry on loopback.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use reconcile_testkit::tools::{self, Tool};
use reconcile_testkit::{Port, Process, eventually};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::command::{Run, on_path};
use crate::image::archive::{Contents, INDEX_TYPE};
use crate::image::{self, VERSION};

struct Server {
    _process: Process,
    port: Port,
    folder: TempDir,
}

impl Server {
    fn start() -> Self {
        let program = on_path("docker-registry").expect("needs `apt-get install docker-registry`");
        let (port, folder) = (Port::reserve(), tempfile::tempdir().unwrap());
        let config = json!({
            "version": "0.1",
            "http": {"addr": port.address()},
            "storage": {"filesystem": {"rootdirectory": folder.path()}},
        });
        fs::write(folder.path().join("config.yaml"), config.to_string()).unwrap();
        let mut command = Command::new(program);
        command.env_clear().arg("serve").arg(folder.path().join("config.yaml"));
        let process = Process::spawn(command);
        let listens = eventually("the registry", || async { TcpStream::connect(port.address()) });
        tokio::runtime::Runtime::new().unwrap().block_on(listens);
        Self { _process: process, port, folder }
    }

    /// A release of two images and a chart. `content` is that of the second image.
    fn release(&self, content: &str) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        let record = Record {
            images: vec!["authproxy".into(), "second".into()],
            charts: vec!["authproxy".into()],
            ..Record::new(&format!("{}/team", self.port.address()), "commit".into(), true).unwrap()
        };
        for (name, content) in [("authproxy", "program"), ("second", content)] {
            let path = folder.path().join(record.image_file(name));
            index(content, ["amd64", "arm64"]).unwrap().write(&path, name, VERSION).unwrap();
        }
        let pin = chart::Pin {
            image: "authproxy",
            repository: image::repository(&record.registry, "authproxy"),
            digest: index("program", ["amd64", "arm64"]).unwrap().digest(),
        };
        let chart = chart::Chart::read(crate::workspace::root(), "authproxy").unwrap();
        let path = folder.path().join(record.chart_file("authproxy"));
        fs::write(path, chart.package(&[pin]).unwrap()).unwrap();
        record.write(folder.path()).unwrap();
        checksums::write(folder.path()).unwrap();
        folder
    }

    fn get(&self, path: &str) -> reqwest::blocking::Response {
        let url = format!("http://{}/v2/team/{path}", self.port.address());
        let accepted = format!("{INDEX_TYPE}, {}", image::archive::MANIFEST_TYPE);
        reqwest::blocking::Client::new().get(url).header("accept", accepted).send().unwrap()
    }

    /// Which of the release's repositories have its tag.
    fn tagged(&self) -> Vec<&'static str> {
        let has_tag =
            |name: &&str| self.get(&format!("{name}/manifests/{VERSION}")).status() == 200;
        ["authproxy", "second", "charts/authproxy"].into_iter().filter(has_tag).collect()
    }

    /// Makes the registry fail when it uses this folder of its storage, until the file is removed.
    fn obstruct(&self, path: &str) -> PathBuf {
        let path = self.folder.path().join("docker/registry/v2/repositories/team").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "").unwrap();
        path
    }
}

fn index(content: &str, architectures: [&str; 2]) -> Result<Archive> {
    let images = architectures.map(|architecture| {
        Archive::assemble(&Contents {
            program_name: "program",
            program: format!("{content} for {architecture}").as_bytes(),
            companions: &[],
            architecture,
            gzip: architecture == "amd64",
        })
    });
    Archive::index(images.into_iter().collect::<Result<_>>()?, &json!({}))
}

fn failure(folder: &TempDir) -> String {
    format!("{:#}", run(folder.path()).unwrap_err())
}

#[test]
fn an_index_has_one_image_for_each_architecture() {
    let (both, root) = (index("a", ["amd64", "arm64"]).unwrap(), tempfile::tempdir().unwrap());
    for architecture in ["amd64", "arm64"] {
        both.unpack(architecture, root.path()).unwrap();
        let program = fs::read_to_string(root.path().join("program")).unwrap();
        assert_eq!(program, format!("a for {architecture}"));
    }
    assert!(both.unpack("s390x", root.path()).is_err());
    assert!(index("a", ["amd64", "amd64"]).is_err());
}

#[test]
fn a_node_and_helm_get_what_was_built() {
    let server = Server::start();
    let release = server.release("one");
    run(release.path()).unwrap();

    let json = |path: String| server.get(&path).json::<Value>().unwrap();
    let digest = |descriptor: &Value| descriptor["digest"].as_str().unwrap().to_owned();
    let entry = &json(format!("second/manifests/{VERSION}"))["manifests"][1];
    assert_eq!(entry["platform"], json!({"os": "linux", "architecture": "arm64"}));
    let manifest = json(format!("second/manifests/{}", digest(entry)));
    let layer = server.get(&format!("second/blobs/{}", digest(&manifest["layers"][1])));
    assert_eq!(image::archive::untar(layer).unwrap()["program"], b"one for arm64");

    let home = tempfile::tempdir().unwrap();
    let mut helm = Command::new(tools::path(Tool::HELM).unwrap());
    helm.env_clear().env("HOME", home.path());
    helm.args(["template", "a", "--plain-http", "--version", VERSION]);
    helm.arg(format!("oci://{}/team/charts/authproxy", server.port.address()));
    let rendered = helm.stdout_text().unwrap();
    let (_, after) = rendered.split_once("/team/authproxy@").unwrap();
    let named = server.get(&format!("authproxy/manifests/{}", after.split('"').next().unwrap()));
    assert_eq!(named.headers()["content-type"], INDEX_TYPE);
}

#[test]
fn a_version_with_other_content_stops_the_whole_push() {
    let server = Server::start();
    let release = server.release("ours");
    let theirs = index("theirs", ["amd64", "arm64"]).unwrap();
    let reference = Record::read(release.path()).unwrap().image_reference("second").unwrap();
    image::push(&theirs, &reference).unwrap();

    let error = failure(&release);
    assert!(error.starts_with(&format!("nothing was pushed: {reference} is already")), "{error}");
    assert_eq!(server.tagged(), ["second"]);

    // Nor is it replaced if it appears after the first look.
    let artifacts = read(release.path()).unwrap();
    let late = push(&Registry::of(&reference).unwrap(), &artifacts.iter().collect::<Vec<_>>());
    assert!(late.unwrap_err().to_string().contains("is already"));
    let held = server.get(&format!("second/manifests/{VERSION}")).bytes().unwrap();
    assert!(held == theirs.manifest);
    assert!(!server.tagged().contains(&"charts/authproxy"));
}

#[test]
fn a_failed_push_can_be_repeated() {
    let server = Server::start();
    let release = server.release("one");

    let obstacle = server.obstruct("charts/authproxy/_uploads");
    assert!(failure(&release).starts_with("the push is unfinished"));
    assert_eq!(server.tagged(), [""; 0]);
    fs::remove_file(obstacle).unwrap();

    let digest = index("one", ["amd64", "arm64"]).unwrap().digest().replace(':', "/");
    let obstacle = server.obstruct(&format!("second/_manifests/revisions/{digest}"));
    assert!(failure(&release).starts_with("the push is unfinished"));
    assert_eq!(server.tagged(), ["authproxy"]);
    fs::remove_file(obstacle).unwrap();

    run(release.path()).unwrap();
    assert_eq!(server.tagged().len(), 3);
    // Another build of the same files is the same release.
    run(server.release("one").path()).unwrap();
}

#[test]
fn nothing_is_pushed_from_a_damaged_folder_or_past_a_tag_that_cannot_be_read() {
    let server = Server::start();
    let release = server.release("one");
    let obstacle = server.obstruct("second/_manifests");
    let error = failure(&release);
    assert!(error.starts_with("nothing was pushed: cannot tell whether"), "{error}");
    fs::remove_file(obstacle).unwrap();

    fs::write(release.path().join(format!("authproxy-{VERSION}.tgz")), "").unwrap();
    assert!(failure(&release).contains("has changed since the release was built"));
    assert_eq!(server.tagged(), [""; 0]);
}
