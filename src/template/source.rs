//! Finds and reads the configuration files of one module directory.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::{
    fs,
    hcl::{self, Body, Expr, Problem},
    text::Decoded,
};

/// Whose rules say which files are configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Terraform,
    /// Also reads `.tofu` files, each in place of the `.tf` file of the same name.
    OpenTofu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Native,
    Json,
    /// JSON in which no member is a block, as in a variable file.
    JsonValues,
}

impl Syntax {
    pub fn of(path: &Path) -> Self {
        match path.extension() {
            Some(extension) if extension == "json" => Self::Json,
            _ => Self::Native,
        }
    }

    /// Why no engine would read this content as its author meant it.
    pub fn misreading(self, file: &Decoded) -> Option<&'static str> {
        if file.was_utf16 {
            Some("The file is UTF-16; save it as UTF-8.")
        } else if self == Self::Native && !file.text.contains('\n') && file.text.contains('\r') {
            // One comment would swallow such a file whole.
            Some("The file's lines end in CR alone; save it with LF or CRLF.")
        } else {
            None
        }
    }
}

#[derive(Debug)]
pub struct Source {
    pub name: String,
    syntax: Syntax,
    /// Without a byte-order mark, and with line feeds for line ends.
    pub text: String,
    /// What could be read before `problem`.
    pub body: Body,
    pub problem: Option<Problem>,
    /// See [`Syntax::misreading`].
    pub misreading: Option<&'static str>,
}

impl Source {
    pub fn new(name: String, file: &Decoded, syntax: Syntax) -> Self {
        let text = file.text.replace("\r\n", "\n");
        let whole = |read: Result<Body, Problem>| match read {
            Ok(body) => (body, None),
            Err(problem) => (Body::default(), Some(problem)),
        };
        let misreading = syntax.misreading(file);
        let (body, problem) = match (misreading, syntax) {
            (Some(detail), _) => whole(Err(Problem::new(0, "Invalid encoding", detail))),
            (None, Syntax::Json) => whole(hcl::read_json(&text)),
            (None, Syntax::JsonValues) => whole(hcl::read_json_values(&text)),
            (None, Syntax::Native) => hcl::read_native(&text, file.lossy),
        };
        Self {
            name,
            syntax,
            text,
            body,
            problem,
            misreading,
        }
    }

    fn load(path: &Path) -> Self {
        let (name, syntax) = (fs::file_name(path), Syntax::of(path));
        match std::fs::read(path) {
            Ok(content) => Self::new(name, &Decoded::new(&content), syntax),
            Err(error) => Self {
                problem: Some(Problem::new(0, "Unreadable file", format!("{error}."))),
                ..Self::new(name, &Decoded::new(b""), syntax)
            },
        }
    }

    pub fn is_json(&self) -> bool {
        self.syntax != Syntax::Native
    }

    pub fn is_override(&self) -> bool {
        is_override(&self.name)
    }

    pub fn text_of(&self, expr: &Expr) -> &str {
        &self.text[expr.span.clone()]
    }

    /// The problem with its file and line.
    pub fn describe(&self, problem: &Problem) -> String {
        let line = 1 + memchr::memchr_iter(b'\n', &self.text.as_bytes()[..problem.at]).count();
        let (file, summary, detail) = (&self.name, problem.summary, &problem.detail);
        format!("{file}:{line}: error: {summary}. {detail}")
    }
}

/// A module's configuration. Each file is read when it is reached.
pub fn sources(dir: &Path, dialect: Dialect) -> io::Result<impl Iterator<Item = Source> + use<>> {
    Ok(paths(dir, dialect)?
        .into_iter()
        .map(|path| Source::load(&path)))
}

/// Its files in the order of loading: by name, with overrides last.
fn paths(dir: &Path, dialect: Dialect) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::children(dir)?;
    paths.retain(|path| {
        let name = fs::file_name(path);
        let applies = match (split(&name), dialect) {
            (None, _) => false,
            (Some((_, extension)), Dialect::Terraform) => extension.starts_with(".tf"),
            (Some((stem, extension)), Dialect::OpenTofu) => {
                let preferred = stem.to_owned() + &extension.replace(".tf", ".tofu");
                preferred == name || !dir.join(preferred).exists()
            }
        };
        applies && !path.is_dir()
    });
    paths.sort_by_cached_key(|path| is_override(&fs::file_name(path)));
    Ok(paths)
}

/// Whether a module has configuration for OpenTofu, and none for Terraform.
pub fn is_for_tofu_alone(dir: &Path) -> bool {
    let has_files = |dialect| paths(dir, dialect).is_ok_and(|paths| !paths.is_empty());
    !has_files(Dialect::Terraform) && has_files(Dialect::OpenTofu)
}

pub fn is_tofu_file(name: &str) -> bool {
    split(name).is_some_and(|(_, extension)| extension.starts_with(".tofu"))
}

/// Whether either engine would read a file of this name.
pub fn is_configuration(name: &str) -> bool {
    split(name).is_some()
}

fn split(name: &str) -> Option<(&str, &'static str)> {
    [".tf", ".tf.json", ".tofu", ".tofu.json"]
        .into_iter()
        .find_map(|extension| Some((name.strip_suffix(extension)?, extension)))
        .filter(|_| !name.starts_with('.'))
}

fn is_override(name: &str) -> bool {
    split(name).is_some_and(|(stem, _)| stem == "override" || stem.ends_with("_override"))
}
