//! The systemd journal's native protocol.
//!
//! It is written by hand because tracing-journald sends on the thread that logs, and has no
//! priority above that of an error.

use std::{
    env,
    fs::File,
    io::{self, IoSlice, Write},
    mem::MaybeUninit,
    os::{fd::AsFd, unix::net::UnixDatagram},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{MemfdFlags, SealFlags},
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix},
};

use super::{
    format,
    record::{LogRecord, Severity},
};

pub const SOCKET: &str = "/run/systemd/journal/socket";

/// Well inside any socket's send buffer. A larger entry travels in a sealed memory file.
const LARGEST_DATAGRAM: usize = 64 << 10;

/// Whether systemd connected this process's stderr to a journal that it can reach.
pub fn stderr_is_journal() -> bool {
    // The variable is inherited, also by processes whose stderr goes elsewhere.
    let stderr = rustix::fs::fstat(io::stderr()).map(|s| format!("{}:{}", s.st_dev, s.st_ino));
    stderr.is_ok_and(|stderr| env::var("JOURNAL_STREAM") == Ok(stderr))
        && Path::new(SOCKET).exists()
}

/// The socket is not connected, so that it outlasts a restart of the journal.
pub struct Journald {
    socket: UnixDatagram,
    path: PathBuf,
}

impl Journald {
    pub fn open(path: &Path) -> io::Result<Self> {
        UnixDatagram::unbound()?.connect(path).map_err(|error| {
            let message = format!("no journal at `{}`: {error}", path.display());
            io::Error::new(error.kind(), message)
        })?;
        Ok(Self {
            socket: UnixDatagram::unbound()?,
            path: path.to_owned(),
        })
    }

    pub fn send(&self, record: &LogRecord) -> io::Result<()> {
        let entry = entry(record);
        if entry.len() <= LARGEST_DATAGRAM {
            return self.socket.send_to(&entry, &self.path).map(drop);
        }
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let mut file = File::from(rustix::fs::memfd_create("journal-entry", flags)?);
        file.write_all(&entry)?;
        let seals = SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE;
        rustix::fs::fcntl_add_seals(&file, seals)?;

        let descriptors = [file.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let (address, nothing) = (SocketAddrUnix::new(&self.path)?, [IoSlice::new(&[])]);
        rustix::net::sendmsg_addr(
            &self.socket,
            &address,
            &nothing,
            &mut control,
            SendFlags::empty(),
        )?;
        Ok(())
    }
}

fn entry(record: &LogRecord) -> Vec<u8> {
    let priority = match record.severity {
        Severity::Critical => "2",
        Severity::Error => "3",
        Severity::Warning => "4",
        Severity::Info => "6",
        Severity::Debug | Severity::Trace => "7",
    };
    let fixed = [
        ("PRIORITY", priority),
        ("SYSLOG_IDENTIFIER", "provisionerd"),
        ("TARGET", record.target),
        ("EVENT", &record.message),
        // `journalctl` shows this field alone, so it repeats the others.
        ("MESSAGE", &format::text(record)),
    ];
    let mut entry = Vec::new();
    for (name, value) in fixed {
        put(&mut entry, name, value);
    }
    for (name, value) in &record.fields {
        let mut name = name.to_ascii_uppercase().replace('.', "_");
        if fixed.iter().any(|(taken, _)| *taken == name) {
            name.insert_str(0, "FIELD_");
        }
        match value.as_str() {
            Some(text) => put(&mut entry, &name, text),
            None => put(&mut entry, &name, &value.to_string()),
        }
    }
    entry
}

/// Appends a field in the form with a length, in which a value may hold any byte.
fn put(entry: &mut Vec<u8>, name: &str, value: &str) {
    let length = (value.len() as u64).to_le_bytes();
    for part in [name.as_bytes(), b"\n", &length, value.as_bytes(), b"\n"] {
        entry.extend_from_slice(part);
    }
}

#[cfg(test)]
mod tests {
    use std::{
        collections::BTreeMap,
        io::{IoSliceMut, Read, Seek},
        time::SystemTime,
    };

    use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};

    use super::*;

    fn receive(socket: &UnixDatagram) -> BTreeMap<String, String> {
        let mut entry = vec![0; LARGEST_DATAGRAM];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let buffers = &mut [IoSliceMut::new(&mut entry)];
        let received = rustix::net::recvmsg(socket, buffers, &mut control, RecvFlags::empty());
        entry.truncate(received.unwrap().bytes);
        if let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() {
            let mut file = File::from(files.next().unwrap());
            file.rewind().unwrap();
            file.read_to_end(&mut entry).unwrap();
        }
        let (mut fields, mut rest) = (BTreeMap::new(), &entry[..]);
        while let Some(end) = memchr::memchr(b'\n', rest) {
            let (length, tail) = rest[end + 1..].split_first_chunk().unwrap();
            let (value, tail) = tail.split_at(u64::from_le_bytes(*length) as usize);
            let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
            fields.insert(text(&rest[..end]), text(value));
            rest = &tail[1..];
        }
        fields
    }

    #[test]
    fn critical_records_of_any_size_arrive_whole_at_priority_two() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("journal");
        let socket = UnixDatagram::bind(&path).unwrap();
        let journal = Journald::open(&path).unwrap();
        for stacks in [1, 200_000].map(|lines| "goroutine 1\n".repeat(lines)) {
            let record = LogRecord {
                time: SystemTime::now(),
                severity: Severity::Critical,
                target: "t",
                message: "stuck".into(),
                fields: vec![("stacks", stacks.clone().into()), ("priority", 9.into())],
            };
            journal.send(&record).unwrap();
            let fields = receive(&socket);
            assert_eq!((&*fields["PRIORITY"], &*fields["EVENT"]), ("2", "stuck"));
            assert!(fields["STACKS"] == stacks);
            assert!(fields["MESSAGE"].ends_with("goroutine 1"));
        }
    }
}
