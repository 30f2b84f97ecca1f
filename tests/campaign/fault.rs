//! The kinds of fault, and how each is dealt to a running session.

use std::time::{Duration, Instant};

use crate::{
    admin,
    replica::Replica,
    schedule::Fault,
    site::{LEASE, Site},
    support::{
        Daemon, Signal,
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
    /// The client dies with ApplyComplete in its hands, before it has stored the state.
    LoseReply,
    FillDisk,
    PruneCache,
    HandOver,
    StarveDescriptors,
    StepClock,
    DamageFile,
    LoseMachine,
    DatabaseOutage,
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
    pub const ALL: [Self; 19] = {
        use Kind::*;
        [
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
            LoseReply,
            FillDisk,
            PruneCache,
            HandOver,
            StarveDescriptors,
            StepClock,
            DamageFile,
            LoseMachine,
            DatabaseOutage,
        ]
    };

    pub fn needs_fleet(self) -> bool {
        matches!(self, Self::LoseMachine | Self::DatabaseOutage)
    }

    pub fn is_the_clients(self) -> bool {
        use Kind::*;
        matches!(self, Cancel | Disconnect | StallClient | LoseReply)
    }

    pub fn can_hit_idle_session(self) -> bool {
        self.hits_every_session() || matches!(self, Self::Disconnect | Self::StallClient)
    }

    pub fn hits_every_session(self) -> bool {
        use Kind::*;
        !self.is_the_clients()
            && !matches!(
                self,
                KillProvider | KillEngine | KillMonitor | FreezeProvider
            )
    }

    /// Whether an apply in a run must go on to its end, and its client get every response.
    pub fn spares_a_run(self) -> bool {
        use Kind::*;
        matches!(
            self,
            KillDaemon | HandOver | Disconnect | StallClient | LoseReply | PruneCache | StepClock
        )
    }

    /// Whether the engine can still save all that it does, so that "possibly existing" is no excuse.
    pub fn is_gentle(self) -> bool {
        self.spares_a_run()
            || matches!(self, Self::Cancel | Self::DamageFile | Self::DatabaseOutage)
    }

    /// Whether the engine lives to save every creation that it has seen finish.
    pub fn spares_the_engine(self) -> bool {
        self.is_gentle() || matches!(self, Self::KillProvider | Self::FreezeProvider)
    }

    pub fn may_drop_logs(self) -> bool {
        use Kind::*;
        matches!(
            self,
            FillDisk | StarveDescriptors | DamageFile | LoseMachine
        )
    }

    pub fn breaks_the_call(self) -> bool {
        use Kind::*;
        matches!(
            self,
            KillDaemon
                | HandOver
                | KillSupervisors
                | KillEverything
                | LoseMachine
                | Disconnect
                | StallClient
                | LoseReply
        )
    }

    /// Whether an error from the daemon names this fault.
    pub fn is_named_in(self, error: &str) -> bool {
        // An apply is entered before its monitor starts.
        const ADOPTED: [&str; 3] = ["daemon stopped", "another daemon has the run", "both died"];
        // What dies first is a matter of microseconds.
        const DIED: [&str; 4] = ["monitor", "sigkill", "provider", "plugin"];
        let phrases: &[&str] = match self {
            Self::KillProvider => &["provider", "plugin"],
            Self::KillEngine => &["sigkill"],
            Self::KillMonitor => &["monitor"],
            Self::FreezeProvider => &["frozen"],
            Self::Cancel | Self::StallClient => &["canceled"],
            Self::FillDisk => &["disk is full", "no space left"],
            Self::StarveDescriptors => &["too many open files"],
            Self::DatabaseOutage => &["database", "lease"],
            Self::KillDaemon | Self::HandOver => &ADOPTED,
            Self::KillSupervisors | Self::KillEverything => &[&ADOPTED[..], &DIED].concat(),
            Self::LoseMachine => &[&ADOPTED[..], &DIED, &["replica", "no run"]].concat(),
            // The engine has its own words for each file that it may be reading.
            Self::DamageFile => &[""],
            Self::Disconnect | Self::LoseReply | Self::PruneCache | Self::StepClock => &[],
        };
        let error = error.to_lowercase();
        phrases.iter().any(|phrase| error.contains(phrase))
    }
}

/// `None` if there is nothing to hit just now. The client's own faults are left to the caller.
pub fn strike(site: &Site, workspace: &str, fault: Fault) -> Option<Hit> {
    site.replicas.iter().find_map(|replica| {
        let mut daemon = replica.daemon();
        let session = admin::sessions(&daemon, workspace).pop()?;
        let at = Instant::now();
        let is_hit = hit_session(site, &session, fault)
            .unwrap_or_else(|| hit_daemon(site, replica, &mut daemon, fault));
        let (kind, phase) = (fault.kind, session.phase);
        is_hit.then_some(Hit { kind, phase, at })
    })
}

/// `None` for a fault that is not aimed at one session.
fn hit_session(site: &Site, session: &Session, Fault { kind, dice, .. }: Fault) -> Option<bool> {
    // A name is not enough, as a child that has just been forked has its parent's.
    let is_monitor = |it: &Process| {
        session
            .processes
            .iter()
            .all(|other| other.pid != it.parent_pid)
    };
    let is_command = |it: &Process| {
        let is_parent = |other: &Process| other.pid == it.parent_pid && is_engine(other);
        is_engine(it) && !session.processes.iter().any(is_parent)
    };
    let signal = |is_victim: &dyn Fn(&Process) -> bool, signal| {
        victim(session, is_victim, dice).is_some_and(|pid| site.signal(pid, signal))
    };
    Some(match kind {
        Kind::KillProvider => signal(&is_provider, Signal::KILL),
        Kind::FreezeProvider => signal(&is_provider, Signal::STOP),
        Kind::KillEngine => signal(&is_command, Signal::KILL),
        Kind::KillMonitor => signal(&is_monitor, Signal::KILL),
        Kind::Cancel => session.phase != "idle",
        Kind::Disconnect | Kind::StallClient | Kind::LoseReply => true,
        _ => return None,
    })
}

fn hit_daemon(
    site: &Site,
    replica: &Replica,
    daemon: &mut Daemon,
    Fault { kind, dice, .. }: Fault,
) -> bool {
    let downtime = Duration::from_millis(dice.into()) / 2;
    match kind {
        Kind::KillDaemon => daemon.signal(Signal::KILL),
        Kind::HandOver => daemon.signal(Signal::USR2),
        Kind::KillSupervisors => replica.kill_supervisors(daemon),
        Kind::KillEverything => replica.kill_everything(),
        Kind::LoseMachine => {
            replica.kill_everything();
            replica.disk.wipe();
        }
        // With a few pages to spare, small writes pass and a later one is cut short.
        Kind::FillDisk => replica.disk.fill(u64::from(dice % 4) * 8192),
        Kind::StarveDescriptors => replica.starve(daemon, u64::from(dice % 6), downtime * 2),
        Kind::StepClock => site.clock.step((i64::from(dice) - 500) * 500),
        Kind::DatabaseOutage if dice.is_multiple_of(8) => site.crash_database(LEASE + downtime),
        Kind::DatabaseOutage => site.crash_database(downtime),
        Kind::PruneCache => return replica.prune_cache() > 0,
        Kind::DamageFile => return replica.disk.damage(dice),
        _ => unreachable!("{kind:?} is aimed at a session"),
    }
    if kind.breaks_the_call() {
        site.restart(replica, daemon, downtime);
    }
    true
}

fn is_engine(process: &Process) -> bool {
    matches!(process.name.as_str(), "terraform" | "tofu")
}

/// A stand-in that is just starting has the first 15 letters of such a name.
fn is_provider(process: &Process) -> bool {
    process.name.starts_with("terraform-provider-")
}

fn victim(session: &Session, is_victim: &dyn Fn(&Process) -> bool, dice: u32) -> Option<i32> {
    let all = session.processes.iter();
    let victims: Vec<_> = all.filter(|process| is_victim(process)).collect();
    Some(victims[(dice as usize).checked_rem(victims.len())?].pid)
}
