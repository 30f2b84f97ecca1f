//! Answers a Parse request: a template's variables, workspace tags and README.

use std::{collections::BTreeMap, io, path::Path};

use super::{
    declarations::Declarations,
    refusal::Weight,
    source::{Dialect, is_for_tofu_alone, sources},
    tags,
};
use crate::{limits, proto::ParseComplete};

/// Reading stops after this many problems.
const MOST_PROBLEMS: usize = 20;

/// Reads the top level of an unpacked template as the preferred engine would, unless only the other
/// finds anything there. The README is returned also beside an error.
pub fn parse(dir: &Path, preferred: Dialect) -> ParseComplete {
    let dialect = if is_for_tofu_alone(dir) {
        Dialect::OpenTofu
    } else {
        preferred
    };
    let mut result = configuration(dir, dialect).unwrap_or_else(|error| ParseComplete {
        error,
        ..ParseComplete::default()
    });
    match readme(&dir.join("README.md")) {
        Ok(readme) => result.readme = readme.into(),
        Err(error) if result.error.is_empty() => result.error = error.to_string(),
        Err(error) => result.error += &format!("\n{error}"),
    }
    result
}

fn readme(path: &Path) -> io::Result<Vec<u8>> {
    if !path.is_file() {
        return Ok(Vec::new());
    }
    if fs_err::metadata(path)?.len() > limits::README {
        let limit = limits::README >> 20;
        return Err(io::Error::other(format!(
            "README.md is larger than the limit of {limit} MiB"
        )));
    }
    fs_err::read(path)
}

fn configuration(dir: &Path, dialect: Dialect) -> Result<ParseComplete, String> {
    Weight::default()
        .add(dir)
        .map_err(|error| error.to_string())?;
    let mut declarations = Declarations::default();
    let mut workspace_tags = BTreeMap::new();
    let mut problems = Vec::new();
    for source in sources(dir, dialect).map_err(|error| error.to_string())? {
        let in_blocks = source
            .body
            .blocks
            .iter()
            .filter_map(|block| match block.kind.as_str() {
                "variable" => declarations.add(&source, block).err(),
                "data" => tags::add(&mut workspace_tags, &source, block).err(),
                _ => None,
            });
        let found = in_blocks.chain(source.problem.clone());
        let room = MOST_PROBLEMS - problems.len();
        problems.extend(found.take(room).map(|problem| source.describe(&problem)));
    }
    if !problems.is_empty() {
        return Err(problems.join("\n"));
    }
    Ok(ParseComplete {
        template_variables: declarations.finish(),
        workspace_tags,
        ..ParseComplete::default()
    })
}
