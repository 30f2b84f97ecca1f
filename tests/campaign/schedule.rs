//! Turns a seed into rounds. What happens in one round has no bearing on the next one's faults.

use std::array;

use crate::{fault::Kind, support::Engine};

/// How many builds run side by side on one daemon.
pub const LANES: usize = 3;

#[derive(Debug)]
pub struct Round {
    pub turns: [Turn; LANES],
    /// A second wave hits the builds that recover from the first.
    pub waves: Vec<[Fault; LANES]>,
    /// Whether the next builds start without waiting for the daemon to settle the faulted ones.
    pub impatient: bool,
}

/// One workspace's part in a round: a build for each wave of faults, then one without any.
#[derive(Debug)]
pub struct Turn {
    /// Whether a new workspace has `local-exec`.
    pub with_commands: bool,
    /// Whether a workspace that exists is destroyed rather than replaced.
    pub destroys: bool,
    /// Whether the next build is a destroy rather than the same request again.
    pub gives_up: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub kind: Kind,
    pub moment: Moment,
    /// How far into the moment it strikes.
    pub percent: u32,
    /// Decides among victims, and how long an outage lasts.
    pub dice: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// In the Plan request of a template that the cache does not know.
    Init,
    Plan,
    /// After PlanComplete, before Apply.
    Between,
    Apply,
    /// After ApplyComplete has arrived, before the client has stored it.
    Delivery,
}

pub struct Schedule {
    random: u64,
    /// Kinds are dealt like cards, so that even a short run meets them all.
    deck: Vec<Kind>,
}

impl Schedule {
    pub fn new(seed: u64, engine: Engine) -> Self {
        Self {
            random: seed.wrapping_add((engine as u64) << 48),
            deck: Vec::new(),
        }
    }

    fn fault(&mut self) -> Fault {
        use Moment::*;
        if self.deck.is_empty() {
            self.deck = Kind::ALL.into();
        }
        let card = self.below(self.deck.len());
        let kind = self.deck.swap_remove(card);
        // Most is at stake during the apply.
        let mut moments = vec![Init, Plan, Apply, Apply, Apply, Apply];
        if kind.can_hit_idle_session() {
            moments.extend([Between, Delivery]);
        }
        Fault {
            kind,
            moment: moments[self.below(moments.len())],
            percent: self.below(100) as u32,
            dice: self.below(1000) as u32,
        }
    }

    /// SplitMix64. A library's generator could change, and with it the meaning of every seed.
    fn below(&mut self, limit: usize) -> usize {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut mixed = self.random;
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit as u64) as usize
    }

    fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }
}

impl Iterator for Schedule {
    type Item = Round;

    fn next(&mut self) -> Option<Round> {
        Some(Round {
            turns: array::from_fn(|_| Turn {
                with_commands: self.one_in(3),
                destroys: self.one_in(2),
                gives_up: self.one_in(4),
            }),
            waves: (0..=self.below(2))
                .map(|_| array::from_fn(|_| self.fault()))
                .collect(),
            impatient: self.one_in(3),
        })
    }
}
