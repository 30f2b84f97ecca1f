//! The socket between the daemon and a monitor. Both ends are the same build of this program.
//!
//! The daemon sends the descriptors, one line of JSON, and later at most one byte, which cancels.
//! The monitor sends frames: a big-endian length, a tag and a payload.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use super::{job::Job, tree::Identity};

/// The first argument that makes this binary a monitor.
pub const ARGUMENT: &str = "__monitor";

/// What a monitor calls itself. Unlike its arguments, that lasts until its very end.
pub const NAME: &std::ffi::CStr = c"provisionerd-m";

/// The variable that carries a job's mark.
pub const MARK_VARIABLE: &str = "SUPERVISED_COMMAND";

/// The kernel's limit for one message.
const MAX_DESCRIPTORS: usize = 253;

#[derive(Serialize, Deserialize)]
pub struct Assignment<Extra> {
    pub job: Job,
    pub extra: Extra,
    /// Set for a monitor that replaces a dead one.
    pub takeover: Option<Takeover>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Takeover {
    pub command: Identity,
    pub interrupted: bool,
}

pub mod tag {
    /// Its number, and then its content.
    pub const LINE: u8 = 0;
    pub const CAPTURED: u8 = 1;
    pub const NOTICE: u8 = 2;
    pub const UNSAVED_RESULT: u8 = 3;
    pub const OUTCOME: u8 = 4;
}

pub fn append_frame(frames: &mut Vec<u8>, tag: u8, payload: &[&[u8]]) {
    let length: usize = payload.iter().map(|part| part.len()).sum();
    frames.extend_from_slice(&(length as u32 + 1).to_be_bytes());
    frames.push(tag);
    payload
        .iter()
        .for_each(|part| frames.extend_from_slice(part));
}

pub fn send_descriptors(socket: &UnixStream, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many locks to hand to a monitor"));
    }
    sendmsg(
        socket,
        &[IoSlice::new(&[0])],
        &mut control,
        SendFlags::NOSIGNAL,
    )?;
    Ok(())
}

pub fn receive_descriptors(socket: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut [0])],
        &mut control,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    let descriptors = control.drain().flat_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => descriptors.collect(),
        _ => Vec::new(),
    });
    Ok(descriptors.collect())
}
