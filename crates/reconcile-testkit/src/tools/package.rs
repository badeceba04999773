//! Downloads, verifies and unpacks one package.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use aws_lc_rs::digest;

use super::pins::Package;
use super::{Error, at};

const ATTEMPTS: u32 = 3;
const STALL: Duration = Duration::from_secs(120);

/// Returns the folder under `cache` that holds `programs`, installing them if any is missing.
///
/// A program appears under its final name only when it is complete and its package was verified.
pub(super) fn ensure(
    package: Package,
    programs: &[&str],
    channel: &str,
    cache: &Path,
) -> Result<PathBuf, Error> {
    let folder = cache.join(package.stem());
    let complete = || programs.iter().all(|program| folder.join(program).is_file());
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
