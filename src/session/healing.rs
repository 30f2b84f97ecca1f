//! Decides which state a session starts from, given what the recovery store holds of its workspace.
//!
//! A wrong state destroys or duplicates real machines. `docs/state.md` gives the rules in prose.

use std::time::SystemTime;

use crate::recovery::{StateId, settle};

/// What to do with a build that arrives with the state from before an undelivered apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Healing {
    /// Continue from the recovered state, with a warning
    #[default]
    Continue,
    /// Fail the build until an operator has dealt with the record
    Refuse,
    /// Use the state that the build came with, and keep the record
    Ignore,
}

/// A settled apply that changed the workspace's state.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The digests of the state that it began from and of those that led to that.
    pub bases: Vec<String>,
    pub result: StateId,
    pub finished: SystemTime,
    /// Whether a client or an operator can have seen the result.
    pub released: bool,
    pub bypassed: bool,
    pub delivered: Option<SystemTime>,
}

/// The indexes are into the outcomes.
#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    /// The session's own state.
    Own,
    /// The result of an apply that the session waited for.
    Follow(usize),
    /// The result of an apply that never reached a client.
    Heal(usize),
    /// None: healing is due, and the operator has chosen to refuse such builds.
    Refuse(usize),
    /// None: an apply from another state ran while the session waited.
    Outdated(usize),
}

impl Outcome {
    /// Whether presenting this state proves that the result has been delivered.
    pub fn is_contained_in(&self, state: &StateId) -> bool {
        // A higher serial alone proves nothing: it may come from another apply of the same base.
        let descends = self.released
            && !self.bypassed
            && !state.lineage.is_empty()
            && state.lineage == self.result.lineage
            && state.serial > self.result.serial;
        descends || state.digest == self.result.digest
    }
}

/// `outcomes` are oldest first.
pub fn decide(
    state: &StateId,
    arrived: SystemTime,
    outcomes: &[Outcome],
    policy: Healing,
) -> Decision {
    for (index, outcome) in outcomes.iter().enumerate().rev() {
        let same_base = outcome.bases.contains(&state.digest);
        let overtook = outcome.finished > arrived;
        match outcome.delivered {
            _ if outcome.is_contained_in(state) => return Decision::Own,
            _ if !same_base && overtook => return Decision::Outdated(index),
            _ if !same_base => {}
            // Its client knew the result before this session came, so the old state is on purpose.
            Some(delivered) if delivered < arrived => return Decision::Own,
            Some(_) => return Decision::Follow(index),
            None if overtook && outcome.released => return Decision::Follow(index),
            None => {
                return match policy {
                    Healing::Refuse => Decision::Refuse(index),
                    Healing::Ignore if !overtook => Decision::Own,
                    Healing::Ignore | Healing::Continue => Decision::Heal(index),
                };
            }
        }
    }
    Decision::Own
}

/// The warning for resources that no state vouches for.
pub fn possibly_existing(addresses: &[String]) -> Option<String> {
    let warning = "These resources were begun but may not have been saved, and possibly exist";
    (!addresses.is_empty()).then(|| format!("{warning}: {}", settle::listing(addresses)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::{Decision::*, *};

    fn at(second: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(second)
    }

    fn state(digest: &str, serial: u64) -> StateId {
        StateId {
            digest: digest.into(),
            lineage: "l".into(),
            serial,
        }
    }

    /// From state `a` to state `b`, finished at second 10 and never sent.
    fn crashed() -> Outcome {
        Outcome {
            bases: vec!["a".into()],
            result: state("b", 5),
            finished: at(10),
            released: false,
            bypassed: false,
            delivered: None,
        }
    }

    fn decision(digest: &str, arrived: u64, outcome: &Outcome, policy: Healing) -> Decision {
        decide(
            &state(digest, 1),
            at(arrived),
            std::slice::from_ref(outcome),
            policy,
        )
    }

    #[test]
    fn only_the_exact_base_is_healed() {
        assert_eq!(decision("a", 20, &crashed(), Healing::Continue), Heal(0));
        assert_eq!(decision("a", 20, &crashed(), Healing::Refuse), Refuse(0));
        assert_eq!(decision("a", 20, &crashed(), Healing::Ignore), Own);
        assert_eq!(decision("pushed", 20, &crashed(), Healing::Refuse), Own);
    }

    #[test]
    fn a_waiter_never_uses_an_outdated_state() {
        let delivered = Outcome {
            released: true,
            delivered: Some(at(12)),
            ..crashed()
        };
        for policy in [Healing::Continue, Healing::Refuse, Healing::Ignore] {
            assert_eq!(decision("a", 5, &delivered, policy), Follow(0));
            assert_eq!(decision("a", 11, &delivered, policy), Follow(0));
            assert_eq!(decision("other", 5, &delivered, policy), Outdated(0));
            assert_eq!(decision("a", 13, &delivered, policy), Own);
            assert_ne!(decision("a", 5, &crashed(), policy), Own);
        }
    }

    #[test]
    fn the_newest_of_a_chain_wins() {
        let second = Outcome {
            bases: vec!["b".into(), "a".into()],
            result: state("c", 9),
            ..crashed()
        };
        assert_eq!(
            decide(
                &state("a", 1),
                at(20),
                &[crashed(), second],
                Healing::Continue
            ),
            Heal(1)
        );
    }

    #[test]
    fn a_later_serial_confirms_only_what_it_can_descend_from() {
        let later = state("z", 6);
        assert!(!crashed().is_contained_in(&later));
        assert!(
            Outcome {
                released: true,
                ..crashed()
            }
            .is_contained_in(&later)
        );
        assert!(
            !Outcome {
                released: true,
                bypassed: true,
                ..crashed()
            }
            .is_contained_in(&later)
        );
    }
}
