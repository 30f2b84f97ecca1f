//! The three kinds of job, through real Terraform and the real `coder/coder` provider.

use std::{collections::BTreeSet, io::Write};

use provisionerd::internals::proto::{
    Resource, RichParameterValue,
    WorkspaceTransition::{Destroy, Stop},
    coderd::{
        CommitQuotaRequest, LogSource, UpdateJobRequest,
        acquired_job::{self, TemplateDryRun},
        completed_job::{TemplateImport, Type},
        failed_job,
    },
};
use serde_json::{Value, json};

use crate::harness::{
    Coderd, Gate, Home, Job, KEY, archive, assert_contains, resources_in, start, wait_for,
};
use crate::support::tool;

fn template() -> &'static str {
    tool("mirror/registry.terraform.io/coder/coder");
    include_str!("workspace.tf")
}

fn names(resources: &[Resource]) -> BTreeSet<&str> {
    resources.iter().map(|it| it.name.as_str()).collect()
}

fn machine(resources: &[Resource]) -> &Resource {
    resources.iter().find(|it| it.name == "machine").unwrap()
}

fn size(value: &str) -> Vec<RichParameterValue> {
    let (name, value) = ("size".into(), value.into());
    vec![RichParameterValue { name, value }]
}

fn workspace() -> Job {
    let mut job = Job::build(template());
    job.as_build().variable_values = vec![Job::variable("image", "debian")];
    job
}

fn markers(coderd: &Coderd, job: &Job) -> Vec<String> {
    let logs = coderd.logs(job).into_iter();
    let markers = logs.filter(|log| log.source() == LogSource::ProvisionerDaemon);
    markers.map(|log| log.stage + &log.output).collect()
}

