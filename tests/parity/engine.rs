//! An engine under test, as it describes itself.

use std::{
    env, fmt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use serde::Deserialize;
use tempfile::NamedTempFile;

use crate::{case::Case, support::*};

/// A mirror with the provider in `probe/`, as `example.test/tests/probe`.
static PROBE_MIRROR: LazyLock<PathBuf> = LazyLock::new(|| {
    let mirror = Path::new(env!("CARGO_TARGET_TMPDIR")).join("probe-mirror");
    let platform = env::consts::ARCH
        .replace("x86_64", "amd64")
        .replace("aarch64", "arm64");
    let package = mirror.join(format!("example.test/tests/probe/1.0.0/linux_{platform}"));
    let built = Command::new("go")
        .args(["build", "-buildvcs=false", "-ldflags=-s -w", "-o"])
        .arg(package.join("terraform-provider-probe_v1.0.0"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parity/probe"))
        .status();
    assert!(built.expect("this suite needs Go 1.24 or later").success());
    mirror
});

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub enum Product {
    Terraform,
    OpenTofu,
}

pub struct Program {
    path: PathBuf,
    pub product: Product,
    version: String,
    settings: NamedTempFile,
}

/// The engines to test with.
pub fn paths() -> Vec<PathBuf> {
    match env::var_os("PARITY_ENGINES") {
        Some(list) => env::split_paths(&list).collect(),
        None => Engine::ALL.map(Engine::path).into(),
    }
}

impl Program {
    pub fn at(path: PathBuf) -> Self {
        let settings = NamedTempFile::new().unwrap();
        // With older providers beside the newest, it shows whether a lock file was obeyed.
        let mirrors = [tool("mirror"), tool("mirror-old"), PROBE_MIRROR.clone()]
            .map(|path| format!("filesystem_mirror {{\npath = {path:?}\n}}\n"));
        fs_err::write(
            &settings,
            format!("provider_installation {{\n{}}}\n", mirrors.concat()),
        )
        .unwrap();

        let output = isolated(&path, settings.path())
            .arg("version")
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let (product, version) = match text.lines().next().and_then(|it| it.split_once(" v")) {
            Some(("Terraform", version)) => (Product::Terraform, version.into()),
            Some(("OpenTofu", version)) => (Product::OpenTofu, version.into()),
            _ => panic!("{path:?} is no engine: {text}"),
        };
        Self {
            path,
            product,
            version,
            settings,
        }
    }

    pub fn command(&self) -> Command {
        isolated(&self.path, self.settings.path())
    }

    /// A daemon with the same program and CLI configuration.
    pub fn daemon(&self, setup: Setup) -> Setup {
        let setup = setup.engine_at(self.path.clone());
        setup.env("TF_CLI_CONFIG_FILE", self.settings.path())
    }

    pub fn registry(&self) -> &'static str {
        match self.product {
            Product::Terraform => Engine::Terraform.host(),
            Product::OpenTofu => Engine::Tofu.host(),
        }
    }

    /// Such an engine reads the variables again for a saved plan, and wants the same values.
    pub fn applies_with_variables(&self) -> bool {
        let first = match self.product {
            Product::Terraform => "1.10",
            Product::OpenTofu => "1.11",
        };
        numbers(&self.version) >= numbers(first)
    }

    pub fn cannot_run(&self, case: &Case) -> Option<String> {
        match case.needs.as_ref()?.get(&self.product) {
            None => Some(format!("it is not for {:?}", self.product)),
            Some(first) if numbers(&self.version) < numbers(first) => {
                Some(format!("it needs {first}"))
            }
            Some(_) => None,
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.product, self.version)
    }
}

fn isolated(program: &Path, settings: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", env::var_os("PATH").unwrap_or_default())
        .env("HOME", "/nonexistent")
        .env("CHECKPOINT_DISABLE", "1")
        .env("TF_CLI_CONFIG_FILE", settings)
        .stdin(Stdio::null());
    command
}

fn numbers(version: &str) -> Vec<u32> {
    let release = version.split('-').next().unwrap();
    release.split('.').map(|it| it.parse().unwrap()).collect()
}
