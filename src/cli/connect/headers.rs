//! Extra HTTP headers, from flags and from a command. Their values are taken for secrets.

use std::process::Stdio;

use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::{process::Command, time::timeout};
use url::Url;

use crate::{limits, text};

/// A header value that `Debug` does not show.
pub fn secret(value: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub fn parse(pairs: impl IntoIterator<Item = impl AsRef<str>>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (pair, number) in pairs.into_iter().zip(1..) {
        let header = pair.as_ref().split_once('=').and_then(|(name, value)| {
            Some((
                HeaderName::try_from(name.trim()).ok()?,
                secret(value.trim())?,
            ))
        });
        let (name, value) = header.ok_or(format!("header {number} is not a valid NAME=VALUE"))?;
        headers.try_append(name, value).map_err(|e| e.to_string())?;
    }
    Ok(headers)
}

/// Runs a shell command that prints one `NAME=VALUE` a line.
pub async fn from_command(command: &str, url: &Url) -> Result<HeaderMap, String> {
    let run = async {
        let child = Command::new("sh")
            .args(["-c", command])
            .env("CODER_URL", url.as_str().trim_end_matches('/'))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| format!("cannot run sh: {error}"))?;
        let output = (timeout(limits::HEADER_COMMAND, child.wait_with_output()).await)
            .map_err(|_| format!("it did not end within {:?}", limits::HEADER_COMMAND))?
            .map_err(|error| error.to_string())?;
        if !output.status.success() {
            return Err(format!("it ended with {}", output.status));
        }
        let text = text::decode(&output.stdout);
        parse(text.lines().filter(|line| !line.trim().is_empty()))
    };
    (run.await).map_err(|problem| format!("--header-command: {problem}"))
}
