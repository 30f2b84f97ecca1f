//! Collects the unevaluated tags of `coder_workspace_tags` blocks.

use std::collections::BTreeMap;

use super::source::Source;
use crate::hcl::{Block, Kind, Problem};

/// Adds the tags of a `data` block, if it is one that holds tags.
pub fn add(
    tags: &mut BTreeMap<String, String>,
    source: &Source,
    block: &Block,
) -> Result<(), Problem> {
    // Coder ignores tags in JSON files, and reading them would send jobs to other provisioners.
    if block.first_label() != "coder_workspace_tags" || source.is_json() {
        return Ok(());
    }
    let Some(expr) = block.body.get("tags") else {
        let detail = "The \"tags\" attribute is required by coder_workspace_tags.";
        return Err(Problem::new(block.at, "Missing tags", detail));
    };
    let Kind::Object(items) = &expr.kind else {
        let detail = "The \"tags\" attribute is expected to be a map, written out in braces.";
        return Err(Problem::new(expr.span.start, "Invalid tags", detail));
    };
    for (key, value) in items {
        let name = source.text_of(key).trim_matches('"');
        let value = source.text_of(value).to_owned();
        if tags.insert(name.to_owned(), value).is_some() {
            let detail = format!("The workspace tag \"{name}\" is set more than once.");
            return Err(Problem::new(key.span.start, "Duplicate tag", detail));
        }
    }
    Ok(())
}
