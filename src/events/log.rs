//! The log of a living session: what is in memory, and when that goes to disk.
//!
//! A run's events are stored before they can be read, so that no crash gives a number that a
//! client has seen to another event. A plain session has one reader and no future, so it stores
//! only the output that memory has no room for.

use std::{collections::VecDeque, io, path::PathBuf};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::event::{Event, StoredEvents};
use crate::{
    fs,
    proto::{Log, response},
    segments::{Appender, Record, Segments},
    task::blocking,
    workdir::Lock,
};

const OUTPUT_IN_MEMORY: usize = 128 << 10;

/// Replies are never dropped, so a plain session with this many unread takes no request.
const UNREAD_REPLIES: usize = 4;

/// How a session's streams end.
pub type End = Result<(), tonic::Status>;

pub struct EventLog {
    memory: Mutex<Memory>,
    /// Locked before `memory`.
    disk: Mutex<Disk>,
    readable: watch::Sender<Readable>,
    added: Notify,
    reply_read: Notify,
}

struct Memory {
    events: StoredEvents,
    is_run: bool,
    last: u64,
    lines: u64,
    /// What should be on disk is there up to this number.
    stored: u64,
    output: VecDeque<Record>,
    output_bytes: usize,
    /// Until they are stored or, in a plain session, read.
    replies: VecDeque<Event>,
}

enum Disk {
    /// A plain session that has had nothing to store.
    Unused(PathBuf),
    /// The lock keeps a plain session's directory from being taken for a leftover.
    Open(Appender, Option<Lock>),
}

#[derive(Default)]
struct Readable {
    up_to: u64,
    end: Option<End>,
}

impl EventLog {
    /// A plain session's. It makes `dir` if it needs to, and removes it in the end.
    pub fn new(dir: PathBuf) -> Self {
        let memory = Memory {
            events: StoredEvents(Segments(dir.clone())),
            is_run: false,
            last: 0,
            lines: 0,
            stored: 0,
            output: VecDeque::new(),
            output_bytes: 0,
            replies: VecDeque::new(),
        };
        Self {
            memory: Mutex::new(memory),
            disk: Mutex::new(Disk::Unused(dir)),
            readable: watch::Sender::default(),
            added: Notify::new(),
            reply_read: Notify::new(),
        }
    }

    /// Makes an empty log a run's, which goes on behind the `last` of what `events` holds.
    pub fn continue_in(&self, events: StoredEvents, last: Option<&Event>) {
        *self.disk.lock() = Disk::Open(Appender::new(events.0.clone()), None);
        let (last, lines) = last.map_or((0, 0), |it| (it.sequence(), it.lines));
        let mut memory = self.memory.lock();
        (memory.events, memory.is_run) = (events, true);
        (memory.last, memory.stored, memory.lines) = (last, last, lines);
        self.publish(last);
    }

    /// Adds logs that are stored together or not at all. `line` is the number of the apply's line
    /// that they came from.
    pub fn add_logs(&self, logs: impl IntoIterator<Item = Log>, line: Option<u64>) {
        let mut memory = self.memory.lock();
        memory.lines = line.unwrap_or(memory.lines);
        for log in logs {
            let event = memory.next_event(response::Type::Log(log));
            memory.add_output(&event);
        }
        self.announce(&memory);
        if !memory.forget_stored_output() {
            drop(memory);
            // What the disk does not take is dropped, and the readers see the gap.
            let _ = blocking(|| self.store());
            self.memory.lock().drop_excess_output();
        }
    }

    pub fn add_reply(&self, reply: response::Type, entry: Option<String>) {
        let mut memory = self.memory.lock();
        memory.lines = 0;
        let event = memory.next_event(reply);
        memory.replies.push_back(Event { entry, ..event });
        self.announce(&memory);
    }

    /// See [`Event::far_beyond`].
    pub fn skip_ahead(&self, why: &str) {
        let mut memory = self.memory.lock();
        let event = Event {
            lines: memory.lines,
            ..Event::far_beyond(memory.last, why)
        };
        memory.last = event.sequence();
        memory.add_output(&event);
        self.announce(&memory);
    }

    /// Writes what is not yet on disk. If that fails, a run's output is held back until a reply
    /// follows it: a reply must not depend on the disk.
    pub fn store(&self) -> io::Result<()> {
        let mut disk = self.disk.lock();
        let (output, replies, last) = self.memory.lock().unstored();
        let written = disk.write(&output, &replies);
        if written.is_ok() {
            let mut memory = self.memory.lock();
            memory.stored = last;
            memory.replies.drain(..replies.len());
        }
        if written.is_ok() || !replies.is_empty() {
            self.publish(last);
        }
        written
    }

    /// The last word. A run's events must have been stored.
    pub fn end(&self, end: End) {
        let last = self.last();
        self.readable
            .send_modify(|it| (it.up_to, it.end) = (last, Some(end)));
    }

    pub fn last(&self) -> u64 {
        self.memory.lock().last
    }

