//! Lists one kind, and then watches it.
//!
//! kube's watcher holds a whole page at a time, and cannot share a limit on requests with others.

use std::{cell::RefCell, time::Duration};

use futures::{AsyncBufReadExt, AsyncReadExt};
use kube::core::{
    Request, Status,
    params::{ListParams, WatchParams},
};
use serde::Deserialize;
use tokio::time::Instant;

use super::{ATTEMPTS, Failure, MAX_BYTES, PATIENCE, Server, Stream, page::Page, within};
use crate::doctor::{
    raw::{self, Raw},
    world::World,
};

const PAGE_SIZE: u32 = 250;
/// The server ends a watch after 290 seconds, so a longer silence is a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_mins(5);
/// A watch that lasted this long was healthy, and the next failure is a first one.
const STEADY: Duration = Duration::from_secs(10);

pub struct Follower<'a> {
    server: &'a Server,
    world: &'a RefCell<World>,
    shelf: usize,
    collection: Request,
    /// Where a watch resumes. Without it, the kind has to be listed.
    version: Option<String>,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a Raw,
}

impl<'a> Follower<'a> {
    pub fn new(server: &'a Server, world: &'a RefCell<World>, shelf: usize, path: String) -> Self {
        Self { server, world, shelf, collection: Request::new(path), version: None }
    }

    /// Ends when there is nothing more that it can read.
    pub async fn run(mut self, watches: bool) {
        let mut failures = 0_u32;
        loop {
            let started = Instant::now();
            let Err(failure) = self.read(watches).await else {
                if !watches {
                    return;
                }
                tokio::time::sleep_until(started + Duration::from_secs(1)).await;
                continue;
            };
            if matches!(failure.code, Some(410 | 504)) {
                self.version = None;
            }
            {
                let mut world = self.world.borrow_mut();
                let shelf = world.shelf(self.shelf);
                let was_steady =
                    shelf.was_watched && shelf.trouble.is_none() && started.elapsed() > STEADY;
                failures = if was_steady { 1 } else { failures.saturating_add(1) };
                shelf.fail(failure.to_string(), self.server.now());
                // A server that is starting up refuses even what it has allowed before.
                let is_bounded = !shelf.is_listed || !watches;
                let is_final = !failure.may_pass() || (is_bounded && failures >= ATTEMPTS);
                if is_final && !shelf.was_watched {
                    shelf.is_settled = true;
                    return;
                }
            }
            failure.wait(failures).await;
        }
    }

    async fn read(&mut self, watches: bool) -> Result<(), Failure> {
        // The watch opens in the same turn, before the list's version can expire.
        let turn = self.server.turns.acquire().await;
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list().await?,
        };
        self.version = Some(version.clone());
        if !watches {
            return Ok(());
        }
        let request = self.collection.watch(&WatchParams::default(), &version);
        let events = self.server.open(request.map_err(|error| Failure::broken(&error))?).await?;
        drop(turn);
        self.world.borrow_mut().shelf(self.shelf).begin_watch();
        self.watch(events).await
    }

    async fn list(&self) -> Result<String, Failure> {
        self.world.borrow_mut().shelf(self.shelf).begin_list();
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let request = self.collection.list(&params).map_err(|error| Failure::broken(&error))?;
            let (mut body, mut page) = (self.server.open(request).await?, Page::default());
            loop {
                let bytes = within(PATIENCE, body.fill_buf()).await??;
                let (length, now) = (bytes.len(), self.server.now());
                if length == 0 {
                    break;
                }
                page.feed(bytes, |object| self.world.borrow_mut().put(self.shelf, object, now))?;
                body.consume_unpin(length);
            }
            let position = page.finish()?;
            if position.r#continue.is_empty() {
                self.world.borrow_mut().end_list(self.shelf, self.server.now());
                return Ok(position.resource_version);
            }
            if params.continue_token.replace(position.r#continue.clone())
                == Some(position.r#continue)
            {
                return Err(Failure::new(None, "the server sends the same page again".into()));
            }
        }
    }

    async fn watch(&mut self, mut events: Stream) -> Result<(), Failure> {
        loop {
            let (mut rest, mut line) = ((&mut events).take(MAX_BYTES as u64), Vec::new());
            if within(LONGEST_SILENCE, rest.read_until(b'\n', &mut line)).await?? == 0 {
                return Ok(());
            }
            let Event { r#type, object } =
                serde_json::from_slice(&line).map_err(|_| Failure::malformed())?;
            match r#type {
                "ADDED" | "MODIFIED" => {
                    self.world.borrow_mut().put(self.shelf, object, self.server.now());
                }
                "DELETED" => self.world.borrow_mut().delete(self.shelf, object, self.server.now()),
                "ERROR" => {
                    let status = raw::parse::<Status>(object).ok_or_else(Failure::malformed)?;
                    // Resuming would only meet the same error.
                    self.version.take_if(|_| status.code != 429);
                    return Err(Failure::refused(&status));
                }
                _ => {}
            }
            if let Some(version) = raw::read(object, &["metadata", "resourceVersion"]) {
                self.version = Some(version);
            }
        }
    }
}
