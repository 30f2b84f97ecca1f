//! What a Coder server and its users get is what they can take: in size, in order and in content.

use std::{
    io::Write,
    sync::{Arc, Mutex},
};

use flate2::{Compression, write::GzEncoder};
use provisionerd::internals::proto::{
    Resource, VariableValue,
    WorkspaceTransition::Start,
    coderd::completed_job::{TemplateImport, Type},
};

use crate::harness::{Coderd, Job, archive, assert_contains, start};
use crate::support::web;

const PROVIDER: &str = r#"
terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}
"#;

const AGENT: &str = r#"
resource "coder_agent" "main" {
  os   = "linux"
  arch = "amd64"
}
"#;

/// The job with a template that has a module `./m`.
fn with_module(mut job: Job, main: &str, module: &str) -> Job {
    let [main, module] = [main, module].map(|text| PROVIDER.to_owned() + text);
    let files = [
        ("main.tf", main.as_bytes()),
        ("m/main.tf", module.as_bytes()),
    ];
    job.message.template_source_archive = archive(&files).into();
    job
}

fn imported(coderd: &Coderd, job: &Job) -> TemplateImport {
    coderd.enqueue(job);
    match coderd.completed(job) {
        Type::TemplateImport(import) => import,
        other => panic!("{other:?}"),
    }
}

/// The resources of an import, where no id is known, and of a build, where all are.
fn previewed_and_built(main: &str, module: &str) -> [Vec<Resource>; 2] {
    let (coderd, _home, _daemon) = start();
    let import = imported(&coderd, &with_module(Job::import("", vec![]), main, module));
    let build = with_module(Job::build(""), main, module);
    coderd.enqueue(&build);
    [import.start_resources, coderd.built(&build).resources]
}

fn costs(resources: &[Resource]) -> Vec<(&str, i32)> {
    let costs = resources.iter().map(|it| (&*it.address, it.daily_cost));
    costs.collect()
}

#[test]
fn an_agent_is_listed_once() {
    let main = r#"
        module "m" {
          for_each = toset(["a", "b"])
          source   = "./m"
          id       = coder_agent.main.id
        }"#;
    let module = r#"
        variable "id" {}
        resource "terraform_data" "x" { input = var.id }"#;
    for resources in previewed_and_built(&(AGENT.to_owned() + main), module) {
        let agents: Vec<_> = resources.iter().map(|it| it.agents.len()).collect();
        assert_eq!(agents, [1, 0]);
    }
}

#[test]
fn what_has_no_name_yet_is_left_out_of_a_preview() {
    let main = r#"
        resource "terraform_data" "name" { count = 2 }
        resource "coder_agent" "main" {
          os   = "linux"
          arch = "amd64"
          metadata {
            key      = terraform_data.name[0].id
            script   = "true"
            interval = 1
          }
        }
        resource "terraform_data" "vm" { input = coder_agent.main.token }
        resource "coder_metadata" "vm" {
          resource_id = terraform_data.vm.id
          item { key = terraform_data.vm.id }
          item { key = "known" }
        }
        module "m" {
          count    = 2
          source   = "./m"
          name     = "n${substr(terraform_data.name[count.index].id, 0, 8)}"
          agent_id = coder_agent.main.id
        }"#;
    let module = r#"
        variable "name" {}
        variable "agent_id" {}
        resource "coder_env" "e" {
          agent_id = var.agent_id
          name     = var.name
          value    = "x"
        }
        resource "coder_app" "a" {
          agent_id = var.agent_id
          slug     = var.name
          command  = "true"
        }"#;
    let counts = previewed_and_built(main, module).map(|resources| {
        let vm = resources.iter().find(|it| it.name == "vm").unwrap();
        let agent = &vm.agents[0];
        let of_agent = [
            agent.extra_envs.len(),
            agent.apps.len(),
            agent.metadata.len(),
        ];
        (of_agent, vm.metadata.len())
    });
    assert_eq!(counts, [([0, 0, 0], 1), ([2, 2, 1], 2)]);
}

#[test]
fn metadata_that_coder_cannot_place_goes_by_its_resource_id() {
    let counted = r#"
        resource "terraform_data" "node" { count = 2 }
        resource "coder_metadata" "node" {
          count       = 2
          resource_id = terraform_data.node[count.index].id
          daily_cost  = 10 + count.index
        }"#;
    let main = r#"
        resource "terraform_data" "disk" {}
        resource "terraform_data" "vm" { input = terraform_data.disk.id }
        locals { disk = terraform_data.disk.id }
        resource "coder_metadata" "disk" {
          resource_id = local.disk
          daily_cost  = 1
          item {
            key   = "attached_to"
            value = terraform_data.vm.id
          }
        }
        resource "coder_metadata" "vm" {
          resource_id = terraform_data.vm.id
          daily_cost  = 2
        }
        module "m" {
          count  = 1
          source = "./m"
        }"#;
    for resources in previewed_and_built(&(main.to_owned() + counted), counted) {
        let expected = [
            ("module.m[0].terraform_data.node[0]", 10),
            ("module.m[0].terraform_data.node[1]", 11),
            ("terraform_data.disk", 1),
            ("terraform_data.node[0]", 10),
            ("terraform_data.node[1]", 11),
            ("terraform_data.vm", 2),
        ];
        assert_eq!(costs(&resources), expected);
    }
}

