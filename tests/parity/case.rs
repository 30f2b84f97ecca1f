//! The corpus: a directory for each case, with its `case.json`.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use flate2::write::GzEncoder;
use serde::Deserialize;

use crate::{engine::Product, support::*};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    #[serde(skip)]
    pub name: String,
    /// The products that can run it, each with its first such version. None means all.
    pub needs: Option<BTreeMap<Product, String>>,
    /// The version that the lock file pins for each provider, such as `hashicorp/null`.
    #[serde(default)]
    lock: BTreeMap<String, String>,
    /// Whether the state is kept by an `http` backend.
    #[serde(default)]
    pub backend: bool,
    pub steps: Vec<Step>,
}

/// One plan and its apply. A new option is a field here, a flag in `plain.rs`, and a field of a
/// request in `served.rs`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// A directory of the case, if not `template`.
    template: Option<String>,
    #[serde(default)]
    pub root_directory: String,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub backend_config: BTreeMap<String, String>,
    pub terraform_workspace: Option<String>,
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// Files of the case, outside its template.
    #[serde(default)]
    pub variable_files: Vec<String>,
    #[serde(default)]
    pub destroy: bool,
    #[serde(default)]
    pub refresh_only: bool,
    #[serde(default)]
    pub skip_refresh: bool,
    #[serde(default)]
    pub targets: Vec<String>,
    #[serde(default)]
    pub replace: Vec<String>,
    pub parallelism: Option<i32>,
    /// Whether our plan is saved, and applied by another session. The plain engine's always is.
    #[serde(default)]
    pub saved: bool,
    /// The flags of the daemon that saves it, and of another that applies it.
    pub daemons: Option<[Vec<String>; 2]>,
    /// Without it, a mistake in a case would fail on both sides, and so agree.
    pub expect: Verdict,
    /// Text that both sides must show, such as the reason of a failure.
    pub prints: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Changes,
    NoChanges,
    PlanFails,
    ApplyFails,
}

pub fn corpus() -> Vec<Case> {
    let mut names: Vec<String> = match env::var("PARITY_CASES") {
        Ok(list) => list.split(':').map(String::from).collect(),
        Err(_) => (fs_err::read_dir(testdata("parity")).unwrap())
            .map(Result::unwrap)
            .filter(|entry| entry.path().is_dir())
            .map(|entry| entry.file_name().into_string().unwrap())
            .collect(),
    };
    names.sort();
    assert!(!names.is_empty());
    names.into_iter().map(Case::read).collect()
}

impl Case {
    fn read(name: String) -> Self {
        let text = fs_err::read(testdata("parity").join(&name).join("case.json")).unwrap();
        let case: Self =
            serde_json::from_slice(&text).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(!case.steps.is_empty(), "{name} has no steps");
        for step in &case.steps {
            let fails = matches!(step.expect, Verdict::PlanFails | Verdict::ApplyFails);
            assert!(
                !fails || step.prints.is_some(),
                "{name}: a step that fails must say what it prints"
            );
        }
        Self { name, ..case }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        testdata("parity").join(&self.name).join(name)
    }

    /// Makes `dir` a fresh copy of the step's template, with the lock file.
    pub fn check_out(&self, step: &Step, registry: &str, dir: &Path) {
        let template = self.path(step.template.as_deref().unwrap_or("template"));
        assert!(template.is_dir(), "{template:?} is missing");
        provisionerd::internals::fs::remove_all(dir).unwrap();
        for file in files_under(&template) {
            let copy = dir.join(file.strip_prefix(&template).unwrap());
            fs_err::create_dir_all(copy.parent().unwrap()).unwrap();
            fs_err::copy(file, copy).unwrap();
        }
        if self.path("download").exists() {
            fs_err::write(dir.join("download.tf"), self.serve_module()).unwrap();
        }
        if !self.lock.is_empty() {
            // It has no hashes, as those depend on the platform and on who built the provider.
            let pin = |(source, version)| {
                format!("provider \"{registry}/{source}\" {{\n  version = \"{version}\"\n}}\n")
            };
            let text: String = self.lock.iter().map(pin).collect();
            fs_err::write(dir.join(&step.root_directory).join(LOCK_FILE), text).unwrap();
        }
    }

    /// Serves the directory `download`, and returns the block that calls it.
    fn serve_module(&self) -> String {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
        tar.append_dir_all(".", self.path("download")).unwrap();
        let packed = tar.into_inner().unwrap().finish().unwrap();
        let port = web::serve(None, move |_| (200, packed.clone()));
        format!("module \"download\" {{ source = \"http://127.0.0.1:{port}/m.tar.gz\" }}")
    }
}

pub const LOCK_FILE: &str = ".terraform.lock.hcl";
