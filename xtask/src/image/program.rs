//! Static programs, which need nothing else in their image.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::Run;
use crate::workspace;

const PT_INTERP: usize = 3;

/// Builds a static, stripped binary.
pub fn rust(package: &str, binary: &str, profile: &str) -> Result<PathBuf> {
    check_host()?;
    workspace::build_static(workspace::root(), package, binary, profile)
}

/// Fails unless this machine can link a static program that works.
pub fn check_host() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "images hold Linux programs, so build them on Linux");
    if let Ok(version) = Command::new("getconf").arg("GNU_LIBC_VERSION").stdout_text() {
        ensure!(
            resolves_names_when_static(&version),
            "a program linked statically against {version} cannot resolve host names; \
             build images with glibc 2.34 or later",
        );
    }
    Ok(())
}

/// Before 2.34, glibc loaded its `files` and `dns` resolvers as shared libraries.
fn resolves_names_when_static(glibc: &str) -> bool {
    let numbers = glibc.trim_start_matches("glibc ").split('.').map_while(|n| n.parse().ok());
    numbers.collect::<Vec<u32>>() >= vec![2, 34]
}

/// The OCI name of the architecture that `elf` is for. Fails unless it is a static program.
pub fn architecture(elf: &[u8]) -> Result<&'static str> {
    ensure!(elf.starts_with(b"\x7fELF\x02\x01"), "it is not a 64-bit Linux program");
    let number = |at: usize, width: usize| {
        let bytes = elf.get(at..at.saturating_add(width)).context("it is truncated")?;
        anyhow::Ok(bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let (table, entry_size, entries) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
    for index in 0..entries {
        let segment_type = number(table.saturating_add(index * entry_size), 4)?;
        ensure!(segment_type != PT_INTERP, "it is dynamically linked, and the image has no loader");
    }
    match number(18, 2)? {
        62 => Ok("amd64"),
        183 => Ok("arm64"),
        machine => anyhow::bail!("its machine type, {machine}, is neither x86-64 nor AArch64"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_glibc_is_refused() {
        assert!(!resolves_names_when_static("glibc 2.4"));
        assert!(!resolves_names_when_static("glibc 2.31"));
        assert!(resolves_names_when_static("glibc 2.34"));
        assert!(resolves_names_when_static("glibc 2.40.9000"));
    }

    #[test]
    fn a_program_that_could_not_start_in_the_image_is_refused() {
        let problem = |bytes: &[u8]| architecture(bytes).unwrap_err().to_string();
        let shell = std::fs::read("/bin/sh").unwrap();
        assert!(problem(&shell).contains("dynamically linked"));
        assert!(problem(&shell[..40]).contains("truncated"));
        assert!(problem(b"#!/bin/sh").contains("not a 64-bit Linux program"));
    }
}
