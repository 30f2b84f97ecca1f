use std::{path::Path, sync::Arc};

use futures_util::FutureExt;

use super::*;
use crate::{
    proto::{ApplyComplete, Log, LogLevel, response},
    segments::Segments,
    telemetry::Metrics,
};

fn say(log: &EventLog, number: u64) {
    match number % 1000 {
        0 => log.add_reply(response::Type::Apply(ApplyComplete::default()), None),
        _ => log.add_logs([Log::new(LogLevel::Info, format!("{number:01000}"))], None),
    }
}

fn run_in(dir: &Path) -> (Arc<EventLog>, StoredEvents) {
    let (log, stored) = (
        EventLog::new(dir.into()),
        StoredEvents(Segments(dir.into())),
    );
    log.continue_in(stored.clone(), stored.last().unwrap().as_ref());
    (Arc::new(log), stored)
}

fn cursor(after: u64) -> Cursor {
    Cursor::new(after, Metrics::default())
}

async fn read_all(log: Arc<EventLog>, mut cursor: Cursor) -> Vec<Event> {
    let mut events = Vec::new();
    while let Ok(event) = cursor.follow(&log).await.unwrap() {
        events.push(event);
    }
    events
}

fn numbers(events: &[Event]) -> Vec<u64> {
    events.iter().map(Event::sequence).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_session_is_read_in_order_and_leaves_nothing() {
    let parent = tempfile::tempdir().unwrap();
    let log = Arc::new(EventLog::new(parent.path().join("events")));
    (1..=2500).for_each(|number| say(&log, number));
    let reader = tokio::spawn(read_all(Arc::clone(&log), cursor(0)));
    (2501..=5000).for_each(|number| say(&log, number));
    log.end(Ok(()));

    assert_eq!(numbers(&reader.await.unwrap()), Vec::from_iter(1..=5000));
    drop(log);
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_disk_the_loss_is_counted_and_no_reply_is_lost() {
    let log = Arc::new(EventLog::new("/dev/null/events".into()));
    (1..=2500).for_each(|number| say(&log, number));
    log.end(Ok(()));

    let events = read_all(log, cursor(0)).await;
    let dropped = |event: &Event| match &event.response.r#type {
        Some(response::Type::Log(log)) => log.output.split_once(" lines")?.0.parse::<usize>().ok(),
        _ => None,
    };
    let counted: usize = events.iter().map(|it| dropped(it).unwrap_or(1)).sum();
    assert_eq!(counted, 2500);
    assert_eq!(numbers(&events[..4]), [999, 1000, 1999, 2000]);
    assert!(events[1].is_result() && events[3].is_result());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_is_read_from_anywhere_by_many_and_continued_after_a_crash() {
    let dir = tempfile::tempdir().unwrap();
    let (first, _) = run_in(dir.path());
    (1..=1500).for_each(|number| say(&first, number));
    first.store().unwrap();
    say(&first, 1501);
    drop(first);

    let (log, stored) = run_in(dir.path());
    let readers = [0, 999, 1500, 2999]
        .map(|after| (after, tokio::spawn(read_all(log.clone(), cursor(after)))));
    (1501..=3000).for_each(|number| say(&log, number));
    log.store().unwrap();
    log.end(Ok(()));
    for (after, reader) in readers {
        let expected = Vec::from_iter(after + 1..=3000);
        assert_eq!(numbers(&reader.await.unwrap()), expected);
        let mut cursor = cursor(after);
        let replayed = Vec::from_iter(std::iter::from_fn(|| {
            cursor.read(|after| stored.0.after(after)).unwrap()
        }));
        assert_eq!(numbers(&replayed), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_that_is_ahead_of_the_disk_gets_what_follows_a_skip() {
    let dir = tempfile::tempdir().unwrap();
    let (log, _) = run_in(dir.path());
    say(&log, 1);
    log.skip_ahead("restarted");
    say(&log, 1000);
    log.store().unwrap();
    log.end(Ok(()));

    let events = read_all(log, cursor(50)).await;
    assert!(events.len() == 2 && events[0].skips && events[1].is_result());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_without_a_disk_shows_no_number_that_a_successor_would_use_before_its_reply() {
    let log = Arc::new(EventLog::new("/dev/null/events".into()));
    log.continue_in(StoredEvents(Segments("/dev/null/events".into())), None);
    let mut cursor = cursor(0);
    say(&log, 1);
    log.store().unwrap_err();
    assert!(cursor.follow(&log).now_or_never().is_none());

    say(&log, 1000);
    log.store().unwrap_err();
    assert_eq!(cursor.follow(&log).await.unwrap().unwrap().sequence(), 1);
    assert!(cursor.follow(&log).await.unwrap().unwrap().is_result());
}
