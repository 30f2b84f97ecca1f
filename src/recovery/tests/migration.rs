//! Taking over `recovery/v1`.

use serde_json::{Value, json};

use super::{events::Trouble, storage::Storage};
use crate::{fs, terraform::state::digest};

/// A record as that format had it. The state named `b` is `{"b":0}`.
#[derive(Clone, Copy, Default)]
struct Old {
    id: &'static str,
    started: u64,
    base: &'static str,
    state: Option<&'static str>,
    /// The record that it continues, and that one's base.
    supersedes: Option<(&'static str, &'static str)>,
    marks: &'static [&'static str],
    is_running: bool,
    has_no_workspace: bool,
    in_backend: bool,
    damaged: Option<&'static str>,
}

fn content(state: &str) -> Vec<u8> {
    format!(r#"{{"{state}":0}}"#).into()
}

impl Old {
    fn new(id: &'static str, started: u64, base: &'static str, state: &'static str) -> Self {
        Self {
            id,
            started,
            base,
            state: Some(state),
            ..Self::default()
        }
    }

    fn write(&self, storage: &Storage) {
        let dir = storage.data.recovery_v1().join(self.id);
        fs::create_private_dir(&dir).unwrap();
        let write =
            |name: &str, content: &[u8]| fs::write_private(&dir.join(name), content).unwrap();
        let time = json!({"secs_since_epoch": self.started, "nanos_since_epoch": 0});
        let intent = json!({
            "workspace": (!self.has_no_workspace).then(|| json!({"id": "w", "template_id": "t"})),
            "workspace_name": "", "build_id": "", "session_id": self.id, "started": time,
            "base": digest(&content(self.base)),
            "ancestors": Vec::from_iter(self.supersedes.map(|(_, base)| digest(&content(base)))),
            "supersedes": Vec::from_iter(self.supersedes.map(|(id, _)| id)),
            "state_file": (!self.in_backend).then_some("terraform.tfstate"),
            "creates": ["a.b"], "replaces": [],
        });
        write("intent.json", intent.to_string().as_bytes());
        let mut state = Value::Null;
        if let Some(content) = self.state.map(content) {
            write("state.tfstate", &content);
            state = json!({"digest": digest(&content), "lineage": "", "serial": 0});
        }
        if !self.is_running {
            let settlement = json!({"finished": time, "state": state, "error": null, "warnings": [], "possibly_existing": []});
            write("settlement.json", settlement.to_string().as_bytes());
        }
        for name in self.marks.iter().chain(&self.damaged) {
            write(name, b"");
        }
    }
}

/// Each record's id, status and state, as an operator finds them.
fn listed(storage: &Storage) -> Vec<String> {
    let ledgers = storage.ledgers();
    let describe = |id: &str| {
        let (record, state) = ledgers.fetch(id).unwrap();
        let state = String::from_utf8_lossy(&state).replace(|c: char| !c.is_alphabetic(), "");
        let passed_by = if record.passed_by { " passed by" } else { "" };
        format!("{id} {} {state}{passed_by}", record.status)
    };
    let mut listed = Vec::from_iter(
        ledgers
            .list(|_| true)
            .unwrap()
            .iter()
            .map(|it| describe(&it.id)),
    );
    listed.sort();
    listed
}

/// Stops a migration at each of its points in turn, for good or for once, and runs it again.
#[track_caller]
fn ends_as(records: &[Old], expected: &[&str]) {
    for trouble in [Trouble::CrashesAt, Trouble::FailsAt] {
        for trouble in (0..).map(trouble) {
            let storage = Storage::new();
            records.iter().for_each(|record| record.write(&storage));
            let end = storage.cause(trouble, "");
            let _interrupted = storage.ledgers().local.migrate(None);
            let has_struck = end();
            assert_eq!(listed(&storage), expected, "{trouble:?}");
            let left = fs::children(&storage.data.recovery_v1()).unwrap();
            let damaged = records.iter().filter(|it| it.damaged.is_some());
            assert_eq!(left.len(), damaged.count(), "{trouble:?}");
            if !has_struck {
                break;
            }
        }
    }
}

#[test]
fn a_record_in_any_stage_is_taken_over() {
    let old = Old::new("a-1", 1, "a", "b");
    let marked = |marks| [Old { marks, ..old }];
    ends_as(
        &[Old {
            is_running: true,
            ..old
        }],
        &["a-1 running b"],
    );
    ends_as(&[old], &["a-1 unsent b"]);
    ends_as(&marked(&["sent"]), &["a-1 unconfirmed b"]);
    ends_as(&marked(&["sent", "refused"]), &["a-1 unsent b"]);
    ends_as(&marked(&["bypassed"]), &["a-1 unsent b passed by"]);
    ends_as(&marked(&["sent", "delivered"]), &[]);
    ends_as(
        &[Old {
            has_no_workspace: true,
            ..old
        }],
        &["a-1 unsent b"],
    );
    ends_as(
        &[Old {
            in_backend: true,
            ..old
        }],
        &["a-1 unsent b"],
    );
}

#[test]
fn a_chain_ends_as_its_last_record_with_the_newest_state() {
    let first = Old::new("a-1", 1, "a", "b");
    let second = Old {
        supersedes: Some(("a-1", "a")),
        ..Old::new("a-2", 2, "b", "c")
    };
    let stateless = Old {
        state: None,
        ..second
    };
    ends_as(&[first, second], &["a-2 unsent c"]);
    ends_as(&[first, stateless], &["a-2 unsent b"]);
    ends_as(
        &[
            first,
            Old {
                is_running: true,
                ..stateless
            },
        ],
        &["a-2 running b"],
    );
    ends_as(
        &[
            first,
            Old {
                marks: &["delivered"],
                ..second
            },
        ],
        &[],
    );
}

#[test]
fn a_clock_that_stepped_back_does_not_make_an_older_record_the_newest() {
    let (first, second) = (Old::new("a-1", 9, "a", "b"), Old::new("a-2", 2, "b", "c"));
    ends_as(
        &[
            first,
            Old {
                supersedes: Some(("a-1", "a")),
                ..second
            },
        ],
        &["a-2 unsent c"],
    );
    ends_as(
        &[
            Old {
                marks: &["bypassed"],
                ..first
            },
            second,
        ],
        &["a-1 unsent b passed by", "a-2 unsent c"],
    );
}

#[test]
fn a_damaged_record_stays_and_holds_up_no_other_workspace() {
    for file in ["intent.json", "settlement.json"] {
        let damaged = Old {
            damaged: Some(file),
            ..Old::new("a-1", 1, "a", "b")
        };
        ends_as(
            &[damaged, Old::new("b-1", 2, "a", "c")],
            &["a-1 damaged b", "b-1 unsent c"],
        );
    }
}
