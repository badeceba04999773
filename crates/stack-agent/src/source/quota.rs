//! A limit on what another program writes into a folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Every file and folder counts in whole blocks, so that their number is limited too.
const BLOCK_BYTES: u64 = 4096;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// The result of `work`, or `None` if it makes `dir` exceed `limit` bytes. It is then dropped, which
/// must stop the writing. The folder is measured at intervals, so it may briefly hold more.
pub(super) async fn within<T>(dir: &Path, limit: u64, work: impl Future<Output = T>) -> Option<T> {
    let overflow = async {
        let mut pause = SHORTEST_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            let started = Instant::now();
            if exceeds(dir, limit).await {
                break;
            }
            // Measuring a large tree must not crowd out the work.
            pause = SHORTEST_PAUSE.max(started.elapsed() * 4);
        }
    };
    let result = tokio::select! {
        result = work => result,
        () = overflow => return None,
    };
    (!exceeds(dir, limit).await).then_some(result)
}

async fn exceeds(dir: &Path, limit: u64) -> bool {
    let dir = dir.to_owned();
    tokio::task::spawn_blocking(move || room_left(dir, limit).is_none()).await.unwrap_or(false)
}

/// Links are not followed, and what disappears meanwhile does not count.
fn room_left(dir: PathBuf, mut room: u64) -> Option<u64> {
    let mut folders = vec![dir];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            room = room.checked_sub(found.len().max(1).checked_next_multiple_of(BLOCK_BYTES)?)?;
            folders.extend(found.is_dir().then(|| entry.path()));
        }
    }
    Some(room)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_never_ends_is_stopped_by_the_number_of_its_files() {
        let dir = tempfile::tempdir().unwrap();
        let endless = async {
            fs::create_dir(dir.path().join("deep")).unwrap();
            for name in 0..10 {
                fs::write(dir.path().join(format!("deep/{name}")), "").unwrap();
            }
            std::future::pending::<()>().await;
        };
        assert_eq!(within(dir.path(), 10 * BLOCK_BYTES, endless).await, None);
        assert_eq!(within(dir.path(), 11 * BLOCK_BYTES, async { 1 }).await, Some(1));
    }
}
