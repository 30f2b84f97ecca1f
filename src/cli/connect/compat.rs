//! The conventions of Coder's command line, on which existing deployments rely.

use std::{env, ffi::OsString};

/// Turns `provisioner start` and the Helm chart's `provisionerd start` into `connect`.
///
/// The arguments begin with the program's name.
pub fn translate(mut args: Vec<OsString>) -> Vec<OsString> {
    if let [_, noun, verb, ..] = &args[..]
        && (noun == "provisioner" || noun == "provisionerd")
        && verb == "start"
    {
        args.splice(1..3, ["connect".into()]);
    }
    args
}

/// A flag's variable: `PROVISIONERD_CODER_{ours}`, unless only `CODER_{theirs}` has a value.
pub fn variable(ours: &str, theirs: &str) -> String {
    let (ours, theirs) = (
        format!("PROVISIONERD_CODER_{ours}"),
        format!("CODER_{theirs}"),
    );
    let has_value = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    if has_value(&theirs) && !has_value(&ours) {
        theirs
    } else {
        ours
    }
}

/// The items of a list flag. Commas divide them, except between double quotes, as in CSV.
pub fn items(values: &[String]) -> Vec<String> {
    let mut items = Vec::new();
    for value in values {
        let (mut item, mut quoted) = (String::new(), false);
        let mut chars = value.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '"' if quoted && chars.next_if_eq(&'"').is_some() => item.push('"'),
                '"' if quoted || item.trim().is_empty() => quoted = !quoted,
                ',' if !quoted => items.push(std::mem::take(&mut item)),
                c => item.push(c),
            }
        }
        items.push(item);
    }
    let trimmed = items.iter().map(|item| item.trim().to_owned());
    trimmed.filter(|item| !item.is_empty()).collect()
}

/// A flag's text, unless it is blank. Secrets made from files tend to end in a newline.
pub fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_start_command_is_translated() {
        for (before, after) in [
            ("x provisionerd start", "x connect"),
            ("x provisioner start --name start", "x connect --name start"),
            ("x provisioner list", "x provisioner list"),
            ("x apply provisioner start", "x apply provisioner start"),
            ("x", "x"),
        ] {
            let args = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
            assert_eq!(translate(args(before)), args(after));
        }
    }

    #[test]
    fn lists_are_split_outside_quotes() {
        let values = [r#"a=1, "b=2,""3""",,"#.to_owned(), "c={\"k\":1}\r\n".into()];
        assert_eq!(items(&values), ["a=1", "b=2,\"3\"", "c={\"k\":1}"]);
    }
}
