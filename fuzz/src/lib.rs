//! What several targets share.

use std::{fs, path::Path};

use provisionerd::internals::{proto::Resource, template, terraform::graph::Graph};
use tempfile::TempDir;

/// A new directory with these files.
pub fn directory(files: &[(&str, &[u8])]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (name, content) in files {
        fs::write(dir.path().join(name), content).unwrap();
    }
    dir
}

pub fn outline(dir: &Path) -> template::Outline {
    template::outline_for(dir, template::Dialect::Terraform)
}

/// Leaves out the ids of apps, which are drawn at random where the engine has none yet.
pub fn without_app_ids(resources: &mut [Resource]) {
    let agents = resources.iter_mut().flat_map(|it| &mut it.agents);
    agents
        .flat_map(|it| &mut it.apps)
        .for_each(|app| app.id.clear());
}

/// The graph that goes with the seeds of plans and states.
pub fn graph() -> Graph {
    Graph::parse(include_str!("../seeds/dot")).unwrap()
}
