//! The engines and mirrors that `scripts/tools` installs, and scripted stand-ins.

use std::{
    env,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Terraform,
    OldTerraform,
    Tofu,
}

impl Engine {
    pub const ALL: [Self; 3] = [Self::Terraform, Self::OldTerraform, Self::Tofu];
    /// The newest of each product.
    pub const BOTH: [Self; 2] = [Self::Terraform, Self::Tofu];

    pub fn path(self) -> PathBuf {
        tool(match self {
            Self::Terraform => "bin/terraform",
            Self::OldTerraform => "bin/terraform-1.5",
            Self::Tofu => "bin/tofu",
        })
    }

    /// The registry that its provider addresses default to.
    pub fn host(self) -> &'static str {
        match self {
            Self::Tofu => "registry.opentofu.org",
            _ => "registry.terraform.io",
        }
    }
}

/// Something in the tools directory, such as `bin/grpcurl`, `mirror` or `terraformrc`.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let tools = env::var_os("PROVISIONERD_TOOLS")
        .map_or_else(|| cache.join("provisionerd-tools"), PathBuf::from);
    let path = tools.join(name);
    assert!(
        path.exists(),
        "{} is missing; `scripts/tools` installs it",
        path.display()
    );
    path
}

/// Writes an executable file. A child does the writing: a descriptor of ours could be copied by
/// another test's fork, and the file would then be "busy".
pub fn script(path: &Path, text: &str) -> PathBuf {
    let mut writer = Command::new("sh")
        .args(["-c", r#"cat >"$0" && chmod +x "$0""#])
        .arg(path)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    writer
        .stdin
        .take()
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
    assert!(writer.wait().unwrap().success());
    path.to_owned()
}

/// An engine that does nothing, but for `cases`: arms of a shell `case` on the subcommand. They
/// can use `$HERE`, which is `dir`, and `save`, which writes a state.
pub fn fake_engine(dir: &Path, cases: &str) -> PathBuf {
    let text = format!(
        r#"#!/bin/sh
HERE='{}'
save() {{ echo '{{"version":4,"serial":1,"lineage":"fake","resources":[]}}' >terraform.tfstate; }}
case $1 in
{cases}
version) echo '{{"terraform_version":"1.9.0","terraform_outdated":false}}' ;;
show) echo '{{"format_version":"1.2"}}' ;;
graph) echo 'digraph {{}}' ;;
apply) save ;;
esac
"#,
        dir.display()
    );
    script(&dir.join("fake-engine"), &text)
}
