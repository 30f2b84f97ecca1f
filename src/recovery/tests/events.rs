//! What can happen to a workspace, and a seeded choice among it.

use crate::recovery::Healing;

/// A monitor is named by the number of its apply, and a session by that of the event that brought it.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Arrive {
        daemon: usize,
        with: Presented,
        in_backend: bool,
    },
    Plan(usize),
    Apply(usize, Engine),
    /// The engine has ended, and its monitor settles the entry or tries to again.
    Settle(usize),
    /// The session takes up what its monitor left.
    Finish(usize),
    Reply {
        session: usize,
        is_read: bool,
    },
    Acknowledge(usize),
    Leave(usize, Parting),
    KillDaemon {
        daemon: usize,
        with_monitors: bool,
    },
    KillMonitor(usize),
    Upkeep,
    /// By this many hours.
    ClockJumps(i64),
    /// The state of the newest record is emptied.
    DamageState,
}

/// The state that a client sends.
#[derive(Clone, Copy, Debug)]
pub enum Presented {
    /// The last that it stored.
    Stored,
    /// One that it had earlier, chosen by this number.
    Rollback(usize),
    /// One of another lineage.
    Pushed,
    /// One that grew from the stored one elsewhere, to a higher serial.
    Sibling,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Changes,
    ChangesNothing,
    /// It begins a resource that no state has.
    Fails {
        with_change: bool,
    },
    /// It can only write `errored.tfstate`.
    CannotSave,
    /// It is killed as it writes its state file.
    Killed {
        after_checkpoint: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parting {
    /// Cleanly, whether or not it has read its replies.
    Closes,
    Vanishes,
    /// It says that it cannot store the result.
    Rejects,
}

/// What goes wrong in the course of one event. Points are counted from the event's start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    FailsAt(usize),
    CrashesAt(usize),
    /// The ledger is garbled for as long as the event lasts.
    Unreadable,
}

/// What a session does next.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Arrived,
    Planned,
    Applying,
    Finished,
    Replied,
}

/// SplitMix64, so that a seed means the same in every version of every crate.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn healing(&mut self) -> Healing {
        use Healing::{Continue, Ignore, Refuse};
        self.pick(&[Continue, Continue, Continue, Continue, Refuse, Ignore])
    }

    pub fn arrival(&mut self, in_backend: bool) -> Event {
        let with = match self.below(10) {
            0 | 1 => Presented::Rollback(self.below(8)),
            2 => Presented::Pushed,
            3 => Presented::Sibling,
            _ => Presented::Stored,
        };
        let in_backend = in_backend != self.one_in(20);
        Event::Arrive {
            daemon: self.below(2),
            with,
            in_backend,
        }
    }

    pub fn accident(&mut self) -> Event {
        match self.below(10) {
            0..3 => Event::KillDaemon {
                daemon: self.below(2),
                with_monitors: self.one_in(2),
            },
            3..6 => Event::ClockJumps(self.pick(&[-30, -2, 2, 30, 30])),
            6..9 => Event::Upkeep,
            _ => Event::DamageState,
        }
    }

    pub fn of_monitor(&mut self, monitor: usize) -> Event {
        match self.below(8) {
            0 => Event::KillMonitor(monitor),
            _ => Event::Settle(monitor),
        }
    }

    pub fn of_session(&mut self, session: usize, stage: Stage, can_acknowledge: bool) -> Event {
        use Parting::{Closes, Rejects, Vanishes};
        match (stage, self.below(12)) {
            (Stage::Applying, _) => Event::Finish(session),
            (_, 0) | (Stage::Finished, 1) => Event::Leave(session, Vanishes),
            (Stage::Replied, 1..7) | (_, 2) if can_acknowledge => Event::Acknowledge(session),
            (Stage::Arrived, _) | (Stage::Replied, 7..10) => Event::Plan(session),
            (Stage::Finished, _) | (Stage::Planned, 1) => Event::Reply {
                session,
                is_read: !self.one_in(3),
            },
            (Stage::Planned, _) => Event::Apply(session, self.engine()),
            (Stage::Replied, _) => Event::Leave(
                session,
                self.pick(&[Closes, Closes, Vanishes, Vanishes, Rejects]),
            ),
        }
    }

    fn engine(&mut self) -> Engine {
        match self.below(10) {
            0..4 => Engine::Changes,
            4 | 5 => Engine::ChangesNothing,
            6 | 7 => Engine::Fails {
                with_change: self.one_in(2),
            },
            8 => Engine::CannotSave,
            _ => Engine::Killed {
                after_checkpoint: self.one_in(2),
            },
        }
    }

    pub fn trouble(&mut self) -> Option<Trouble> {
        // Most events pass some thirty points, and the longest over a hundred.
        let reach = self.pick(&[20, 50, 50, 130]);
        match self.below(32) {
            0..4 => Some(Trouble::FailsAt(self.below(reach))),
            4..7 => Some(Trouble::CrashesAt(self.below(reach))),
            7 => Some(Trouble::Unreadable),
            _ => None,
        }
    }
}
