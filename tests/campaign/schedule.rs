//! Turns a seed into rounds. What happens in one round has no bearing on the next one's faults.

use std::array;

use crate::fault::Kind;

/// How many builds run side by side on one site.
pub const LANES: usize = 3;

#[derive(Debug)]
pub struct Round {
    pub turns: [Turn; LANES],
    /// A second wave hits the builds that recover from the first.
    pub waves: Vec<[Plot; LANES]>,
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
    /// Whether the client first goes back to the state that it had a round earlier.
    pub rolls_back: bool,
    /// Whether someone edits the client's state after the faults. Only in a patient round.
    pub pushes: bool,
    /// Of the build without faults.
    pub last_client: Client,
}

/// How one build is asked for, and what happens to it.
#[derive(Clone, Debug, Default)]
pub struct Plot {
    pub client: Client,
    /// A second fault follows the first within a quarter of a second, unless it waits for the reply.
    pub faults: Vec<Fault>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Client {
    /// Which daemon it calls first.
    pub replica: usize,
    /// Whether it applies in a run.
    pub is_run: bool,
    /// Whether it saves its plan, and has the other daemon apply that.
    pub saves_plan: bool,
    pub habit: Habit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Habit {
    /// It confirms by closing, except in a run.
    #[default]
    Naive,
    Acknowledges,
    /// It closes its side along with its Apply, and so confirms nothing.
    ClosesEarly,
    /// It takes its time over each response.
    Lags,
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
    is_fleet: bool,
}

impl Schedule {
    pub fn new(seed: u64, is_fleet: bool) -> Self {
        Self {
            random: seed,
            deck: Vec::new(),
            is_fleet,
        }
    }

    /// The kinds in `first` are dealt ahead of their turn.
    pub fn round(&mut self, first: Vec<Kind>) -> Round {
        if !first.is_empty() {
            self.fill_deck(first);
        }
        Round {
            turns: array::from_fn(|_| Turn {
                with_commands: self.one_in(3),
                destroys: self.one_in(2),
                gives_up: self.one_in(4),
                rolls_back: self.one_in(5),
                pushes: self.one_in(6),
                last_client: self.client(&[Habit::Naive, Habit::Acknowledges]),
            }),
            waves: (0..=self.below(2))
                .map(|_| array::from_fn(|_| self.plot()))
                .collect(),
            impatient: self.one_in(3),
        }
    }

    fn client(&mut self, habits: &[Habit]) -> Client {
        Client {
            replica: self.below(2),
            is_run: self.one_in(2),
            saves_plan: self.one_in(4),
            habit: habits[self.below(habits.len())],
        }
    }

    fn plot(&mut self) -> Plot {
        use Habit::*;
        Plot {
            client: self.client(&[Naive, Acknowledges, ClosesEarly, Lags]),
            faults: (0..=self.below(2)).map(|_| self.fault()).collect(),
        }
    }

    fn fault(&mut self) -> Fault {
        use Moment::*;
        if self.deck.is_empty() {
            self.fill_deck(Kind::ALL.into());
        }
        let card = self.below(self.deck.len());
        let kind = self.deck.swap_remove(card);
        // Most is at stake during the apply.
        let mut moments = vec![Init, Plan, Apply, Apply, Apply, Apply];
        if kind.can_hit_idle_session() {
            moments.extend([Between, Delivery]);
        } else if kind == Kind::LoseReply {
            moments = vec![Delivery];
        }
        Fault {
            kind,
            moment: moments[self.below(moments.len())],
            percent: self.below(100) as u32,
            dice: self.below(1000) as u32,
        }
    }

    fn fill_deck(&mut self, mut kinds: Vec<Kind>) {
        kinds.retain(|kind| self.is_fleet || !kind.needs_fleet());
        self.deck = kinds;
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
