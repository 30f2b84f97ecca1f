//! The engine run without the daemon, on the same template and mirror.

use std::{fs, path::Path, process::Command};

use provisionerd::internals::template::{Folders, pack};
use tempfile::TempDir;

use crate::{measure::Cost, support::*, workload::World};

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

pub struct Baseline<'a> {
    /// The template, with its lock file.
    pub archive: Vec<u8>,
    world: &'a World,
    plugin_cache: &'a Path,
    prepared: TempDir,
}

impl<'a> Baseline<'a> {
    pub fn new(template: &str, world: &'a World, plugin_cache: &'a Path) -> Self {
        let mut baseline = Self {
            archive: packed(template),
            world,
            plugin_cache,
            prepared: tempfile::tempdir().unwrap(),
        };
        let dir = baseline.prepared.path();
        baseline.unpack(dir);
        if let World::Backend(backend) = world {
            fs::write(dir.join("backend.tf"), &backend.block).unwrap();
        }
        baseline.run(dir, plugin_cache, INIT);
        baseline.archive = pack(&Folders::of(dir, "").unwrap(), &|_| false).unwrap();
        baseline
    }

    /// In a fresh directory, with a plugin cache that is filled or empty.
    pub fn as_coder(&self, warm: bool) -> Cost {
        let [dir, empty] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let cache = if warm {
            self.plugin_cache
        } else {
            empty.path()
        };
        self.unpack(dir.path());
        assert!(dir.path().join(".terraform.lock.hcl").exists());
        self.timed(dir.path(), cache, &CODER)
    }

    /// Plan and apply from no state, in a directory where init has run.
    pub fn bare(&self) -> Cost {
        let dir = self.prepared.path();
        let _ = fs::remove_file(dir.join("terraform.tfstate"));
        self.timed(dir, self.plugin_cache, &[PLAN, APPLY])
    }

    fn timed(&self, dir: &Path, plugin_cache: &Path, commands: &[&str]) -> Cost {
        self.world.reset();
        Cost::of_own(|| {
            commands
                .iter()
                .for_each(|command| self.run(dir, plugin_cache, command))
        })
    }

    fn unpack(&self, dir: &Path) {
        tar::Archive::new(&self.archive[..]).unpack(dir).unwrap();
    }

    fn run(&self, dir: &Path, plugin_cache: &Path, command: &str) {
        let variables = self
            .world
            .variables()
            .into_iter()
            .filter(|_| command == PLAN);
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
