//! The attributes that one change alters, each with its value before and after.

use std::collections::BTreeSet;

use super::redact::mask;
use crate::{proto::AttributeChange, secret::Masker, terraform::json::Json};

/// The same place in each of a change's five trees.
#[derive(Clone, Copy)]
struct Place<'a> {
    before: &'a Json,
    after: &'a Json,
    unknown: &'a Json,
    marks: [&'a Json; 2],
}

struct Comparison<'a> {
    masker: &'a Masker,
    replace_paths: Vec<Vec<&'a str>>,
    found: Vec<AttributeChange>,
}

/// `change` is as the engine wrote it. What `masker` knows does not show.
pub fn of(change: &Json, masker: &Masker) -> Vec<AttributeChange> {
    let paths = change.get("replace_paths").children().into_iter();
    let steps = |(_, path): (_, _)| {
        Json::children(path)
            .into_iter()
            .map_while(|(_, step)| step.text())
            .collect()
    };
    let mut comparison = Comparison {
        masker,
        replace_paths: paths.map(steps).collect(),
        found: Vec::new(),
    };
    let whole = Place {
        before: change.get("before"),
        after: change.get("after"),
        unknown: change.get("after_unknown"),
        marks: [
            change.get("before_sensitive"),
            change.get("after_sensitive"),
        ],
    };
    comparison.compare(whole, &mut Vec::new());
    comparison.found
}

impl Comparison<'_> {
    fn compare(&mut self, place: Place, path: &mut Vec<String>) {
        let sensitive = place.marks.iter().any(|mark| mark.is_true());
        let unknown = place.unknown.is_true();
        let steps = place.steps();
        if !sensitive && !unknown && !steps.is_empty() && place.has_one_shape() {
            for step in steps {
                let below = place.below(&step);
                path.push(step);
                self.compare(below, path);
                path.pop();
            }
        } else if unknown || place.before != place.after {
            // A value that is shown whole may have a sensitive part.
            let sensitive = place.marks.into_iter().any(has_mark);
            let shown = |value: &Json| {
                let mut value = value.clone();
                mask(&mut value, self.masker);
                value.to_string()
            };
            let is_on = |cause: &Vec<&str>| cause.iter().zip(path.iter()).all(|(a, b)| a == b);
            self.found.push(AttributeChange {
                path: self.masker.mask(&path.join(".")).into_owned(),
                before_json: if sensitive {
                    String::new()
                } else {
                    shown(place.before)
                },
                after_json: if sensitive || unknown {
                    String::new()
                } else {
                    shown(place.after)
                },
                forces_replacement: self.replace_paths.iter().any(is_on),
                sensitive,
                unknown,
            });
        }
    }
}

impl Place<'_> {
    /// Numbers come in their order, and names in theirs.
    fn steps(&self) -> Vec<String> {
        let all = [self.before, self.after, self.unknown]
            .into_iter()
            .flat_map(Json::children);
        let sorted: BTreeSet<_> = all
            .map(|(step, _)| (step.parse::<usize>().ok(), step))
            .collect();
        sorted.into_iter().map(|(_, step)| step).collect()
    }

    fn has_one_shape(&self) -> bool {
        use Json::{Array, Null, Object};
        matches!(
            (self.before, self.after),
            (Object(_) | Null, Object(_) | Null) | (Array(_) | Null, Array(_) | Null)
        )
    }

    fn below(&self, step: &str) -> Self {
        Self {
            before: self.before.get(step),
            after: self.after.get(step),
            unknown: self.unknown.get(step),
            marks: self.marks.map(|marks| marks.get(step)),
        }
    }
}

fn has_mark(marks: &Json) -> bool {
    marks.is_true()
        || marks
            .children()
            .into_iter()
            .any(|(_, below)| has_mark(below))
}
