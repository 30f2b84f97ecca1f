//! Reads a file of `NAME=VALUE` lines, as Docker and dotenv libraries do. Nothing is expanded.

/// A name, and its value if it has one.
type Entry<'a> = (&'a str, Option<&'a str>);

/// The error is a line's number and its mistake.
pub fn parse(text: &str) -> Result<Vec<Entry<'_>>, (usize, &'static str)> {
    let lines = (1..).zip(text.lines().map(str::trim));
    lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| entry(line).map_err(|mistake| (number, mistake)))
        .collect()
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

fn entry(line: &str) -> Result<Entry<'_>, &'static str> {
    let line = line.strip_prefix("export ").unwrap_or(line);
    let (name, value) = match line.split_once('=') {
        Some((name, value)) => (name.trim(), Some(unquoted(value.trim())?)),
        None => (line.trim(), None),
    };
    if is_name(name) {
        Ok((name, value))
    } else {
        Err("a line is written NAME=VALUE")
    }
}

fn unquoted(value: &str) -> Result<&str, &'static str> {
    match value.chars().next() {
        Some(quote @ ('"' | '\'')) => (value[1..].strip_suffix(quote))
            .ok_or("a value that begins with a quote must end its line with one"),
        _ => Ok(value),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn values_stay_as_they_are_written() {
        let text = "# keys\r\n\r\nexport A=\"a 'b' $c\"\r\n B = x=y # z\nC=\nD\n";
        let expected = [
            ("A", Some("a 'b' $c")),
            ("B", Some("x=y # z")),
            ("C", Some("")),
            ("D", None),
        ];
        assert_eq!(parse(text).unwrap(), expected);
        for wrong in ["\nA=\"", "\nA='x\ny'", "\nA B=1", "\n=1"] {
            assert_eq!(parse(wrong).unwrap_err().0, 2, "{wrong}");
        }
    }
}
