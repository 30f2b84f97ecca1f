//! Finds and reads the configuration files of one module directory.

use std::{borrow::Cow, io, path::Path};

use super::hcl::{self, Body, Expr, Problem};
use crate::fs;

const BADLY_SAVED: &str = "Invalid encoding";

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

#[derive(Debug)]
pub struct Source {
    pub name: String,
    syntax: Syntax,
    /// Without a byte-order mark, and with line feeds for line ends.
    pub text: String,
    /// What could be read before `problem`.
    pub body: Body,
    pub problem: Option<Problem>,
}

impl Source {
    pub fn new(name: String, content: &[u8], syntax: Syntax) -> Self {
        let text = String::from_utf8_lossy(fs::without_bom(content));
        let repaired = matches!(text, Cow::Owned(_));
        let text = text.replace("\r\n", "\n");
        let whole = |read: Result<Body, Problem>| match read {
            Ok(body) => (body, None),
            Err(problem) => (Body::default(), Some(problem)),
        };
        let badly_saved = |detail| whole(Err(Problem::new(0, BADLY_SAVED, detail)));
        let (body, problem) = match (content, syntax) {
            ([0xff, 0xfe, ..] | [0xfe, 0xff, ..], _) => {
                badly_saved("The file is UTF-16; save it as UTF-8.")
            }
            (_, Syntax::Json) => whole(hcl::read_json(&text)),
            (_, Syntax::JsonValues) => whole(hcl::read_json_values(&text)),
            // One comment would swallow such a file whole.
            _ if text.contains('\r') && !text.contains('\n') => {
                badly_saved("The file's lines end in CR alone; save it with LF or CRLF.")
            }
            (_, Syntax::Native) => hcl::read_native(&text, repaired),
        };
        Self {
            name,
            syntax,
            text,
            body,
            problem,
        }
    }

    fn load(path: &Path) -> Self {
        let name = file_name(path).into_owned();
        let syntax = if name.ends_with(".json") {
            Syntax::Json
        } else {
            Syntax::Native
        };
        match std::fs::read(path) {
            Ok(content) => Self::new(name, &content, syntax),
            Err(error) => Self {
                problem: Some(Problem::new(0, "Unreadable file", format!("{error}."))),
                ..Self::new(name, b"", syntax)
            },
        }
    }

    pub fn is_json(&self) -> bool {
        self.syntax != Syntax::Native
    }

    /// What is wrong with a file that no engine would read as its author meant it.
    pub fn badly_saved(&self) -> Option<String> {
        let problem = self.problem.as_ref()?;
        (problem.summary == BADLY_SAVED).then(|| self.describe(problem))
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

/// The files in the order of loading: by name, with overrides last. Each is read when it is reached.
pub fn sources(dir: &Path, dialect: Dialect) -> io::Result<impl Iterator<Item = Source> + use<>> {
    let mut paths = fs::children(dir)?;
    paths.retain(|path| {
        let name = file_name(path);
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
    paths.sort_by_cached_key(|path| is_override(&file_name(path)));
    Ok(paths.into_iter().map(|path| Source::load(&path)))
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

fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}