    /// How many lines of the running apply have been logged.
    pub fn lines(&self) -> u64 {
        self.memory.lock().lines
    }

    /// Waits until a run has something to store.
    pub async fn added(&self) {
        self.added.notified().await;
    }

    /// Waits until the session may take another request.
    pub async fn room(&self) {
        let is_full = || {
            let memory = self.memory.lock();
            !memory.is_run && memory.replies.len() >= UNREAD_REPLIES
        };
        while is_full() {
            self.reply_read.notified().await;
        }
    }

    /// Waits for an event beyond this number. If none will come, says how the session has ended.
    pub(super) async fn wait_beyond(&self, number: u64) -> Option<End> {
        let mut readable = self.readable.subscribe();
        let moved = readable.wait_for(|it| it.up_to > number || it.end.is_some());
        let moved = moved.await.ok()?;
        moved.end.clone().filter(|_| moved.up_to <= number)
    }

    /// The number of the first event beyond `number` that is in memory.
    pub(super) fn next_in_memory(&self, number: u64) -> Option<u64> {
        let memory = self.memory.lock();
        let output = memory.output.partition_point(|it| it.number <= number);
        let output = memory.output.get(output).map(|it| it.number);
        let mut replies = memory.replies.iter().map(Event::sequence);
        let reply = replies.find(|reply| *reply > number);
        output.into_iter().chain(reply).min()
    }

    /// `None` if it is not in memory.
    pub(super) fn read(&self, number: u64) -> Option<io::Result<Event>> {
        let mut memory = self.memory.lock();
        if let Ok(at) = memory.output.binary_search_by_key(&number, |it| it.number) {
            let record = memory.output[at].clone();
            drop(memory);
            return Some(Event::of_record(record));
        }
        let at = (memory.replies.iter()).position(|it| it.sequence() == number)?;
        if memory.is_run {
            return Some(Ok(memory.replies[at].clone()));
        }
        self.reply_read.notify_one();
        memory.replies.remove(at).map(Ok)
    }

    /// A plain session's reader cannot come back, so it does without output that cannot be read.
    pub(super) fn stored_after(&self, number: u64) -> io::Result<VecDeque<Record>> {
        let (events, is_run) = {
            let memory = self.memory.lock();
            (memory.events.clone(), memory.is_run)
        };
        match events.0.after(number) {
            Err(_) if !is_run => Ok(VecDeque::new()),
            read => read,
        }
    }

    fn announce(&self, memory: &Memory) {
        match memory.is_run {
            true => self.added.notify_one(),
            false => self.publish(memory.last),
        }
    }

    fn publish(&self, last: u64) {
        self.readable.send_if_modified(|readable| {
            let is_news = last > readable.up_to;
            readable.up_to = readable.up_to.max(last);
            is_news
        });
    }
}

impl Memory {
    fn next_event(&mut self, content: response::Type) -> Event {
        self.last += 1;
        Event {
            lines: self.lines,
            ..Event::new(self.last, content)
        }
    }

    fn add_output(&mut self, event: &Event) {
        let record = event.to_record();
        self.output_bytes += record.content.len();
        self.output.push_back(record);
    }

    /// Returns whether the rest fits.
    fn forget_stored_output(&mut self) -> bool {
        self.shrink(self.stored);
        self.output_bytes <= OUTPUT_IN_MEMORY || self.output.len() == 1
    }

    fn drop_excess_output(&mut self) {
        self.shrink(self.last - 1);
    }

    fn shrink(&mut self, up_to: u64) {
        while self.output_bytes > OUTPUT_IN_MEMORY
            && let Some(oldest) = self.output.pop_front_if(|it| it.number <= up_to)
        {
            self.output_bytes -= oldest.content.len();
        }
    }

    fn unstored(&self) -> (Vec<Record>, Vec<Event>, u64) {
        let new = self.output.partition_point(|it| it.number <= self.stored);
        let replies = self.replies.iter().filter(|_| self.is_run);
        let output = self.output.range(new..).cloned().collect();
        (output, replies.cloned().collect(), self.last)
    }
}

impl Disk {
    fn write(&mut self, mut output: &[Record], replies: &[Event]) -> io::Result<()> {
        if let Self::Unused(dir) = self {
            let lock = Lock::new_dir(dir)?;
            *self = Self::Open(Appender::new(Segments(dir.clone())), Some(lock));
        }
        if let Self::Open(appender, _) = self {
            for reply in replies {
                let earlier;
                (earlier, output) =
                    output.split_at(output.partition_point(|it| it.number < reply.sequence()));
                appender.append(earlier)?;
                appender.keep(reply.kind(), &reply.to_record())?;
            }
            appender.append(output)?;
        }
        Ok(())
    }
}

impl Drop for EventLog {
    fn drop(&mut self) {
        if let Disk::Open(_, Some(_)) = self.disk.get_mut() {
            // Upkeep removes what is left.
            let _ = blocking(|| fs::remove_all(&self.memory.get_mut().events.0.0));
        }
    }
}
