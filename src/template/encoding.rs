//! Finds files that the engine would misread: it complains of every character of UTF-16 without
//! naming the cause, and can take a file with CR line ends for one comment and destroy its resources.

use std::path::{Path, PathBuf};

use super::source::{self, Dialect, Syntax};

#[derive(Debug, thiserror::Error)]
#[error("{}: Invalid encoding. {detail}", file.display())]
pub struct EncodingError {
    file: PathBuf,
    detail: &'static str,
}

/// Checks the root module, its variable files and the modules in these directories below it.
/// What cannot be read is left to the engine.
pub fn check_encodings<'a>(
    root: &Path,
    modules: impl Iterator<Item = &'a PathBuf>,
    dialect: Dialect,
) -> Result<(), EncodingError> {
    let configuration = |dir: &Path| source::paths(dir, dialect).unwrap_or_default();
    let mut files = crate::fs::children(root).unwrap_or_default();
    files.retain(|path| is_loaded_for_values(path));
    files.extend(configuration(root));
    files.extend(modules.flat_map(|dir| configuration(&root.join(dir))));
    for path in files {
        let content = std::fs::read(&path).unwrap_or_default();
        if let Some(detail) = Syntax::of(&path).misreading(&crate::text::Decoded::new(&content)) {
            let file = path.strip_prefix(root).unwrap_or(&path).to_owned();
            return Err(EncodingError { file, detail });
        }
    }
    Ok(())
}

fn is_loaded_for_values(path: &Path) -> bool {
    let name = source::file_name(path);
    let name = name.strip_suffix(".json").unwrap_or(&name);
    name == "terraform.tfvars" || name.ends_with(".auto.tfvars")
}
