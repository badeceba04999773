//! Plugins and packages from a server on loopback.

use std::{collections::BTreeMap, fs, io::Write, sync::Arc};

use axum::http::{HeaderMap, StatusCode, Uri};
use bytes::Bytes;
use doresource_runner::protocol::{Code, Origin, Reply, Request};
use flate2::{Compression, write::GzEncoder};
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use crate::harness::{CANARY, World, create, credentials, delete, schema};

#[derive(Clone, Default)]
struct Server {
    url: String,
    files: Arc<Mutex<BTreeMap<String, Bytes>>>,
    /// Each request's path and authorization.
    seen: Arc<Mutex<Vec<(String, String)>>>,
}

impl Server {
    /// Also makes it the only place that the world's runners get plugins from.
    async fn start(world: &mut World) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), ..Self::default() };
        let state = server.clone();
        let app = axum::Router::new().fallback(move |uri: Uri, headers: HeaderMap| async move {
            let authorization =
                headers.get("authorization").map(|it| it.to_str().unwrap().to_owned());
            state.seen.lock().push((uri.path().into(), authorization.unwrap_or_default()));
            state.files.lock().get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
        });
        tokio::spawn(async { axum::serve(listener, app).await });
        world.env.remove("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION");
        world.env.extend([
            ("PULUMI_IGNORE_AMBIENT_PLUGINS".into(), "true".into()),
            (
                "PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES".into(),
                format!("^github://={}/mirror", server.url),
            ),
            ("PULUMI_API".into(), server.url.clone()),
        ]);
        server
    }

    fn put(&self, path: &str, content: impl Into<Bytes>) {
        self.files.lock().insert(path.into(), content.into());
    }

    fn publish(&self, folder: &str, version: &str, archive: Vec<u8>) {
        let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        self.put(
            &format!("/{folder}/pulumi-resource-fixture-v{version}-linux-{arch}.tar.gz"),
            archive,
        );
    }
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// Names are written as given, which `tar` itself refuses for some.
fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    gzip(&builder.into_inner().unwrap())
}

/// A small plugin that runs the fixture under an account that tells which archive it came from.
fn plugin(world: &World, label: &str) -> Vec<u8> {
    let script = format!(
        "#!/bin/sh\nFIXTURE_ACCOUNT={label} exec '{}' \"$@\"\n",
        world.fixture_program().display()
    );
    archive(&[("../escaped", "x"), ("pulumi-resource-fixture", &script)])
}

fn created_by(package: &str) -> Request {
    Request { package: package.into(), ..create("Item", json!({})) }
}

