//! Addresses of resource instances, such as `module.a["x"].data.b.c[0]`.

use std::fmt::Write;

use serde::Deserialize;

/// The order is the engine's: data sources come first.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Data,
    Managed,
    #[serde(other)]
    Other,
}

/// An instance key as state stores it. The order is the engine's: numbers come first.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd)]
#[serde(untagged)]
pub enum Key {
    Index(i64),
    Name(String),
}

impl Key {
    /// Appends the key in brackets, spelled as the engine spells it.
    pub fn append_to(&self, address: &mut String) {
        let _ = match self {
            Self::Index(index) => write!(address, "[{index}]"),
            Self::Name(name) => write!(address, "[\"{}\"]", escape(name)),
        };
    }
}

fn escape(name: &str) -> String {
    let mut escaped = String::with_capacity(name.len());
    for c in name.chars() {
        let _ = match c {
            '\n' | '\r' | '\t' | '"' | '\\' => write!(escaped, "{}", c.escape_default()),
            _ if is_printable(c) => escaped.write_char(c),
            ..='\u{ffff}' => write!(escaped, "\\u{:04x}", u32::from(c)),
            _ => write!(escaped, "\\U{:08x}", u32::from(c)),
        };
    }
    escaped.replace("${", "$${").replace("%{", "%%{")
}

/// Whether Go's `unicode.IsPrint` holds. Rust's `Debug` escapes the same categories, and also a
/// combining mark, unless another character precedes it.
fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_ascii_control();
    }
    format!("a{c}").escape_debug().count() == 2
}

/// One name of a dotted path, with the key that follows it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Step<'a> {
    pub name: &'a str,
    /// What stands between the brackets, less the quotes, still escaped.
    pub key: Option<&'a str>,
    /// The path from its start up to and including this step.
    pub path: &'a str,
}

/// The steps of a dotted path, as far as it is well formed.
pub fn steps(text: &str) -> impl Iterator<Item = Step<'_>> {
    let mut unread = Some(text);
    std::iter::from_fn(move || {
        let rest = unread.take()?;
        let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        if name.is_empty() || name.contains([']', '"', ' ']) {
            return None;
        }
        let (key, rest) = match rest.strip_prefix('[') {
            Some(inside) => split_key(inside).map(|(key, rest)| (Some(key), rest))?,
            None => (None, rest),
        };
        unread = rest.strip_prefix('.');
        let path = &text[..text.len() - rest.len()];
        Some(Step { name, key, path })
    })
}

/// Splits what follows an opening bracket into the key and what follows the closing one.
fn split_key(inside: &str) -> Option<(&str, &str)> {
    if let Some(quoted) = inside.strip_prefix('"') {
        let (key, rest) = split_quoted(quoted)?;
        return Some((key, rest.strip_prefix(']')?));
    }
    inside
        .split_once(']')
        .filter(|(digits, _)| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit()))
}

/// Splits what follows an opening quote around the closing one. A backslash escapes.
pub(super) fn split_quoted(text: &str) -> Option<(&str, &str)> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.as_bytes().get(at..)?)?;
        if text.as_bytes()[at] == b'"' {
            return Some((&text[..at], &text[at + 1..]));
        }
        at += 2;
    }
}

/// A parsed address. Variables, locals and outputs parse too, with `var`, `local` or `output` as
/// their type.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Address<'a> {
    /// The module calls, outermost first.
    pub modules: Vec<Step<'a>>,
    pub mode: Mode,
    pub type_name: &'a str,
    pub name: &'a str,
    pub key: Option<&'a str>,
}

impl<'a> Address<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut steps = steps(text);
        let mut modules = Vec::new();
        let bare = |step: Step<'a>| step.key.is_none().then_some(step.name);
        let mut word = bare(steps.next()?)?;
        while word == "module" {
            modules.push(steps.next()?);
            word = bare(steps.next()?)?;
        }
        let (mode, type_name) = match word {
            "data" => (Mode::Data, bare(steps.next()?)?),
            _ => (Mode::Managed, word),
        };
        let Step { name, key, path } = steps.next()?;
        (path.len() == text.len()).then_some(Self {
            modules,
            mode,
            type_name,
            name,
            key,
        })
    }

    /// The address without instance keys, which names the block in the graph.
    pub fn label(&self) -> String {
        let mut words = Vec::new();
        for module in &self.modules {
            words.extend(["module", module.name]);
        }
        words.extend((self.mode == Mode::Data).then_some("data"));
        words.extend([self.type_name, self.name]);
        words.join(".")
    }

    /// The module part with its keys; empty at the root.
    pub fn module_path(&self) -> &'a str {
        self.modules.last().map_or("", |module| module.path)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn brackets_and_quotes_inside_keys_are_text() {
        let text = r#"module.a["x\"].y[0"].module.b.data.t.n[12]"#;
        let address = Address::parse(text).unwrap();
        assert_eq!(address.label(), "module.a.module.b.data.t.n");
        assert_eq!(address.module_path(), r#"module.a["x\"].y[0"].module.b"#);
        assert_eq!((address.mode, address.key), (Mode::Data, Some("12")));
    }

    #[test]
    fn keywords_may_be_names() {
        let address = Address::parse("module.module.module.data.t.module").unwrap();
        assert_eq!(address.module_path(), "module.module.module.data");
        assert_eq!((address.mode, address.name), (Mode::Managed, "module"));
    }

    #[test]
    fn refuses_what_is_no_address() {
        let texts =
            r#"a a. .b a.b. a.b.c a[0].b a.b[ a.b[] a.b[x] a.b["x] a.b[0]c module.m data.t"#;
        for text in texts.split(' ').chain([""]) {
            assert_eq!(Address::parse(text), None, "{text}");
        }
    }

    #[test]
    fn spells_keys_as_the_engine_does() {
        let mut address = String::new();
        Key::Name("é\u{301}'\"\\\n${a}%{b}$\u{1}\u{a0}\u{e0001}".into()).append_to(&mut address);
        let expected = "[\"é\u{301}'\\\"\\\\\\n$${a}%%{b}$\\u0001\\u00a0\\U000e0001\"]";
        assert_eq!(address, expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_key_changes_the_label(outer in r#"[\]\[".\\é${a]{0,8}"#, inner in any::<String>()) {
            let mut text = "module.m".to_owned();
            Key::Name(outer).append_to(&mut text);
            let module = text.clone();
            text.push_str(".t.n");
            Key::Name(inner).append_to(&mut text);
            let address = Address::parse(&text).unwrap();
            prop_assert_eq!(address.label(), "module.m.t.n");
            prop_assert_eq!(address.module_path(), module);
        }

        #[test]
        fn a_label_is_its_own_label(text in r#"((module|data|é|a)(\[0\]|\["|"\]|\\)?\.?){0,6}"#) {
            if let Some(address) = Address::parse(&text) {
                let label = address.label();
                prop_assert_eq!(Address::parse(&label).unwrap().label(), label.as_str());
            }
        }
    }
}
