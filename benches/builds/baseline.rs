//! The engine run without the daemon, on the same template and mirror.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

use crate::{measure::Cost, support::*};

const INIT: &str = "init -no-color -input=false -json";
const PLAN: &str = "plan -no-color -input=false -json -refresh=true -out=terraform.tfplan";
const APPLY: &str = "apply -no-color -auto-approve -input=false -json terraform.tfplan";
const VERSION: &str = "version -json";

/// The commands of one workspace build by Coder's provisioner.
const CODER: [&str; 12] = [
    VERSION,
    VERSION,
    INIT,
    VERSION,
    PLAN,
    "show -json -no-color terraform.tfplan",
    VERSION,
    APPLY,
    VERSION,
    "show -json -no-color",
    VERSION,
    "graph -type=plan",
];

pub struct Baseline {
    archive: Vec<u8>,
    variables: Vec<VariableValue>,
    plugin_cache: TempDir,
    prepared: TempDir,
}

impl Baseline {
    pub fn new(archive: Vec<u8>, variables: Vec<VariableValue>) -> Self {
        let [plugin_cache, prepared] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let baseline = Self {
            archive,
            variables,
            plugin_cache,
            prepared,
        };
        baseline.unpack(baseline.prepared.path());
        baseline.run(baseline.prepared.path(), baseline.plugin_cache.path(), INIT);
        baseline
    }

    /// In a fresh directory, with a plugin cache that is filled or empty.
    pub fn as_coder(&self, warm: bool) -> Cost {
        let [dir, empty] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let cache = if warm { &self.plugin_cache } else { &empty };
        self.unpack(dir.path());
        Cost::of_own(|| {
            CODER
                .iter()
                .for_each(|command| self.run(dir.path(), cache.path(), command))
        })
    }

    /// Plan and apply from no state, in a directory where init has run.
    pub fn bare(&self) -> Cost {
        let dir = self.prepared.path();
        let cost = Cost::of_own(|| {
            [PLAN, APPLY]
                .iter()
                .for_each(|command| self.run(dir, self.plugin_cache.path(), command))
        });
        fs::remove_file(dir.join("terraform.tfstate")).unwrap();
        cost
    }

    fn unpack(&self, dir: &Path) {
        tar::Archive::new(&self.archive[..]).unpack(dir).unwrap();
    }

    fn run(&self, dir: &Path, plugin_cache: &Path, command: &str) {
        let variables = self.variables.iter().filter(|_| command == PLAN);
        let output = Command::new(Engine::Terraform.path())
            .args(command.split(' '))
            .args(variables.map(|variable| format!("-var={}={}", variable.name, variable.value)))
            .current_dir(dir)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", "/nonexistent")
            .env("CHECKPOINT_DISABLE", "1")
            .env("TF_CLI_CONFIG_FILE", tool("terraformrc"))
            .env("TF_PLUGIN_CACHE_DIR", plugin_cache)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{command}: {}",
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        );
    }
}
