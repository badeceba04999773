use std::future::ready;

use parking_lot::Mutex;

use super::*;

type Thing = &'static str;

impl Identified for Thing {
    fn id(&self) -> &str {
        self
    }
}

struct Memory {
    record: Record<Thing, Thing>,
    saves_left: usize,
}

impl Ledger for Memory {
    type State = Thing;
    type Intent = Thing;
    type Error = &'static str;

    fn record(&self) -> &Record<Thing, Thing> {
        &self.record
    }

    async fn save(&mut self, record: Record<Thing, Thing>) -> Result<(), &'static str> {
        self.saves_left = self.saves_left.checked_sub(1).ok_or("crashed")?;
        self.record = record;
        Ok(())
    }
}

struct World {
    read: Presence<Thing, &'static str>,
    delete: Result<(), &'static str>,
    calls: Mutex<Vec<String>>,
}

impl System for World {
    type State = Thing;
    type Error = &'static str;

    async fn read(&self, state: &Thing) -> Presence<Thing, &'static str> {
        self.calls.lock().push(format!("read {state}"));
        self.read.clone()
    }

    async fn delete(&self, state: &Thing) -> Result<(), &'static str> {
        self.calls.lock().push(format!("delete {state}"));
        self.delete
    }
}

fn holding(current: Option<Thing>) -> Memory {
    Memory { record: Record { current, ..Record::default() }, saves_left: usize::MAX }
}

fn world(read: Presence<Thing, &'static str>, delete: Result<(), &'static str>) -> World {
    World { read, delete, calls: Mutex::default() }
}

#[tokio::test]
async fn a_crash_at_any_save_never_leads_to_a_blind_second_create() {
    for (saves_left, sends, next) in
        [(0, 0, Step::Create), (1, 1, Step::Recover), (2, 1, Step::Rest)]
    {
        let mut ledger = Memory { saves_left, ..holding(None) };
        let mut requests = 0;
        let send = async {
            requests += 1;
            Attempt::<_, ()>::Done("a")
        };
        assert_eq!(create(&mut ledger, "1", send).await.is_ok(), next == Step::Rest);
        assert_eq!((requests, ledger.record.next(&Facts::default())), (sends, next));
    }
}

#[tokio::test]
async fn an_unknown_outcome_blocks_both_create_and_teardown() {
    let mut ledger = holding(None);
    let lost = create(&mut ledger, "1", ready(Attempt::Unknown("lost"))).await;
    assert_eq!(lost, Err(Error::System("lost")));
    let again = create(&mut ledger, "2", ready(Attempt::<_, ()>::Done("a"))).await;
    assert_eq!(again, Err(Error::Unsettled));
    assert_eq!(
        tear_down(&mut ledger, &world(Presence::Absent, Ok(()))).await,
        Err(Error::Unsettled)
    );
}

#[tokio::test]
async fn teardown_deletes_replaced_and_half_made_things_without_reading() {
    let mut ledger = holding(Some("old"));
    create(&mut ledger, "1", ready(Attempt::Partial("new", ()))).await.unwrap_err();
    let world = world(Presence::Unreachable("no"), Ok(()));
    tear_down(&mut ledger, &world).await.unwrap();
    assert_eq!(*world.calls.lock(), ["delete old", "delete new"]);
    assert!(ledger.record.is_empty());
}

#[test]
fn a_replacement_with_the_same_id_retires_nothing() {
    let mut record = holding(Some("a")).record;
    record.settle(Attempt::<_, ()>::Done("a"));
    assert_eq!((record.current, record.retired.len()), (Some("a"), 0));
}

#[tokio::test]
async fn only_confirmed_absence_empties_the_record() {
    let answers =
        [Presence::Present("a"), Presence::Unreadable, Presence::Unreachable("not found")];
    for (read, kept) in answers.into_iter().map(|a| (a, true)).chain([(Presence::Absent, false)]) {
        let world = world(read, Err("not found"));
        let (mut polled, mut deleted) = (holding(Some("a")), holding(Some("a")));
        assert_eq!(refresh(&mut polled, &world).await.unwrap_or(true), kept);
        assert_eq!(tear_down(&mut deleted, &world).await.is_err(), kept);
        assert_eq!([polled.record.is_empty(), deleted.record.is_empty()], [!kept; 2]);
    }
}

#[test]
fn an_id_known_to_be_gone_is_looked_for_again_only_by_an_observer() {
    let mut record = holding(Some("a")).record;
    record.forget();
    let observer = Policy { observe: true, create: false, update: false, delete: false };
    let next = |known_as, policy, due| {
        record.next(&Facts { policy, known_as: Some(known_as), outdated: true, due })
    };
    assert_eq!(next("b", Policy::default(), false), Step::Adopt);
    assert_eq!(next("a", Policy::default(), true), Step::Create);
    assert_eq!(next("a", observer, false), Step::Absent);
    assert_eq!(next("a", observer, true), Step::Adopt);
    let facts = Facts { policy: observer, outdated: true, ..Facts::default() };
    assert_eq!(holding(Some("a")).record.next(&facts), Step::Rest);
}

#[tokio::test]
async fn only_a_read_that_answers_settles_an_intent() {
    for (read, current, stands) in [
        (Presence::Present("a"), Some("a"), false),
        (Presence::Absent, None, false),
        (Presence::Unreadable, None, true),
        (Presence::Unreachable("down"), None, true),
    ] {
        let mut ledger = holding(None);
        ledger.record.intent = Some("a");
        assert_eq!(recover(&mut ledger, &world(read, Ok(()))).await.is_err(), stands);
        assert_eq!((ledger.record.current, ledger.record.intent.is_some()), (current, stands));
    }
}
