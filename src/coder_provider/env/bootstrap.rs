//! The scripts that download and start an agent, which templates get as `coder_agent.init_script`.
//!
//! The provider fills in `${ACCESS_URL}` and `${AUTH_TYPE}`. Templates wrap the result in
//! `sh -c '...'` or a PowerShell here-string and rewrite loopback names in it, so the scripts hold
//! neither a single quote nor such a name.

const SCRIPTS: [(&str, &[&str], &str); 3] = [
    (
        "linux",
        &["amd64", "arm64", "armv7"],
        include_str!("linux.sh"),
    ),
    ("darwin", &["amd64", "arm64"], include_str!("darwin.sh")),
    ("windows", &["amd64", "arm64"], include_str!("windows.ps1")),
];

/// The variable's name and the script, for each platform.
pub fn scripts() -> impl Iterator<Item = (String, String)> {
    SCRIPTS.into_iter().flat_map(|(os, architectures, script)| {
        architectures.iter().map(move |arch| {
            let name = format!("CODER_AGENT_SCRIPT_{os}_{arch}");
            (name, script.replace("@ARCH@", arch))
        })
    })
}
