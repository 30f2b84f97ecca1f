//! Takes over the records of the format `recovery/v1`, which had no ledger.
//!
//! A record is entered first and moved second. Entering it twice changes nothing, so a migration
//! that is killed at any point can be run again. One whose apply still runs stays where its monitor
//! writes it, until that has ended.

use std::{
    collections::{BTreeSet, VecDeque},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::Deserialize;

use super::store::{FileStore, lock};
use crate::{
    fs,
    recovery::{
        entry::{
            Apply, Creation, Delivery, Doubts, Entry, Intent, Outcome, Replaced, StateId,
            Workspace, key_of,
        },
        fault::step,
        record::{Part, Record, read_json},
        rules::{self, Event},
        store::Store,
    },
    terraform::state,
    workdir::Lock,
};

/// A record that cannot be taken over yet.
pub struct OldRecord {
    pub id: String,
    pub record: Record,
    pub entry: io::Result<Entry>,
}

/// A record with its id and intent.
type Found = (String, Record, OldIntent);

#[derive(Deserialize)]
struct OldIntent {
    workspace: Option<Workspace>,
    workspace_name: String,
    build_id: String,
    session_id: String,
    started: SystemTime,
    base: String,
    ancestors: Vec<String>,
    supersedes: Vec<String>,
    #[serde(default)]
    inherited: Doubts,
    state_file: Option<PathBuf>,
    creates: Vec<String>,
    replaces: Vec<String>,
}

#[derive(Deserialize)]
struct OldSettlement {
    finished: SystemTime,
    state: Option<OldState>,
    error: Option<String>,
    #[serde(flatten)]
    doubts: Doubts,
}

#[derive(Deserialize)]
struct OldState {
    digest: String,
}

impl FileStore {
    /// Takes over what it can, of one key or of all, and returns the rest.
    pub fn migrate(&self, only: Option<&str>) -> io::Result<Vec<OldRecord>> {
        let (mut found, mut rest) = (Vec::new(), Vec::new());
        for dir in step(|| fs::children(&self.data.recovery_v1()))? {
            let id = fs::file_name(&dir);
            if key_of(&id).is_none_or(|key| only.is_some_and(|only| only != key)) {
                continue;
            }
            match read_intent(&dir) {
                Ok(Some(intent)) => found.push((id, Record(dir), intent)),
                Ok(None) => {}
                Err(error) => rest.push(OldRecord {
                    id,
                    record: Record(dir),
                    entry: Err(error),
                }),
            }
        }
        for (id, record, intent) in in_order(found)? {
            // A workspace's records are entered in order or not at all.
            let is_next =
                intent.workspace.is_none() || !rest.iter().any(|it| key_of(&it.id) == key_of(&id));
            let entry = match is_next.then(|| self.take_over(&id, &record, &intent)) {
                Some(Ok(true)) => continue,
                Some(Err(error)) => Err(error),
                Some(Ok(false)) | None => entry_of(&id, &record, &intent),
            };
            rest.push(OldRecord { id, record, entry });
        }
        Ok(rest)
    }

    /// Returns whether it is done. It is not while the record is in use.
    fn take_over(&self, id: &str, old: &Record, intent: &OldIntent) -> io::Result<bool> {
        let Some(_unused) = step(|| Lock::exclusive(&old.0))? else {
            return Ok(!old.exists());
        };
        let key = key_of(id).unwrap_or_default();
        // An entry now holds the state that it took over. Then, the earlier record did.
        let earlier = self.read(key)?.into_iter().find(|earlier| {
            intent.supersedes.contains(&earlier.id) && earlier.client_state() == Some(&intent.base)
        });
        if let Some(earlier) = earlier.filter(|_| intent.state_file.is_some())
            && !step(|| old.state_path().try_exists())?
            && let Some(state) = self.part(&earlier.id, Part::State)?
        {
            old.write_state(&state)?;
        }
        let entry = entry_of(id, old, intent)?;
        let began = Event::Began(&entry, &intent.supersedes);
        self.replace(key, |entries| {
            Ok(rules::decide(entries, &BTreeSet::new(), &began).entries)
        })?;

        let _exclusive = lock(&self.dir(key))?;
        if self.read(key)?.iter().any(|entered| entered.id == id) {
            step(|| fs_err::rename(&old.0, &self.record(id).0))?;
            step(|| fs::sync_dir(&self.dir(key)))?;
        } else {
            old.remove_v1()?;
        }
        Ok(true)
    }
}

impl Record {
    /// Removes a record that has not been taken over.
    pub fn remove_v1(&self) -> io::Result<()> {
        // From here on it is no record, whatever a crash leaves of the rest.
        step(|| fs::remove_all(&self.0.join("intent.json")))?;
        step(|| fs::remove_all(&self.0))
    }
}

/// Oldest first. That format had no sequence, so its times decide what its facts leave open.
fn in_order(found: Vec<Found>) -> io::Result<Vec<Found>> {
    let mut ranked = Vec::new();
    for (id, record, intent) in found {
        let is_passed_by = step(|| record.0.join("bypassed").try_exists())?;
        ranked.push(((!is_passed_by, intent.started), (id, record, intent)));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut rest = VecDeque::from_iter(ranked.into_iter().map(|(_, found)| found));
    let mut ids = BTreeSet::from_iter(rest.iter().map(|(id, ..)| id.clone()));
    let next = || {
        let is_ready = |(.., it): &Found| !it.supersedes.iter().any(|id| ids.contains(id));
        let found = rest.remove(rest.iter().position(is_ready).unwrap_or(0))?;
        ids.remove(&found.0);
        Some(found)
    };
    Ok(std::iter::from_fn(next).collect())
}

/// `None` for what was left of a record that was being made or removed, which goes.
fn read_intent(dir: &Path) -> io::Result<Option<OldIntent>> {
    let file = dir.join("intent.json");
    let intent = read_json(&file)?;
    if intent.is_none()
        && let Some(_unused) = step(|| Lock::exclusive(dir))?
        && !file.try_exists()?
    {
        step(|| fs::remove_all(dir))?;
    }
    Ok(intent)
}

fn entry_of(id: &str, old: &Record, intent: &OldIntent) -> io::Result<Entry> {
    let apply = match read_json(&old.0.join("settlement.json"))? {
        Some(settlement) => Apply::Settled(outcome_of(old, intent, settlement)?),
        None => {
            let creation = |address: &String, replaces| Creation {
                address: address.clone(),
                masked: None,
                replaces,
            };
            let created = intent.creates.iter().map(|it| creation(it, None));
            let replaced = intent
                .replaces
                .iter()
                .map(|it| creation(it, Some(Replaced::default())));
            Apply::Running(Intent {
                root: None,
                state_file: intent.state_file.clone(),
                creations: created.chain(replaced).collect(),
            })
        }
    };
    let mark = |name: &str| step(|| fs::read_optional(&old.0.join(name)));
    let delivery = if mark("delivered")?.is_some() {
        Delivery::Delivered
    } else if let Some(cause) = mark("refused")? {
        Delivery::Missed(String::from_utf8_lossy(&cause).into())
    } else if mark("sent")?.is_some() {
        Delivery::Sent(fs_err::metadata(old.0.join("sent"))?.modified()?)
    } else {
        Delivery::Unsent
    };
    Ok(Entry {
        id: id.into(),
        tenant: String::new(),
        sequence: 0,
        workspace: intent.workspace.clone(),
        workspace_name: intent.workspace_name.clone(),
        build_id: intent.build_id.clone(),
        session_id: intent.session_id.clone(),
        started: intent.started,
        base: intent.base.clone(),
        ancestors: intent.ancestors.clone(),
        inherited: intent.inherited.clone(),
        in_backend: intent.state_file.is_none(),
        apply,
        delivery,
        passed_by: mark("bypassed")?.is_some(),
        waiters: BTreeSet::new(),
        owner: None,
    })
}

fn outcome_of(old: &Record, intent: &OldIntent, settlement: OldSettlement) -> io::Result<Outcome> {
    let content = old.read(Part::State)?.unwrap_or_default();
    let holds_base = !intent.ancestors.is_empty()
        && !content.is_empty()
        && state::digest(&content) == intent.base;
    let digest = settlement
        .state
        .map(|state| state.digest)
        .or_else(|| holds_base.then(|| intent.base.clone()));
    Ok(Outcome {
        finished: settlement.finished,
        result: digest.map(|digest| StateId {
            digest,
            bytes: content.len() as u64,
        }),
        error: settlement.error,
        error_kind: 0,
        doubts: settlement.doubts,
    })
}