#[test]
fn each_stage_appears_once_and_in_order() {
    let (coderd, _home, _daemon) = start();
    let main = include_str!("workspace.tf");
    let values = vec![Job::variable("image", "debian")];

    let import = Job::import(main, values.clone());
    imported(&coderd, &import);
    let expected = [
        "Setting up",
        "Parsing template parameters",
        "Initializing Terraform Directory",
        "Detecting persistent resources",
        "Detecting ephemeral resources",
        "Cleaning Up",
    ];
    assert_eq!(coderd.stages(&import), expected);

    let mut build = Job::build(main);
    build.as_build().variable_values = values;
    coderd.enqueue(&build);
    coderd.built(&build);
    // This warning comes before init, and has no stage of its own.
    assert_contains(&coderd.log_text(&build), "TF_CLI_CONFIG_FILE");
    let expected = [
        "Setting up",
        "Initializing Terraform Directory",
        "Planning Infrastructure",
        "Commit quota",
        "Starting workspace",
        "Cleaning Up",
    ];
    assert_eq!(coderd.stages(&build), expected);
}

#[test]
fn a_state_that_is_known_to_be_too_large_is_never_applied() {
    let (coderd, home, _daemon) = start();
    let text = |width| format!(r#"join("", [for n in range(1000) : format("%0{width}d", n)])"#);
    let ran = home.path("ran");
    let witness = format!(
        r#"resource "terraform_data" "witness" {{
             provisioner "local-exec" {{ command = "touch {}" }}
           }}"#,
        ran.display()
    );
    let resource = |name, width| {
        format!(
            r#"resource "terraform_data" "big" {{ {name} = {} }}"#,
            text(width)
        )
    };
    for large in [
        resource("triggers_replace", 5000),
        resource("input", 2500),
        format!(r#"output "big" {{ value = {} }}"#, text(5000)),
    ] {
        let job = Job::build(&format!("{witness}\n{large}"));
        coderd.enqueue(&job);
        let (error, state) = coderd.failed_build(&job);
        assert_contains(&error, "nothing was applied");
        assert!(state.is_empty() && !ran.exists());
    }
    let fitting = Job::build(&resource("triggers_replace", 4000));
    coderd.enqueue(&fitting);
    assert!(coderd.built(&fitting).state.len() > 4_000_000);
}

#[test]
fn the_old_value_of_a_rotated_secret_is_not_logged() {
    let (coderd, _home, _daemon) = start();
    // The template does not call it sensitive, so the engine marks nothing.
    let first = Job::build(
        r#"variable "key" {}
           resource "terraform_data" "direct" {
             input            = var.key
             triggers_replace = "Bearer ${var.key}"
           }
           resource "terraform_data" "later" { triggers_replace = terraform_data.direct.output }"#,
    );
    let build = |key: &str, state: &[u8]| {
        let mut job = first.then(Start, state);
        job.as_build().variable_values = vec![VariableValue {
            sensitive: true,
            ..Job::variable("key", key)
        }];
        coderd.enqueue(&job);
        (coderd.built(&job).state, coderd.log_text(&job))
    };
    let (_, log) = build("new-secret", &build("old-secret", b"").0);
    assert_eq!(log.matches("    triggers_replace: ").count(), 2, "{log}");
    assert!(!log.contains("-secret"), "{log}");
}

#[test]
fn the_warning_about_a_process_left_running_names_the_flag_that_spares_it() {
    let (coderd, _home, _daemon) = start();
    let job = Job::build(
        r#"resource "terraform_data" "agent" {
             provisioner "local-exec" { command = "sleep 600 >/dev/null 2>&1 &" }
           }"#,
    );
    coderd.enqueue(&job);
    coderd.built(&job);
    assert_contains(&coderd.log_text(&job), "--keep-orphans");
}

#[test]
fn an_import_resolves_a_remote_module_afresh() {
    let (coderd, _home, _daemon) = start();
    let published = Arc::new(Mutex::new(Vec::new()));
    let served = published.clone();
    let port = web::serve(None, move |_| (200, served.lock().unwrap().clone()));
    let template = format!(r#"module "m" {{ source = "http://127.0.0.1:{port}/m.tar.gz" }}"#);
    for name in ["old", "new"] {
        let main = format!(r#"resource "terraform_data" "{name}" {{}}"#);
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed
            .write_all(&archive(&[("main.tf", main.as_bytes())]))
            .unwrap();
        *published.lock().unwrap() = packed.finish().unwrap();
        let import = imported(&coderd, &Job::import(&template, vec![]));
        assert_eq!(import.start_resources[0].name, name);
    }
}
