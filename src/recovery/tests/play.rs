//! Plays each event as the daemon, the monitor and the client would, and tells the oracle.

use std::{collections::VecDeque, rc::Rc};

use super::{
    events::{Engine, Event, Parting, Presented, Stage, Trouble},
    oracle::{EMPTY, Reply, Start, Verdict, require},
    states::{STATE_FILE, address, doubts_in, prepare},
    world::{Monitor, RETENTION, Running, Session, World},
};
use crate::{
    proto::Metadata,
    recovery::{Begun, Claim, ClaimError, Delivery, Ending, Healing, Intent, Policy, Upkeep},
    workdir::{NamedLock, SessionDir},
};

impl World<'_> {
    pub fn play(&mut self, event: Event, trouble: Option<Trouble>) -> Verdict {
        self.oracle.tick += 1;
        let daemon = |session| self.sessions[&session].daemon;
        let (daemon, crash) = match event {
            Event::Arrive { daemon, .. } => (daemon, "crash on arrival"),
            Event::Plan(session) => (daemon(session), "crash in a decision"),
            Event::Apply(session, _) => (daemon(session), "crash in a beginning"),
            Event::Finish(session) => (daemon(session), "crash in a finish"),
            Event::Reply { session, .. } => (daemon(session), "crash in sending"),
            Event::Acknowledge(session) => (daemon(session), "crash in an acknowledgement"),
            Event::Leave(session, _) => (daemon(session), "crash in a close"),
            Event::Settle(_) => (0, "crash in settling"),
            _ => (0, "crash in upkeep"),
        };
        let mut attempt = Attempt {
            trouble,
            has_struck: false,
        };
        self.dispatch(event, &mut attempt)?;
        if attempt.has_crashed() {
            self.count(crash);
            match event {
                Event::Settle(apply) => self.kill_monitor(apply),
                _ => self.kill_daemon(daemon, false),
            }
        }
        self.storage.come_to_rest();
        match event {
            Event::Arrive { .. } | Event::ClockJumps(_) | Event::KillMonitor(_) => Ok(()),
            _ => self.oracle.check_kept(&self.kept()),
        }
    }

    fn dispatch(&mut self, event: Event, attempt: &mut Attempt) -> Verdict {
        match event {
            Event::Arrive {
                daemon,
                with,
                in_backend,
            } => self.arrive(daemon, with, in_backend, attempt),
            Event::Plan(number) => {
                return self.as_session(number, |world, it| world.plan(it, attempt));
            }
            Event::Apply(number, engine) => {
                self.as_session(number, |world, it| world.apply(it, engine, attempt))
            }
            Event::Settle(apply) => self.settle(apply, attempt),
            Event::Finish(number) => {
                return self.as_session(number, |world, it| world.finish(it, attempt));
            }
            Event::Reply { session, is_read } => {
                self.as_session(session, |world, it| world.reply(it, is_read, attempt))
            }
            Event::Acknowledge(number) => {
                self.as_session(number, |world, it| world.acknowledge(it, attempt))
            }
            Event::Leave(number, parting) => self.leave(number, parting, attempt),
            Event::KillDaemon {
                daemon,
                with_monitors,
            } => self.kill_daemon(daemon, with_monitors),
            Event::KillMonitor(apply) => self.kill_monitor(apply),
            Event::Upkeep => return self.upkeep(attempt),
            Event::ClockJumps(hours) => self.hour += hours,
            Event::DamageState => self.damage_state(),
        }
        Ok(())
    }

    fn as_session<T>(
        &mut self,
        number: usize,
        act: impl FnOnce(&mut Self, &mut Session) -> T,
    ) -> T {
        let mut session = self.sessions.remove(&number).unwrap();
        let outcome = act(self, &mut session);
        self.sessions.insert(number, session);
        outcome
    }

    /// A session's number is the tick of its arrival.
    fn arrive(&mut self, daemon: usize, with: Presented, in_backend: bool, attempt: &mut Attempt) {
        let (arrived, last) = (self.oracle.tick, *self.stored.last().unwrap());
        let state = match with {
            Presented::Stored => last,
            Presented::Rollback(choice) => self.stored[choice % self.stored.len()],
            Presented::Pushed => self.states.grow(EMPTY, 1),
            Presented::Sibling => self.states.grow(last, 10),
        };
        if state != last {
            self.stored.push(state);
        }
        let id = format!("s{arrived}");
        let mut claim = attempt.run(self, || Claim::new(self.daemons[daemon].0.clone(), &id));
        claim.present(self.states.content(state).clone());
        self.is_damaged |= attempt.has_struck;
        let session = Session {
            presented: state,
            is_decided: false,
            was_warned: false,
            stage: Stage::Arrived,
            dir: Rc::new(SessionDir::create(&self.storage.data, &id).unwrap()),
            running: None,
            reply: Reply {
                state,
                ..Reply::default()
            },
            sent: VecDeque::new(),
            daemon,
            arrived,
            in_backend,
            claim,
        };
        self.sessions.insert(arrived, session);
    }

    fn plan(&mut self, session: &mut Session, attempt: &mut Attempt) -> Verdict {
        let is_first = session.claim.workspace().is_none();
        if is_first {
            session.claim.wait_for(&self.workspace);
            let lock = NamedLock::try_acquire(&self.storage.data.locks().join(&self.key));
            let lock = lock.unwrap().ok_or("the workspace is still locked")?;
            if let Some(holder) = session.claim.try_lease(&self.workspace, "").unwrap() {
                return Err(format!("the workspace is still leased to {holder}"));
            }
            session.claim.hold(self.workspace.clone(), lock, "");
        }
        let (healing, in_backend) = (self.daemons[session.daemon].1, session.in_backend);
        let policy = Policy {
            healing,
            in_backend,
            may_be_orphaning: false,
        };
        let decided = attempt.run(self, || session.claim.decide(policy));
        let is_sure = is_first && decided.is_ok() && !attempt.has_struck;
        self.oracle.presented(session.presented, is_sure);
        let warnings = match decided {
            Ok(warnings) => warnings,
            Err(error) => {
                session.stage = Stage::Replied;
                return self.check_refusal(&error, session, attempt);
            }
        };
        let used = self
            .states
            .number(session.claim.state())
            .ok_or("it has an unknown state")?;
        session.was_warned |= !warnings.is_empty();
        let (arrived, held, was_warned) =
            (session.arrived, session.reply.state, session.was_warned);
        // A session that has been given its state, or knows its own result, has nothing to decide.
        if used != held || !session.is_decided {
            self.oracle.check_start(&Start {
                arrived,
                in_backend,
                healing,
                held,
                used,
                was_warned,
            })?;
        }
        if used != held {
            let has_waited = warnings.iter().any(|it| it.contains("waited"));
            self.count(if has_waited { "follow" } else { "heal" });
            (session.reply.state, session.reply.apply) = (used, self.oracle.newest());
        }
        session.reply.doubts.extend(doubts_in(&warnings));
        prepare(&session.dir.template, session.claim.state());
        (session.stage, session.is_decided) = (Stage::Planned, true);
        Ok(())
    }

    /// A Plan fails only for a reason.
    fn check_refusal(
        &mut self,
        error: &ClaimError,
        session: &Session,
        attempt: &Attempt,
    ) -> Verdict {
        let (what, has_reason) = match error {
            ClaimError::Ledger(_) => ("ledger error", attempt.has_struck || self.is_damaged),
            ClaimError::Unsettled(_) => ("unsettled", !self.monitors.is_empty()),
            ClaimError::Outdated(_) => ("outdated", self.oracle.was_busy_since(session.arrived)),
            ClaimError::Undelivered(_) => {
                ("refusal", self.daemons[session.daemon].1 == Healing::Refuse)
            }
            ClaimError::Orphaning(_) => ("orphaning", false),
            ClaimError::LeftByReplica(_) => ("left by a replica", false),
        };
        self.count(what);
        if error.to_string().contains("is not what its apply left") {
            self.count("damaged state");
        }
        require(has_reason, || {
            format!("the Plan failed for no reason: {error}")
        })
    }

    fn apply(&mut self, session: &mut Session, engine: Engine, attempt: &mut Attempt) {
        let (base, in_backend) = (session.reply.state, session.in_backend);
        let intent = Intent {
            root: None,
            state_file: (!in_backend).then(|| STATE_FILE.into()),
            creations: Vec::new(),
        };
        let begun = attempt.run(self, || {
            session.claim.begin(&Metadata::default(), intent, "")
        });
        (session.stage, session.is_decided) = (Stage::Finished, false);
        let Some(Begun {
            entry,
            running: lock,
            ..
        }) = begun.ok().filter(|_| !attempt.has_crashed())
        else {
            // If it was entered all the same, it is an apply that did nothing.
            let is_known = |id: &str| self.oracle.applies.iter().any(|it| it.record == id);
            if let Some(entry) = self.entries().pop().filter(|it| !is_known(&it.id)) {
                let apply = self.oracle.began(entry.id, base, in_backend);
                self.oracle.ended(apply);
            }
            return;
        };
        let apply = self.oracle.began(entry.id.clone(), base, in_backend);
        self.run_engine(apply, engine, session);
        let lock = Rc::new(lock);
        let monitor = Monitor {
            session: session.arrived,
            daemon: session.daemon,
            entry: entry.clone(),
            engine,
            has_reported: false,
            unsaved: None,
            _locks: (
                Rc::clone(&lock),
                Rc::clone(&session.dir),
                session.claim.workspace_lock(),
            ),
        };
        self.monitors.insert(apply, monitor);
        session.running = Some(Running {
            apply,
            entry,
            _lock: lock,
            handed_over: None,
        });
        (session.stage, session.reply.apply) = (Stage::Applying, None);
    }

    fn run_engine(&mut self, apply: usize, engine: Engine, session: &Session) {
        let record = self.ledgers().record(&self.oracle.applies[apply].record);
        let mut content = None;
        if engine.leaves_state(session.in_backend) {
            let state = self.states.grow(session.reply.state, 1);
            self.oracle.wrote(apply, state);
            content = Some(self.states.content(state));
        }
        engine.write(content, &session.dir.template, &record);
        if engine.leaves_doubt() {
            record.creation_log().begin(address(apply));
            self.oracle.left_doubt(apply);
        }
    }

    fn settle(&mut self, apply: usize, attempt: &mut Attempt) {
        let mut monitor = self.monitors.remove(&apply).unwrap();
        self.oracle.ended(apply);
        let (ledgers, entry) = (&self.daemons[monitor.daemon].0, &monitor.entry);
        if monitor.has_reported && !ledgers.record(&entry.id).exists() {
            return;
        }
        let stored = attempt.run(self, || {
            let settlement = match &mut monitor.unsaved {
                Some(settlement) => settlement,
                none => none.insert(ledgers.examine(entry, &monitor.engine.ending())?),
            };
            let stored = ledgers.settle(&entry.id, settlement);
            settlement.detach();
            stored
        });
        let Some(error) = stored.err().filter(|_| !attempt.has_crashed()) else {
            return;
        };
        self.count("unsaved result");
        let session = self
            .sessions
            .get_mut(&monitor.session)
            .filter(|_| !monitor.has_reported);
        if let Some(running) = session.and_then(|it| it.running.as_mut()) {
            let report = monitor
                .unsaved
                .as_ref()
                .map_or(error.to_string().into(), |it| it.encode());
            running.handed_over = Some(report.into());
        }
        monitor.has_reported = true;
        self.monitors.insert(apply, monitor);
    }

    fn finish(&mut self, session: &mut Session, attempt: &mut Attempt) -> Verdict {
        let running = session.running.take().unwrap();
        let (unsaved, ending) = (
            running.handed_over.as_ref(),
            Ending::unobserved("it died".into()),
        );
        let finished = attempt.run(self, || {
            session.claim.finish(running.entry, unsaved, &ending)
        });
        if finished.is_ok() {
            session.reply.state = self.oracle.applies[running.apply].state();
            (session.reply.apply, session.is_decided) = (Some(running.apply), true);
        }
        session.stage = Stage::Finished;
        let expected = session.reply.state;
        require(
            session.claim.state() == self.states.content(expected),
            || format!("the session does not have state {expected} after its apply"),
        )
    }

    fn reply(&mut self, session: &mut Session, is_read: bool, attempt: &mut Attempt) {
        let (mut reply, basis) = (session.reply.clone(), session.claim.basis());
        let doubts = basis.map(|it| it.unheard_doubts()).unwrap_or_default();
        reply.doubts.extend(doubts_in(&doubts.possibly_existing));
        let record = basis.map(|it| it.id.clone());
        self.report(
            session.daemon,
            record.as_deref(),
            Delivery::Sent(self.now()),
            attempt,
        );
        self.oracle.sent(&reply, self.hour);
        if is_read {
            self.stored.push(reply.state);
            self.oracle.heard(&reply);
        }
        session.sent.push_back((reply, record, is_read));
        session.stage = Stage::Replied;
    }

    fn acknowledge(&mut self, session: &mut Session, attempt: &mut Attempt) {
        let (reply, record, _) = session.sent.pop_front().unwrap();
        self.report(
            session.daemon,
            record.as_deref(),
            Delivery::Delivered,
            attempt,
        );
        self.oracle.acknowledged(&reply, !attempt.has_struck);
    }

    fn leave(&mut self, number: usize, parting: Parting, attempt: &mut Attempt) {
        let Session {
            daemon,
            claim,
            dir,
            sent,
            ..
        } = self.sessions.remove(&number).unwrap();
        if !claim.is_unsettled() {
            dir.remove().unwrap();
        }
        drop((claim, dir));
        for (reply, record, _) in sent {
            match parting {
                Parting::Closes => {
                    self.report(
                        daemon,
                        record.as_deref(),
                        Delivery::Closed(self.now()),
                        attempt,
                    );
                    self.oracle.closed(&reply, self.hour, !attempt.has_struck);
                }
                Parting::Rejects => {
                    self.report(
                        daemon,
                        record.as_deref(),
                        Delivery::Missed("no".into()),
                        attempt,
                    );
                }
                Parting::Vanishes => {}
            }
        }
    }

    fn report(
        &self,
        daemon: usize,
        record: Option<&str>,
        delivery: Delivery,
        attempt: &mut Attempt,
    ) {
        if let Some(id) = record {
            attempt.run(self, || self.daemons[daemon].0.report(id, delivery));
        }
    }

    fn kill_daemon(&mut self, daemon: usize, with_monitors: bool) {
        self.sessions.retain(|_, session| session.daemon != daemon);
        let killed = self
            .monitors
            .extract_if(.., |_, it| with_monitors && it.daemon == daemon);
        killed.for_each(|(apply, _)| self.oracle.ended(apply));
    }

    fn kill_monitor(&mut self, apply: usize) {
        self.monitors.remove(&apply);
        self.oracle.ended(apply);
    }

    fn upkeep(&mut self, attempt: &mut Attempt) -> Verdict {
        let unconfirmed = |world: &Self| {
            let entries = world.entries().into_iter();
            entries
                .filter(|it| matches!(it.delivery, Delivery::Sent(_)) && it.result().is_some())
                .count()
        };
        let before = unconfirmed(self);
        let mut upkeep = Upkeep::new(self.ledgers().clone(), RETENTION, self.metrics.clone());
        let outcome = attempt.run(self, || upkeep.run_at(self.now()));
        self.oracle.reviewed(self.hour);
        if unconfirmed(self) < before {
            self.count("expiry");
        }
        require(outcome.is_ok() || attempt.has_struck, || {
            format!("upkeep failed: {outcome:?}")
        })
    }

    fn damage_state(&mut self) {
        if let Some(kept) = self.kept().pop().filter(|it| !it.is_running)
            && let Some(state) = kept.state
        {
            self.storage.damage_state(&kept.record);
            self.oracle.release(state);
            self.is_damaged = true;
        }
    }
}

/// The trouble of one event, which meets the product's calls and not the simulation's own.
struct Attempt {
    trouble: Option<Trouble>,
    has_struck: bool,
}

impl Attempt {
    fn run<T>(&mut self, world: &World, call: impl FnOnce() -> T) -> T {
        let trouble = if self.has_crashed() {
            Some(Trouble::CrashesAt(0))
        } else {
            self.trouble
        };
        let end = trouble.map(|trouble| world.storage.cause(trouble, &world.key));
        let outcome = call();
        self.has_struck |= end.is_some_and(|end| end());
        outcome
    }

    fn has_crashed(&self) -> bool {
        self.has_struck && matches!(self.trouble, Some(Trouble::CrashesAt(_)))
    }
}
