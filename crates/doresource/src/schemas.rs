//! Schemas, fetched once for each package, type and set of credentials.

use std::{collections::HashMap, sync::Arc, time::Duration};

use doresource_runner::protocol::{PackageSchema, is_pinned};
use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::Instant};

use crate::{binding::Binding, reason::Cause};

const PINNED: Duration = Duration::from_hours(24);
const UNPINNED: Duration = Duration::from_mins(10);
/// Long enough that resources which fail together make one call.
const FAILED: Duration = Duration::from_secs(1);

type Fetched = Result<Arc<PackageSchema>, Cause>;
/// The answer, and when it expires.
type Entry = Arc<OnceCell<(Fetched, Instant)>>;

#[derive(Default)]
pub struct Schemas(Mutex<HashMap<String, Entry>>);

impl Schemas {
    /// The cached schema, or the result of `fetch`. Concurrent callers share one fetch.
    pub async fn get(
        &self,
        binding: &Binding,
        token: &str,
        fetch: impl Future<Output = Result<PackageSchema, Cause>>,
    ) -> Fetched {
        let entry = {
            let (mut entries, now) = (self.0.lock(), Instant::now());
            entries.retain(|_, entry| {
                entry.get().map_or(Arc::strong_count(entry) > 1, |(_, expiry)| *expiry > now)
            });
            Arc::clone(entries.entry(format!("{token} {}", binding.revision())).or_default())
        };
        let fill = || async {
            let fetched = fetch.await.map(Arc::new);
            let life = match fetched {
                Ok(_) if is_pinned(&binding.package) => PINNED,
                Ok(_) => UNPINNED,
                Err(_) => FAILED,
            };
            (fetched, Instant::now() + life)
        };
        entry.get_or_init(fill).await.0.clone()
    }
}