fn accounts(world: &World) -> Vec<String> {
    world.calls("create").iter().map(|it| it["account"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn runners_that_share_a_cache_download_each_version_once() {
    let mut world = World::new();
    let server = Server::start(&mut world).await;
    server.publish("mirror", "1.9.0", plugin(&world, "old"));
    server.publish("mirror", "1.10.0", plugin(&world, "new"));
    let (one, two, old) =
        (world.start(&[]).await, world.start(&[]).await, created_by("fixture@1.9.0"));
    tokio::join!(one.applied(&old), two.applied(&old));
    one.applied(&created_by("fixture@v1.10.0")).await;
    two.applied(&created_by("fixture")).await;
    assert_eq!(accounts(&world), ["old", "old", "new", "new"]);
    assert_eq!(server.seen.lock().len(), 2);
    assert!(!world.path("home/plugins/escaped").exists());

    // What was a cache serves as baked plugins, also where no cache can be written.
    let baked = format!("--baked-plugins={}", world.path("home/plugins").display());
    let unwritable = format!("--plugin-cache={}", world.path("log").display());
    let three = world.start(&[&baked, &unwritable]).await;
    three.applied(&old).await;
    assert_eq!(three.failed(&schema("fixture@2.0.0")).await.code, Code::PluginCacheNotWritable);
    assert_eq!(server.seen.lock().len(), 2);
}

#[tokio::test]
async fn a_bad_download_is_named_and_leaves_nothing_in_the_way() {
    let mut world = World::new();
    let server = Server::start(&mut world).await;
    let (runner, good) = (world.start(&[]).await, plugin(&world, "good"));
    let fails_with = async |package: &str, cause: &str| {
        let failure = runner.failed(&schema(package)).await;
        assert!(
            failure.code == Code::PluginInstallFailed && failure.message.contains(cause),
            "{failure:?}"
        );
    };
    fails_with("fixture@1.0.0", "404 Not Found").await;
    fails_with("fixture", "pin one").await;
    let mut flipped = good.clone();
    flipped[good.len() - 6] ^= 1;
    for (content, cause) in [
        (b"<html>Sign in</html>".to_vec(), "its archive is unusable"),
        (good[..good.len() / 2].to_vec(), "its archive is unusable"),
        (flipped, "checksum"),
        (archive(&[("README", "")]), "it has neither pulumi-resource-fixture nor"),
    ] {
        server.publish("mirror", "1.0.0", content);
        fails_with("fixture@1.0.0", cause).await;
        assert_eq!(fs::read_dir(world.path("home/plugins")).unwrap().count(), 1, "only the lock");
    }
    fs::create_dir(world.path("home/plugins/resource-fixture-v1.0.0")).unwrap();
    fs::write(world.path("home/plugins/resource-fixture-v1.0.0.partial"), "").unwrap();
    server.publish("mirror", "1.0.0", good);
    assert!(matches!(runner.call(&schema("fixture@1.0.0")).await, Reply::Schema(_)));
}

#[tokio::test]
async fn a_registry_package_is_parameterized_and_kept_apart_from_its_namesake() {
    let mut world = World::new();
    let server = Server::start(&mut world).await;
    let lookup = "/api/preview/registry/packages/private/acme/web/versions/latest";
    let (schema_url, download_url) =
        (format!("{}/schema?sig=1", server.url), format!("{}/acme", server.url));
    server.put(
        lookup,
        json!({"version": "3.0.0", "schemaURL": schema_url, "pluginDownloadURL": download_url})
            .to_string(),
    );
    let base =
        json!({"baseProvider": {"name": "fixture", "version": "1.0.0"}, "parameter": "aGk="});
    server.put(
        "/schema",
        gzip(json!({"name": "web", "parameterization": base, "resources": {"web:index:Pair": {"isComponent": true}}}).to_string().as_bytes()),
    );
    server.publish("acme", "1.0.0", plugin(&world, "acme"));
    server.publish("mirror", "1.0.0", plugin(&world, "official"));

    let runner = world.start(&[]).await;
    assert_eq!(runner.failed(&schema("acme/web")).await.code, Code::RegistryAuthMissing);
    let credentials = credentials(&[("PULUMI_ACCESS_TOKEN", &format!("{CANARY}\n"))]);
    runner.applied(&Request { credentials: credentials.clone(), ..created_by("acme/web") }).await;
    runner.applied(&created_by("fixture@1.0.0")).await;
    assert_eq!(accounts(&world), ["acme", "official"]);
    let parameterized = &world.calls("parameterize")[0];
    assert_eq!((&parameterized["name"], &parameterized["id"]), (&json!("web"), &json!("hi")));
    let authorized: Vec<_> =
        server.seen.lock().iter().filter(|(_, it)| !it.is_empty()).cloned().collect();
    assert_eq!(authorized, [(lookup.to_owned(), format!("token {CANARY}"))]);

    let of_web = |request| Request {
        package: "acme/web".into(),
        token: "web:index:Pair".into(),
        credentials: credentials.clone(),
        ..request
    };
    let pair = runner.applied(&of_web(create("", json!({"name": "p"})))).await;
    assert_eq!(accounts(&world)[2..], ["acme", "acme"]);
    assert_eq!(runner.call(&of_web(delete("", &pair))).await, Reply::Deleted);
    assert_eq!(world.objects(), 2);

    let unknown = runner.failed(&Request { credentials, ..schema("acme/other@1.0.0") }).await;
    assert_eq!(unknown.code, Code::RegistryResolveFailed);
}

#[tokio::test]
async fn the_runners_token_does_not_go_to_a_registry_that_a_request_names() {
    let mut world = World::new();
    let server = Server::start(&mut world).await;
    world.env.insert("PULUMI_ACCESS_TOKEN".into(), CANARY.into());
    let request = Request {
        credentials: credentials(&[("PULUMI_API", &server.url)]),
        ..schema("pulumi/a/b")
    };
    assert_eq!(world.start(&[]).await.failed(&request).await.code, Code::RegistryResolveFailed);
    assert_eq!(server.seen.lock()[0].1, "");
}

#[tokio::test]
async fn a_pinned_plugin_comes_from_its_mirror_and_a_wrong_checksum_runs_nothing() {
    let mut world = World::new();
    let server = Server::start(&mut world).await;
    world.env.remove("PULUMI_IGNORE_AMBIENT_PLUGINS");
    let (runner, good) = (world.start(&[]).await, plugin(&world, "good"));
    let from_mirror = |pinned: Option<&[u8]>, mut request: Request| {
        let sum = pinned.map(|archive| hex::encode_upper(Sha256::digest(archive)));
        let checksums = ["linux-amd64", "linux-arm64"]
            .into_iter()
            .filter_map(|it| Some((it.into(), sum.clone()?)));
        let mirror = Some(format!("{}/ours/${{VERSION}}", server.url));
        request.setup.origin = Origin { mirror, checksums: checksums.collect() };
        request
    };
    let (item, pinned) = (|| created_by("fixture@1.0.0"), Some(&good[..]));

    // Neither the one on PATH, nor one that was taken from the mirror unchecked, stands in for it.
    server.publish("ours/1.0.0", "1.0.0", plugin(&world, "swapped"));
    runner.applied(&from_mirror(None, item())).await;
    let pair = runner.applied(&create("Pair", json!({"name": "p"}))).await;
    let calls = world.calls("configure").len();
    for request in [item(), delete("Pair", &pair)] {
        assert_eq!(runner.failed(&from_mirror(pinned, request)).await.code, Code::ChecksumMismatch);
    }
    assert_eq!(world.calls("configure").len(), calls);

    server.publish("ours/1.0.0", "1.0.0", good.clone());
    runner.applied(&from_mirror(pinned, item())).await;
    assert_eq!(accounts(&world), ["swapped", "", "", "good"]);
    let by_path = from_mirror(pinned, schema(&world.fixture_program().to_string_lossy()));
    assert_eq!(runner.failed(&by_path).await.code, Code::InvalidSpec);
}