fn imported(coderd: &Coderd, job: &Job) -> TemplateImport {
    coderd.enqueue(job);
    match coderd.completed(job) {
        Type::TemplateImport(import) => import,
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_import_declares_variables_and_plans_both_transitions() {
    let (coderd, _home, _daemon) = start();
    let mut job = Job::import("", vec![Job::variable("image", "debian")]);
    let files = [
        ("main.tf", template().as_bytes()),
        ("README.md", b"a\0b\xff"),
    ];
    job.message.template_source_archive = archive(&files).into();
    let import = imported(&coderd, &job);

    let [declared] = &coderd.calls::<UpdateJobRequest>(&job, "Declare")[..] else {
        panic!("the variables must be declared exactly once");
    };
    let variables = declared.template_variables.iter();
    let variables: Vec<_> = variables.map(|it| (&*it.name, it.required)).collect();
    assert_eq!(variables, [("image", true), ("zone", false)]);
    assert_eq!(declared.readme, "a\u{fffd}b\u{fffd}");
    assert_eq!(declared.workspace_tags["pool"], "\"small\"");

    assert_eq!(names(&import.start_resources), ["disk", "machine"].into());
    assert_eq!(names(&import.stop_resources), ["disk"].into());
    let machine = machine(&import.start_resources);
    assert_eq!(machine.agents[0].name, "main");
    // The provider's defaults show that the job's owner and workspace were held back.
    assert_eq!(
        machine.metadata[0].value,
        "debian north small default default"
    );
    assert_eq!(import.rich_parameters[0].name, "size");
    assert_eq!(import.presets[0].name, "big");
    assert_eq!(import.external_auth_providers_names, ["forge"]);
    let plan: Value = serde_json::from_slice(&import.plan).unwrap();
    assert_eq!(plan["variables"]["image"]["value"], "debian");
    assert_eq!(
        markers(&coderd, &job),
        [
            "Setting up",
            "Parsing template parameters",
            "Detecting persistent resources",
            "Detecting ephemeral resources",
            "Cleaning Up"
        ]
    );
    assert_contains(&coderd.log_text(&job), "Initializing Terraform Directory: ");
}

#[test]
fn an_import_leaves_a_null_default_null() {
    let (coderd, _home, _daemon) = start();
    let job = Job::import(
        "variable \"n\" {\n type = number\n default = null\n}",
        vec![],
    );
    let plan: Value = serde_json::from_slice(&imported(&coderd, &job).plan).unwrap();
    assert_eq!(plan["variables"]["n"], serde_json::json!({"value": null}));
}

#[test]
fn an_import_fails_if_its_variables_cannot_be_stored() {
    let (coderd, _home, _daemon) = start();
    let incomplete = Job::import(template(), vec![]);
    coderd.enqueue(&incomplete);
    let failed = coderd.failed(&incomplete);
    assert_eq!(failed.error_code, "REQUIRED_TEMPLATE_VARIABLES");
    assert!(matches!(
        failed.r#type,
        Some(failed_job::Type::TemplateImport(_))
    ));
    assert_eq!(markers(&coderd, &incomplete).last().unwrap(), "Cleaning Up");

    let repeated = Job::import(template(), vec![Job::variable("image", "debian")]);
    coderd.fault("Declare", "cut-after");
    coderd.enqueue(&repeated);
    assert_contains(&coderd.failed(&repeated).error, "duplicate key");
}

#[test]
fn a_dry_run_makes_up_a_workspace() {
    let (coderd, _home, _daemon) = start();
    let dry_run = acquired_job::Type::TemplateDryRun(TemplateDryRun {
        rich_parameter_values: size("large"),
        variable_values: vec![Job::variable("image", "alpine")],
        metadata: None,
    });
    let job = Job::new(template(), Some(dry_run));
    coderd.enqueue(&job);
    let Type::TemplateDryRun(result) = coderd.completed(&job) else {
        panic!("this is no dry run");
    };
    let given = &machine(&result.resources).metadata[0].value;
    assert_eq!(given, "alpine north large requester dryrun");
    assert_eq!(markers(&coderd, &job), ["Setting up", "Cleaning Up"]);
    assert_contains(
        &coderd.log_text(&job),
        "Detecting persistent resources: Plan:",
    );
}

#[test]
fn a_workspace_starts_stops_and_is_destroyed() {
    let (coderd, home, daemon) = start();
    let job = workspace();
    coderd.enqueue(&job);
    let started = coderd.built(&job);
    let machine = machine(&started.resources);
    assert_eq!(machine.metadata[0].value, "debian north small owner dev");
    assert!(machine.agents[0].auth.is_some());
    let stages: BTreeSet<_> = started.timings.iter().map(|it| &*it.stage).collect();
    assert_eq!(stages, ["apply", "graph", "init", "plan"].into());
    let quota = coderd.calls::<CommitQuotaRequest>(&job, "CommitQuota");
    assert_eq!(
        quota.iter().map(|it| it.daily_cost).collect::<Vec<_>>(),
        [7]
    );
    let expected = ["Setting up", "Starting workspace", "Cleaning Up"];
    assert_eq!(markers(&coderd, &job), expected);
    for line in [
        "Planning Infrastructure: Plan: 4 to add",
        "Commit quota: Budget: unlimited",
        "Starting workspace: Apply complete!",
    ] {
        assert_contains(&coderd.log_text(&job), line);
    }

    let mut stop = job.then(Stop, &started.state);
    stop.as_build().rich_parameter_values = size("large");
    coderd.enqueue(&stop);
    let stopped = coderd.built(&stop);
    assert_eq!(names(&stopped.resources), ["disk"].into());
    assert_eq!(
        stopped.resource_replacements[0].resource,
        "terraform_data.disk"
    );
    assert_eq!(markers(&coderd, &stop)[1], "Stopping workspace");
    assert!(coderd.calls::<()>(&stop, "CommitQuota").is_empty());

    let destroy = job.then(Destroy, &stopped.state);
    coderd.enqueue(&destroy);
    assert!(resources_in(&coderd.built(&destroy).state).is_empty());
    assert_eq!(markers(&coderd, &destroy)[1], "Destroying workspace");
    home.settled();
    assert!(home.kept_states().is_empty());
    assert!(!daemon.log().contains("the-owners-token"));
}

#[test]
fn a_build_over_its_quota_applies_nothing() {
    let (coderd, _home, _daemon) = start();
    coderd.tell(json!({"do": "budget", "number": 6}));
    let job = workspace();
    coderd.enqueue(&job);
    assert_eq!(
        coderd.failed_build(&job),
        ("insufficient quota".into(), vec![])
    );
    assert_eq!(coderd.failed(&job).error_code, "INSUFFICIENT_QUOTA");
    assert_eq!(markers(&coderd, &job), ["Setting up", "Cleaning Up"]);
    assert_contains(&coderd.log_text(&job), "Commit quota: Budget: 6");
}

#[test]
fn a_build_may_have_one_ai_task() {
    let (coderd, _home, _daemon) = start();
    let app = "5ece4674-dd35-4f16-88c8-82e40e72e2fd";
    let with_tasks = |names: &[&str]| {
        let task =
            |name| format!("resource \"coder_ai_task\" \"{name}\" {{ app_id = \"{app}\" }}\n");
        let main = template().to_owned() + &names.iter().map(task).collect::<String>();
        let mut job = workspace();
        job.message.template_source_archive = archive(&[("main.tf", main.as_bytes())]).into();
        job.as_build().metadata.as_mut().unwrap().task_id = app.into();
        coderd.enqueue(&job);
        job
    };
    assert_eq!(coderd.built(&with_tasks(&["a"])).ai_tasks[0].app_id, app);
    let (error, state) = coderd.failed_build(&with_tasks(&["a", "b"]));
    assert_contains(&error, "coder_ai_task");
    assert!(state.is_empty());
}

#[test]
fn a_failed_apply_reports_its_state_and_all_its_output() {
    let (coderd, home, _daemon) = start();
    let job = Job::build(
        r#"resource "terraform_data" "noisy" {
             provisioner "local-exec" { command = "seq 1000; printf 'a\\0b\\n'; env; false" }
           }"#,
    );
    coderd.enqueue(&job);
    let (error, state) = coderd.failed_build(&job);
    assert_contains(&error, "exit status 1");
    assert_eq!(resources_in(&state), ["noisy"]);

    let logs = coderd.logs(&job);
    let number = |output: &str| output.split("(local-exec): ").nth(1)?.parse().ok();
    let numbers: Vec<u32> = logs.iter().filter_map(|it| number(&it.output)).collect();
    assert_eq!(numbers, (1..=1000).collect::<Vec<_>>());
    let updates = coderd.calls::<UpdateJobRequest>(&job, "UpdateJob");
    assert_eq!(updates.iter().map(|it| it.logs.len()).max(), Some(100));
    assert!(coderd.events("call").iter().all(|it| it["error"].is_null()));

    let text = coderd.log_text(&job);
    assert_contains(&text, "CODER_WORKSPACE_NAME=dev");
    for private in [KEY, "CODER_PROVISIONER_", "CODER_URL", "the-owners-token"] {
        assert!(!text.contains(private), "{private}");
    }
    home.settled();
    assert!(home.kept_states().is_empty());
}

#[test]
fn a_cancel_interrupts_the_apply_and_reports_its_state() {
    let (coderd, _home, _daemon) = start();
    let gate = Gate::closed();
    let job = gate.build();
    coderd.enqueue(&job);
    gate.reached(1);
    wait_for("heartbeats", || {
        let updates = coderd.calls::<UpdateJobRequest>(&job, "UpdateJob");
        updates
            .iter()
            .filter(|it| it.logs.is_empty())
            .nth(1)
            .map(drop)
    });
    coderd.tell(json!({"do": "cancel", "id": job.id()}));
    assert_eq!(
        resources_in(&coderd.failed_build(&job).1),
        ["first", "gate"]
    );
}

#[test]
fn jobs_that_cannot_run_fail_with_a_reason() {
    let (coderd, _home, _daemon) = start();
    let (mut garbled, mut orphan) = (Job::build(""), Job::build(""));
    garbled.message.template_source_archive = vec![b'x'; 2000].into();
    let metadata = orphan.as_build().metadata.as_mut().unwrap();
    metadata.template_version_modules_file = "gone".into();
    for (job, reason) in [
        (Job::new("", None), "does not know the job's type"),
        (garbled, "archive"),
        (
            orphan,
            "cannot download the template's modules: no such file",
        ),
        (Job::import("variable {", vec![]), "main.tf"),
    ] {
        coderd.enqueue(&job);
        assert_contains(&coderd.failed(&job).error, reason);
    }
    // A broken template must not keep a workspace that has nothing from being deleted.
    let destroy = Job::build("resource {").then(Destroy, b"");
    coderd.enqueue(&destroy);
    assert!(coderd.built(&destroy).state.is_empty());
}

#[test]
fn large_modules_are_uploaded_once_and_serve_builds_elsewhere() {
    let (coderd, home, daemon) = start();
    let main = br#"resource "terraform_data" "inner" {}"#;
    let module = archive(&[("main.tf", main), ("ballast", &vec![b'x'; 5 << 20])]);
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&module).unwrap();
    let source = home.write("module.tar.gz", packed.finish().unwrap());
    let template = format!(r#"module "big" {{ source = "file://{source}" }}"#);

    coderd.fault("UploadFile", "cut-before");
    let import = imported(&coderd, &Job::import(&template, vec![]));
    let file = coderd.nth("file", 0);
    assert!(import.module_files.is_empty() && file["size"].as_u64() > Some(5 << 20));
    assert_eq!(file["id"], hex::encode(&import.module_files_hash));
    assert_eq!(import.start_modules[0].key, "big");
    home.settled();

    // The source is gone, and the next daemon has never seen the module.
    drop((daemon, home));
    let elsewhere = Home::new();
    let _daemon = elsewhere.connect(&coderd, &[]);
    coderd.nth("disconnected", 1);
    let mut job = Job::build(&template);
    let metadata = job.as_build().metadata.as_mut().unwrap();
    metadata.template_version_modules_file = hex::encode(&import.module_files_hash);
    coderd.fault("DownloadFile", "cut-before");
    coderd.enqueue(&job);
    let built = coderd.built(&job);
    assert_eq!(resources_in(&built.state), ["inner"]);
    assert_eq!(built.modules[0].key, "big");
}

#[test]
fn as_many_jobs_run_at_once_as_there_are_sessions() {
    let (coderd, home) = (Coderd::start(&[]), Home::new());
    let _daemon = home.connect(&coderd, &["--max-sessions", "2"]);
    let gate = Gate::closed();
    let jobs = [gate.build(), gate.build(), gate.build()];
    jobs.iter().for_each(|job| coderd.enqueue(job));
    gate.reached(2);
    assert_eq!(coderd.events("acquiring").len(), 2);
    gate.open();
    for job in &jobs {
        assert_eq!(resources_in(&coderd.built(job).state).len(), 3);
    }
}
