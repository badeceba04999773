//! Downloads, verifies and unpacks one package.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_lc_rs::digest;

use super::pins::Package;
use super::{Error, at};

const ATTEMPTS: u32 = 3;
const STALL: Duration = Duration::from_mins(2);

/// Returns the folder under `cache` that holds `programs`, installing them if any is missing.
/// A name that ends in `/` stands for a whole folder of the package.
///
/// A program appears under its final name only when it is complete and its package was verified.
pub(super) fn ensure(
    package: Package,
    programs: &[&str],
    channel: &str,
    cache: &Path,
) -> Result<PathBuf, Error> {
    let folder = cache.join(package.stem());
    let complete = || programs.iter().all(|program| folder.join(program).exists());
    if complete() {
        return Ok(folder);
    }
    fs::create_dir_all(&folder).map_err(at(&folder))?;
    let lock = File::create(folder.join(".lock")).map_err(at(&folder))?;
    if lock.try_lock().is_err() {
        report(package, "waiting for another installer");
        lock.lock().map_err(at(&folder))?;
    }
    if complete() {
        return Ok(folder);
    }

    let url = format!("{}/linux-64/{}", channel.trim_end_matches('/'), package.file);
    let mut archive = tempfile::tempfile_in(&folder).map_err(at(&folder))?;
    let actual = download_with_retries(package, &url, &mut archive)?;
    if actual != package.sha256 {
        return Err(Error::Checksum { url, expected: package.sha256, actual });
    }
    report(package, "unpacking");
    unpack(package, archive, programs, &folder).map_err(at(&folder))?;
    if !complete() {
        return Err(at(&folder)(io::Error::other(format!("{url} lacks one of {programs:?}"))));
    }
    report(package, "installed");
    Ok(folder)
}

/// Writes past the test harness's capture, so that a first test run does not look hung.
fn report(package: Package, progress: &str) {
    let _ = io::stderr().write_all(format!("{}: {progress}\n", package.stem()).as_bytes());
}

fn download_with_retries(package: Package, url: &str, into: &mut File) -> Result<String, Error> {
    let mut attempt = 1;
    loop {
        match download(package, url, into) {
            Ok(sha256) => return Ok(sha256),
            Err(source) if attempt == ATTEMPTS => {
                return Err(Error::Download { url: url.to_owned(), source });
            }
            Err(error) => report(package, &format!("{error}; trying again")),
        }
        std::thread::sleep(Duration::from_millis(500) * attempt);
        attempt += 1;
    }
}

fn download(package: Package, url: &str, into: &mut File) -> io::Result<String> {
    into.set_len(0)?;
    into.rewind()?;
    report(package, "downloading");
    let mut response = reqwest::blocking::Client::builder()
        .timeout(STALL)
        .build()
        .and_then(|client| client.get(url).send()?.error_for_status())
        .map_err(io::Error::other)?;
    let total = response.content_length().unwrap_or(0);
    let mut hash = digest::Context::new(&digest::SHA256);
    let mut buffer = vec![0; 1 << 16];
    let (mut received, mut quarters_shown) = (0, 0);
    loop {
        let length = response.read(&mut buffer)?;
        if length == 0 {
            return Ok(hex::encode(hash.finish()));
        }
        hash.update(&buffer[..length]);
        into.write_all(&buffer[..length])?;
        received += length as u64;
        let quarters = (received * 4).checked_div(total).unwrap_or(0);
        if quarters > quarters_shown {
            quarters_shown = quarters;
            report(package, &format!("{}% of {} MB", quarters * 25, total / 1_000_000));
        }
    }
}

fn unpack(package: Package, mut archive: File, programs: &[&str], into: &Path) -> io::Result<()> {
    archive.rewind()?;
    let archive = BufReader::new(archive);
    if package.file.ends_with(".tar.bz2") {
        return extract(bzip2::bufread::BzDecoder::new(archive), programs, into);
    }
    let mut zip = zip::ZipArchive::new(archive)?;
    let payload = zip.by_name(&format!("pkg-{}.tar.zst", package.stem()))?;
    extract(zstd::Decoder::new(payload)?, programs, into)
}

fn extract(tar: impl Read, programs: &[&str], into: &Path) -> io::Result<()> {
    if let [folder] = programs
        && folder.ends_with('/')
    {
        let partial = tempfile::tempdir_in(into)?;
        tar::Archive::new(tar).unpack(&partial)?;
        return fs::rename(partial.path().join(folder), into.join(folder));
    }
    let mut wanted = programs.to_vec();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        if let Some(index) = wanted.iter().position(|name| path == Path::new("bin").join(name)) {
            let partial = into.join(".partial");
            entry.unpack(&partial)?;
            File::open(&partial)?.sync_all()?;
            fs::rename(partial, into.join(wanted.swap_remove(index)))?;
        }
        if wanted.is_empty() {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::BufRead;
    use std::net::TcpListener;
    use std::os::unix::fs::PermissionsExt;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    /// A package holding `bin/tool`, and its pin.
    fn package() -> (Vec<u8>, Package) {
        let mut tar =
            tar::Builder::new(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast()));
        let mut header = tar::Header::new_gnu();
        header.set_size(7);
        header.set_mode(0o755);
        tar.append_data(&mut header, "bin/tool", &b"program"[..]).unwrap();
        let bytes = tar.into_inner().unwrap().finish().unwrap();
        let sha256 = hex::encode(digest::digest(&digest::SHA256, &bytes)).leak();
        (bytes, Package { file: "tool-1-0.tar.bz2", sha256 })
    }

    /// A channel on loopback that cuts its first `failures` responses short, and its request count.
    fn channel(body: Vec<u8>, failures: usize) -> (String, Arc<AtomicUsize>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                let sent = if counter.fetch_add(1, SeqCst) < failures { 10 } else { body.len() };
                write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len())
                    .unwrap();
                stream.write_all(&body[..sent]).unwrap();
            }
        });
        (url, requests)
    }

    #[test]
    fn concurrent_installers_download_once() {
        let ((bytes, package), cache) = (package(), tempfile::tempdir().unwrap());
        let (url, requests) = channel(bytes, 0);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let tool = ensure(package, &["tool"], &url, cache.path()).unwrap().join("tool");
                    assert_eq!(fs::read(&tool).unwrap(), b"program");
                    assert_eq!(tool.metadata().unwrap().permissions().mode() & 0o100, 0o100);
                });
            }
        });
        assert_eq!(requests.load(SeqCst), 1);
    }

    #[test]
    fn a_broken_download_is_tried_again() {
        let ((bytes, package), cache) = (package(), tempfile::tempdir().unwrap());
        let (url, requests) = channel(bytes, 1);
        assert!(ensure(package, &["tool"], &url, cache.path()).unwrap().join("tool").is_file());
        assert_eq!(requests.load(SeqCst), 2);
    }

    #[test]
    fn a_wrong_checksum_installs_nothing() {
        let ((mut bytes, package), cache) = (package(), tempfile::tempdir().unwrap());
        bytes.push(0);
        let error = ensure(package, &["tool"], &channel(bytes, 0).0, cache.path()).unwrap_err();
        assert!(matches!(error, Error::Checksum { .. }), "{error}");
        assert!(!cache.path().join("tool-1-0/tool").exists());
    }
}
