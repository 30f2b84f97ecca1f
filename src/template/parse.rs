//! Answers a Parse request: a template's variables, workspace tags and README.

use std::{collections::BTreeMap, io, path::Path};

use super::{
    declarations::Declarations,
    source::{Dialect, sources},
    tags,
};
use crate::{fs, proto::ParseComplete};

/// Reading stops after this many problems.
const MOST_PROBLEMS: usize = 20;

/// Reads the top level of an unpacked template. The README is returned also beside an error.
pub fn parse(dir: &Path) -> ParseComplete {
    let mut result = configuration(dir).unwrap_or_else(|error| ParseComplete {
        error,
        ..ParseComplete::default()
    });
    match fs::read_optional(&dir.join("README.md")) {
        Ok(readme) => result.readme = readme.unwrap_or_default().into(),
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => {}
        Err(error) => result.error = error.to_string(),
    }
    result
}

fn configuration(dir: &Path) -> Result<ParseComplete, String> {
    let mut declarations = Declarations::default();
    let mut workspace_tags = BTreeMap::new();
    let mut problems = Vec::new();
    for source in sources(dir, Dialect::Terraform).map_err(|error| error.to_string())? {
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
        template_variables: declarations.variables,
        workspace_tags,
        ..ParseComplete::default()
    })
}
