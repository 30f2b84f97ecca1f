//! Where records go, each place behind a bounded queue and a thread, so that logging never waits.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Instant, SystemTime},
};

use rustix::event::{PollFd, PollFlags};

use super::{
    format::Format,
    journald::{self, Journald},
    record::{LogRecord, Severity},
};
use crate::limits;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sink {
    Stderr(Format),
    Stdout(Format),
    /// Appended to, and created with mode 0600 if it is missing.
    File(PathBuf, Format),
    Journal,
}

enum Output {
    Stream(File, Format),
    Journal(Journald),
}

impl Output {
    fn open(sink: &Sink) -> io::Result<Self> {
        // A copy of the descriptor keeps a stuck write from holding the standard library's lock.
        let copy = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map(File::from);
        Ok(match sink {
            Sink::Stderr(format) => Self::Stream(copy(&io::stderr())?, *format),
            Sink::Stdout(format) => Self::Stream(copy(&io::stdout())?, *format),
            Sink::File(path, format) => {
                let file = crate::fs::private_file().append(true).open(path)?;
                Self::Stream(file.into(), *format)
            }
            Sink::Journal => Self::Journal(Journald::open(Path::new(journald::SOCKET))?),
        })
    }

    fn write(&mut self, record: &LogRecord) -> io::Result<()> {
        match self {
            Self::Stream(file, format) => write_whole(file, format.render(record).as_bytes()),
            Self::Journal(journal) => journal.send(record),
        }
    }
}

/// Also waits where another process has made a shared pipe or terminal non-blocking.
fn write_whole(file: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                let mut writable = [PollFd::new(file, PollFlags::OUT)];
                rustix::io::retry_on_intr(|| rustix::event::poll(&mut writable, None))?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

enum Message {
    Write(Arc<LogRecord>),
    Flush(mpsc::Sender<()>),
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    dropped: AtomicUsize,
}

/// The way to one sink. Its thread ends with the last clone.
#[derive(Clone)]
pub struct Queue {
    messages: mpsc::Sender<Message>,
    backlog: Arc<Backlog>,
}

impl Queue {
    pub fn open(sink: &Sink) -> io::Result<Self> {
        Self::start(Output::open(sink)?)
    }

    fn start(output: Output) -> io::Result<Self> {
        let (messages, receiver) = mpsc::channel();
        let backlog = Arc::<Backlog>::default();
        let shared = Arc::clone(&backlog);
        thread::Builder::new()
            .name("log".into())
            .spawn(move || write_all(output, &receiver, &shared))?;
        Ok(Self { messages, backlog })
    }

    pub fn push(&self, record: Arc<LogRecord>) {
        let limit = match record.severity {
            Severity::Critical => limits::WAITING_CRITICAL_RECORDS,
            _ => limits::WAITING_LOG_RECORDS,
        };
        if self.backlog.bytes.load(Relaxed) >= limit {
            self.backlog.dropped.fetch_add(1, Relaxed);
            return;
        }
        self.backlog.bytes.fetch_add(record.size(), Relaxed);
        let _thread_gone = self.messages.send(Message::Write(record));
    }

    /// Waits until everything pushed so far is written, or until the deadline.
    pub fn flush(&self, deadline: Instant) {
        let (done, wait) = mpsc::channel();
        if self.messages.send(Message::Flush(done)).is_ok() {
            let _stuck = wait.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        }
    }
}

fn write_all(mut output: Output, messages: &mpsc::Receiver<Message>, backlog: &Backlog) {
    for message in messages {
        match message {
            Message::Flush(done) => drop(done),
            Message::Write(record) => {
                if output.write(&record).is_err() {
                    backlog.dropped.fetch_add(1, Relaxed);
                }
                // One notice once there is room again, rather than one for each gap.
                if backlog.bytes.fetch_sub(record.size(), Relaxed) - record.size()
                    < limits::WAITING_LOG_RECORDS / 2
                {
                    announce_loss(&mut output, &backlog.dropped);
                }
            }
        }
    }
}

fn announce_loss(output: &mut Output, dropped: &AtomicUsize) {
    let count = dropped.load(Relaxed);
    if count == 0 {
        return;
    }
    let notice = LogRecord {
        time: SystemTime::now(),
        severity: Severity::Warning,
        target: module_path!(),
        message: "log records were dropped because the log did not take them".into(),
        fields: vec![("count", count.into())],
    };
    if output.write(&notice).is_ok() {
        dropped.fetch_sub(count, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;

    use serde_json::Value;

    use super::*;

    fn record(severity: Severity, size: usize) -> Arc<LogRecord> {
        Arc::new(LogRecord {
            time: SystemTime::now(),
            severity,
            target: "t",
            message: "x".repeat(size),
            fields: Vec::new(),
        })
    }

    #[test]
    fn a_stuck_reader_loses_counted_records_but_no_critical_one() {
        let (reader, writer) = io::pipe().unwrap();
        rustix::io::ioctl_fionbio(&writer, true).unwrap();
        let output = Output::Stream(OwnedFd::from(writer).into(), Format::Json);
        let queue = Queue::start(output).unwrap();
        for _ in 0..100 {
            queue.push(record(Severity::Error, 100_000));
        }
        queue.push(record(Severity::Critical, 2 * limits::WAITING_LOG_RECORDS));
        queue.flush(Instant::now());
        drop(queue);

        let text = io::read_to_string(reader).unwrap();
        let mut lines: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
        let (notice, critical) = (lines.pop().unwrap(), lines.pop().unwrap());
        assert_eq!(
            critical["message"].as_str().unwrap().len(),
            2 * limits::WAITING_LOG_RECORDS
        );
        assert_eq!(notice["count"], 100 - lines.len());
    }
}
