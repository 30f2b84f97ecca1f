//! Collects what is wrong with a daemon's settings, so that one start reports all of it.

use url::Url;

use super::failure::Failure;

#[derive(Default)]
pub struct Problems(pub Vec<String>);

impl Problems {
    pub fn add(&mut self, problem: String) {
        self.0.push(problem);
    }

    pub fn take<T>(&mut self, checked: Result<T, Vec<String>>) -> Option<T> {
        match checked {
            Ok(value) => return Some(value),
            Err(found) => self.0.extend(found),
        }
        None
    }

    pub fn take_one<T>(&mut self, checked: Result<T, String>) -> Option<T> {
        self.take(checked.map_err(|problem| vec![problem]))
    }

    /// The settings of a subcommand, if nothing is wrong.
    pub fn verdict<T>(self, subcommand: &str, settings: Option<T>) -> Result<T, Failure> {
        let message = match (&self.0[..], settings) {
            ([], Some(settings)) => return Ok(settings),
            ([only], _) => only.clone(),
            (all, _) => format!("{} settings are wrong:\n  {}", all.len(), all.join("\n  ")),
        };
        Err(Failure::usage(message).hint(format!(
            "`provisionerd {subcommand} --help` lists the settings and their variables"
        )))
    }
}

/// The problem does not repeat the URL, which may hold a password.
pub fn web_url(flag: &str, text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| format!("{flag}: write a URL that starts with https:// or http://"))
}
