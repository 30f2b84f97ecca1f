//! Jobs as a Coder server hands them out, and a template whose apply a test can hold up.

use provisionerd::internals::proto::{
    Metadata, VariableValue, WorkspaceTransition,
    coderd::{AcquiredJob, acquired_job::*},
};
use serde_json::Value;
use tempfile::TempDir;
use uuid::Uuid;

use super::wait_for;

pub fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, *content).unwrap();
    }
    archive.into_inner().unwrap()
}

/// The names of the managed resources in a state, sorted.
pub fn resources_in(state: &[u8]) -> Vec<String> {
    let state: Value = serde_json::from_slice(state).unwrap();
    let all = state["resources"].as_array().unwrap().iter();
    let managed = all.filter(|resource| resource["mode"] == "managed");
    let mut names: Vec<String> = managed
        .map(|it| it["name"].as_str().unwrap().into())
        .collect();
    names.sort();
    names
}

#[derive(Clone)]
pub struct Job {
    pub message: AcquiredJob,
}

impl Job {
    pub fn new(main: &str, r#type: Option<Type>) -> Self {
        let message = AcquiredJob {
            job_id: Uuid::new_v4().to_string(),
            provisioner: "terraform".into(),
            user_name: "requester".into(),
            template_source_archive: archive(&[("main.tf", main.as_bytes())]).into(),
            r#type,
            ..AcquiredJob::default()
        };
        Self { message }
    }

    pub fn metadata() -> Metadata {
        Metadata {
            coder_url: "https://coder.example.com".into(),
            workspace_id: Uuid::new_v4().to_string(),
            workspace_build_id: Uuid::new_v4().to_string(),
            workspace_name: "dev".into(),
            workspace_owner: "owner".into(),
            workspace_owner_session_token: "the-owners-token".into(),
            template_id: Uuid::new_v4().to_string(),
            template_name: "box".into(),
            template_version: "v1".into(),
            ..Metadata::default()
        }
    }

    pub fn variable(name: &str, value: &str) -> VariableValue {
        VariableValue {
            name: name.into(),
            value: value.into(),
            sensitive: false,
        }
    }

    pub fn import(main: &str, user_variable_values: Vec<VariableValue>) -> Self {
        let import = TemplateImport {
            metadata: Some(Self::metadata()),
            user_variable_values,
        };
        Self::new(main, Some(Type::TemplateImport(import)))
    }

    /// The first start of a new workspace.
    pub fn build(main: &str) -> Self {
        let build = WorkspaceBuild {
            metadata: Some(Self::metadata()),
            ..WorkspaceBuild::default()
        };
        Self::new(main, Some(Type::WorkspaceBuild(build)))
    }

    /// A further build of the same workspace.
    pub fn then(&self, transition: WorkspaceTransition, state: &[u8]) -> Self {
        let mut next = self.clone();
        next.message.job_id = Uuid::new_v4().to_string();
        next.as_build().state = state.to_vec().into();
        let metadata = next.as_build().metadata.as_mut().unwrap();
        metadata.workspace_build_id = Uuid::new_v4().to_string();
        metadata.set_workspace_transition(transition);
        next
    }

    pub fn as_build(&mut self) -> &mut WorkspaceBuild {
        match &mut self.message.r#type {
            Some(Type::WorkspaceBuild(build)) => build,
            _ => panic!("this is no build"),
        }
    }

    pub fn id(&self) -> &str {
        &self.message.job_id
    }
}

/// Holds an apply between its resources `first` and `last` until it is opened or dropped.
pub struct Gate(TempDir);

impl Gate {
    pub fn closed() -> Self {
        let gate = Self(TempDir::new().unwrap());
        fs_err::write(gate.0.path().join("closed"), "").unwrap();
        gate
    }

    pub fn build(&self) -> Job {
        let dir = self.0.path().display();
        Job::build(&format!(
            r#"
            resource "terraform_data" "first" {{}}
            resource "terraform_data" "gate" {{
              depends_on = [terraform_data.first]
              provisioner "local-exec" {{
                command = "echo >> {dir}/arrivals; while [ -e {dir}/closed ]; do sleep 0.1; done"
              }}
            }}
            resource "terraform_data" "last" {{
              depends_on = [terraform_data.gate]
            }}"#
        ))
    }

    /// How many applies have created the resource `gate`.
    pub fn arrivals(&self) -> usize {
        fs_err::read(self.0.path().join("arrivals")).map_or(0, |lines| lines.len())
    }

    #[track_caller]
    pub fn reached(&self, times: usize) {
        wait_for("the gate", || (self.arrivals() >= times).then_some(()));
    }

    pub fn open(&self) {
        fs_err::remove_file(self.0.path().join("closed")).unwrap();
    }
}
