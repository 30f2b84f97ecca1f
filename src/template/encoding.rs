//! Finds files that the engine would misread: it complains of every character of UTF-16 without
//! naming the cause, and can take a file with CR line ends for one comment and destroy its resources.

use std::path::{Path, PathBuf};

use super::source::Syntax;
use crate::{fs, text::Decoded};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: Invalid encoding. {detail}", file.display())]
pub struct EncodingError {
    pub(super) file: PathBuf,
    pub(super) detail: &'static str,
}

/// The first such file among those that give a root module its values unasked.
pub fn misread_variable_file(root: &Path) -> Option<EncodingError> {
    let paths = fs::children(root).ok()?;
    paths
        .iter()
        .filter(|path| is_loaded_for_values(path))
        .find_map(|path| {
            let content = std::fs::read(path).ok()?;
            let detail = Syntax::of(path).misreading(&Decoded::new(&content))?;
            Some(EncodingError {
                file: path.file_name()?.into(),
                detail,
            })
        })
}

fn is_loaded_for_values(path: &Path) -> bool {
    let name = fs::file_name(path);
    let name = name.strip_suffix(".json").unwrap_or(&name);
    name == "terraform.tfvars" || name.ends_with(".auto.tfvars")
}
