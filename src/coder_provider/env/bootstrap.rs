//! The scripts that download and start an agent, which templates get as `coder_agent.init_script`.
//!
//! The provider fills in `${ACCESS_URL}` and `${AUTH_TYPE}`. Templates wrap the result in
//! `sh -c '...'` or a PowerShell here-string and rewrite loopback names in it, so our scripts hold
//! neither a single quote nor such a name.
//!
//! Another text can replace a workspace's machine. So a workspace that Coder's provisioner may
//! build too gets Coder's text, which is read from the server or the state.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::LazyLock,
};

use regex_lite::Regex;
use serde::Deserialize;

use crate::{limits, proto::Resource, terraform::values::Instances};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Platform {
    pub os: &'static str,
    pub arch: &'static str,
}

impl Platform {
    pub fn all() -> impl Iterator<Item = Self> {
        let of = |os, all: &'static [_]| all.iter().map(move |&arch| Self { os, arch });
        (of("linux", &["amd64", "arm64", "armv7"]))
            .chain(of("darwin", &["amd64", "arm64"]))
            .chain(of("windows", &["amd64", "arm64"]))
    }

    fn named(os: &str, arch: &str) -> Option<Self> {
        Self::all().find(|it| (it.os, it.arch) == (os, arch))
    }

    fn own_script(self) -> Script {
        let text = match self.os {
            "linux" => include_str!("linux.sh"),
            "darwin" => include_str!("darwin.sh"),
            _ => include_str!("windows.ps1"),
        };
        Script(text.replace("@ARCH@", self.arch))
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.arch)
    }
}

/// A script with its two placeholders.
#[derive(Clone, Debug, PartialEq)]
pub struct Script(String);

impl Script {
    /// Puts the placeholders back into a finished script. The script itself tells what they became,
    /// so this holds also after the deployment's URL has changed.
    pub fn from_finished(text: &str) -> Option<Self> {
        static URL: LazyLock<Regex> = LazyLock::new(|| assignment("URL", r#"https?://[^\s"]+/"#));
        static AUTH: LazyLock<Regex> = LazyLock::new(|| assignment("AUTH", "[a-z-]+"));
        if text.len() > limits::CODER_AGENT_SCRIPT || text.contains('\0') || !AUTH.is_match(text) {
            return None;
        }
        let url = &URL.captures(text)?[2];
        let text = AUTH.replace_all(text, "${1}$${AUTH_TYPE}");
        Some(Self(text.replace(url, "${ACCESS_URL}")))
    }
}

/// Matches where sh or PowerShell sets one of the agent's variables.
fn assignment(name: &str, value: &str) -> Regex {
    Regex::new(&format!(r#"(CODER_AGENT_{name} *= *"?)({value})"#)).expect("the pattern is valid")
}

/// Each platform's script as a Coder server has it, or why it gave none.
pub type Offered = BTreeMap<Platform, Result<Script, String>>;

/// The scripts of one workspace. By default they are our own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scripts {
    offered: Offered,
    in_state: BTreeMap<Platform, Script>,
}

impl Scripts {
    pub fn of_server(offered: Offered) -> Self {
        let in_state = BTreeMap::new();
        Self { offered, in_state }
    }

    /// Notes the scripts that the workspace's agents have. An encrypted state tells of none.
    pub fn read_state(&mut self, state: &[u8]) {
        #[derive(Deserialize)]
        struct Agent {
            os: String,
            arch: String,
            init_script: String,
        }
        if self.offered.is_empty() {
            return;
        }
        let instances = Instances::from_state(state).unwrap_or_default();
        let agents = instances.as_slice().iter();
        let scripts = agents
            .filter(|it| it.type_name == "coder_agent")
            .filter_map(|it| {
                let agent: Agent = serde_json::from_str(it.values.as_ref()?.get()).ok()?;
                let platform = Platform::named(&agent.os, &agent.arch)?;
                Some((platform, Script::from_finished(&agent.init_script)?))
            });
        self.in_state = scripts.collect();
    }

    /// The variable's name and the script, for each platform.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        Platform::all().map(|platform| {
            let name = format!("CODER_AGENT_SCRIPT_{}_{}", platform.os, platform.arch);
            (name, self.choose(platform).0)
        })
    }

    fn choose(&self, platform: Platform) -> Script {
        let own = platform.own_script();
        match (self.offered.get(&platform), self.in_state.get(&platform)) {
            (_, Some(held)) if *held == own => own,
            (Some(Ok(script)), _) | (_, Some(script)) => script.clone(),
            _ => own,
        }
    }

    /// One warning for each platform on which an agent is newly given our script for want of Coder's.
    pub fn warnings(&self, resources: &[Resource]) -> Vec<String> {
        let agents = resources.iter().flat_map(|resource| &resource.agents);
        let used = agents.filter_map(|it| Platform::named(&it.operating_system, &it.architecture));
        let new: BTreeSet<_> = used.filter(|it| !self.in_state.contains_key(it)).collect();
        let warning = |platform| {
            let cause = self.offered.get(&platform)?.as_ref().err()?;
            Some(format!(
                "An agent on {platform} gets provisionerd's own bootstrap script, as Coder gave \
                 none ({cause}). If Coder's provisioner builds this workspace too, what holds \
                 `init_script` may be replaced"
            ))
        };
        new.into_iter().filter_map(warning).collect()
    }
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn our_scripts_are_recognised_whatever_was_filled_in() {
        for own in Platform::all().map(Platform::own_script) {
            for (url, auth) in [
                ("https://token/", "token"),
                ("http://[::1]:3000/", "aws-instance-identity"),
            ] {
                let finished = own
                    .0
                    .replace("${ACCESS_URL}", url)
                    .replace("${AUTH_TYPE}", auth);
                assert_eq!(Script::from_finished(&finished).as_ref(), Some(&own));
            }
        }
    }

    /// States hold these texts. A change replaces machines, and hides whose script a state has.
    #[test]
    fn our_scripts_keep_their_text() {
        let all: String = Platform::all().map(|it| it.own_script().0).collect();
        assert_eq!(
            hex::encode(Sha256::digest(all)),
            "179b15e9f2963943b0ab04efe8b3ea4659acb0158a2d650cb9d104d11dfdf899"
        );
    }
}
