//! The kinds of fault, and how each is dealt to a running session.

use std::time::{Duration, Instant};

use crate::{
    schedule::Fault,
    site::{self, Site},
    support::{
        Signal,
        admin::{Process, Session},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    KillProvider,
    KillEngine,
    KillMonitor,
    KillDaemon,
    KillSupervisors,
    KillEverything,
    FreezeProvider,
    Cancel,
    Disconnect,
    StallClient,
    FillDisk,
    PruneCache,
}

/// A fault that found its victim.
#[derive(Clone, Debug)]
pub struct Hit {
    pub kind: Kind,
    /// The session's phase, as the daemon gave it just before.
    pub phase: String,
    pub at: Instant,
}

impl Kind {
    pub const ALL: [Self; 12] = [
        Self::KillProvider,
        Self::KillEngine,
        Self::KillMonitor,
        Self::KillDaemon,
        Self::KillSupervisors,
        Self::KillEverything,
        Self::FreezeProvider,
        Self::Cancel,
        Self::Disconnect,
        Self::StallClient,
        Self::FillDisk,
        Self::PruneCache,
    ];

    pub fn can_hit_idle_session(self) -> bool {
        self.hits_every_session() || matches!(self, Self::Disconnect | Self::StallClient)
    }

    pub fn hits_every_session(self) -> bool {
        use Kind::*;
        matches!(
            self,
            KillDaemon | KillSupervisors | KillEverything | FillDisk | PruneCache
        )
    }

    /// Whether the engine can still save all that it does, so that "possibly existing" is no excuse.
    pub fn is_gentle(self) -> bool {
        use Kind::*;
        matches!(
            self,
            KillDaemon | Cancel | Disconnect | StallClient | PruneCache
        )
    }

    /// Whether the engine lives to save every creation that it has seen finish.
    pub fn spares_the_engine(self) -> bool {
        self.is_gentle() || matches!(self, Self::KillProvider | Self::FreezeProvider)
    }

    pub fn breaks_the_call(self) -> bool {
        use Kind::*;
        matches!(
            self,
            KillDaemon | KillSupervisors | KillEverything | Disconnect | StallClient
        )
    }

    /// Whether an error from the daemon names this fault.
    pub fn is_named_in(self, error: &str) -> bool {
        let phrases: &[&str] = match self {
            Self::KillProvider => &["provider", "plugin"],
            Self::KillEngine => &["sigkill"],
            Self::KillMonitor => &["monitor"],
            Self::FreezeProvider => &["frozen"],
            Self::Cancel | Self::StallClient => &["canceled"],
            Self::FillDisk => &["disk is full", "no space left"],
            Self::KillDaemon
            | Self::KillSupervisors
            | Self::KillEverything
            | Self::Disconnect
            | Self::PruneCache => &[],
        };
        let error = error.to_lowercase();
        phrases.iter().any(|phrase| error.contains(phrase))
    }
}

/// `None` if there is nothing to hit just now. The client's own faults are left to the caller.
pub fn strike(site: &Site, workspace: &str, Fault { kind, dice, .. }: Fault) -> Option<Hit> {
    let mut daemon = site.daemon();
    let session = site::sessions(&daemon, workspace).pop()?;
    // Not by its name, which a child that it has just forked has too.
    let is_monitor = |it: &Process| it.parent_pid == daemon.pid();
    let signal = |is_victim: &dyn Fn(&Process) -> bool, signal| {
        victim(&session, is_victim, dice).is_some_and(|pid| site.signal(pid, signal))
    };
    let (at, downtime) = (Instant::now(), Duration::from_millis(dice.into()) / 2);
    let is_hit = match kind {
        Kind::KillProvider => signal(&is_provider, Signal::KILL),
        Kind::FreezeProvider => signal(&is_provider, Signal::STOP),
        Kind::KillEngine => signal(&is_engine, Signal::KILL),
        Kind::KillMonitor => signal(&is_monitor, Signal::KILL),
        Kind::KillDaemon => {
            daemon.signal(Signal::KILL);
            site.restart(&mut daemon, downtime);
            true
        }
        Kind::KillSupervisors => {
            site.kill_supervisors(&daemon);
            site.restart(&mut daemon, downtime);
            true
        }
        Kind::KillEverything => {
            site.kill_everything();
            site.restart(&mut daemon, downtime);
            true
        }
        Kind::FillDisk => {
            // With a few pages to spare, small writes pass and a later one is cut short.
            site.disk.fill(u64::from(dice % 4) * 8192);
            true
        }
        Kind::PruneCache => site.prune_cache() > 0,
        Kind::Cancel => session.phase != "idle",
        Kind::Disconnect | Kind::StallClient => true,
    };
    let phase = session.phase;
    is_hit.then_some(Hit { kind, phase, at })
}

fn is_engine(process: &Process) -> bool {
    matches!(process.name.as_str(), "terraform" | "tofu")
}

fn is_provider(process: &Process) -> bool {
    process.name.starts_with("terraform-provi")
}

fn victim(session: &Session, is_victim: &dyn Fn(&Process) -> bool, dice: u32) -> Option<i32> {
    let all = session.processes.iter();
    let victims: Vec<_> = all.filter(|process| is_victim(process)).collect();
    Some(victims[(dice as usize).checked_rem(victims.len())?].pid)
}
