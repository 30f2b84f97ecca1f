//! Reads an engine's complaint that the state is locked.

use std::time::SystemTime;

const CONFLICT: &str = "Error acquiring the state lock";
const NOT_RELEASED: &str = "Error releasing the state lock";

/// A lock that somebody else holds. What the backend does not reveal is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conflict {
    pub id: Option<String>,
    pub holder: Option<Holder>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    pub who: String,
    pub operation: String,
    pub since: Option<SystemTime>,
}

impl Conflict {
    /// Finds a conflict in the error output of a command that used a backend of this kind.
    pub fn find(errors: &str, backend: &str) -> Option<Self> {
        let (_, detail) = errors.split_once(CONFLICT)?;
        let (message, info) = detail.split_once("Lock Info:").unwrap_or((detail, ""));
        let field = |name: &str| {
            let mut values = info
                .lines()
                .filter_map(|line| line.trim().strip_prefix(name));
            values.next().map(|value| value.trim().to_owned())
        };
        let named = message
            .split_once("ID=")
            .and_then(|(_, rest)| rest.split_whitespace().next());
        let described = field("ID:");
        // The same heading also introduces a state that is corrupt or a backend that is down.
        if named.is_none() && described.is_none() {
            return None;
        }
        // Some backends describe the lock that was asked for, not the one that is held.
        let describes_asker =
            backend == "pg" || named.is_some_and(|id| Some(id) != described.as_deref());
        if describes_asker {
            return Some(Self {
                id: named.map(str::to_owned),
                holder: None,
            });
        }
        let holder = Holder {
            who: field("Who:").unwrap_or_default(),
            operation: field("Operation:").unwrap_or_default(),
            since: field("Created:").and_then(|time| {
                humantime::parse_rfc3339_weak(time.strip_suffix(" +0000 UTC")?).ok()
            }),
        };
        Some(Self {
            id: described,
            holder: Some(holder),
        })
    }
}

/// Whether the command did its work but could not give the lock back.
pub fn was_not_released(errors: &str) -> bool {
    errors.contains(NOT_RELEASED)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(message: &str) -> String {
        format!(
            "Error: {CONFLICT}\nError message: {message}\nLock Info:\n  ID:        aaa\n  Path:      \n  \
             Operation: OperationTypeApply\n  Who:       ci@runner\n  Created:   1970-01-01 00:01:00.5 +0000 UTC\n"
        )
    }

    #[test]
    fn names_the_holder_where_the_backend_does() {
        let conflict = Conflict::find(&complaint("already locked:\nID=aaa"), "http").unwrap();
        let holder = conflict.holder.unwrap();
        assert_eq!(
            (conflict.id.unwrap().as_str(), holder.who.as_str()),
            ("aaa", "ci@runner")
        );
        assert_eq!(
            holder.since,
            Some(SystemTime::UNIX_EPOCH + std::time::Duration::from_millis(60_500))
        );
    }

    #[test]
    fn never_takes_the_asker_for_the_holder() {
        let http = Conflict::find(&complaint("already locked: ID=bbb"), "http");
        assert_eq!(
            http,
            Some(Conflict {
                id: Some("bbb".into()),
                holder: None
            })
        );
        assert_eq!(
            Conflict::find(&complaint("Workspace is already locked"), "pg"),
            Some(Conflict::default())
        );
    }

    #[test]
    fn a_corrupt_state_is_no_conflict() {
        assert_eq!(
            Conflict::find(
                &format!("{CONFLICT}\nUnsupported state file format"),
                "local"
            ),
            None
        );
    }
}
