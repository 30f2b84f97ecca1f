//! A saved plan is applied as it was shown, by any daemon.

use std::{fs, process::Command};

use serde_json::Value;

use super::client::*;
use crate::support::{backend::Backend, *};

const WRITES_A_FILE: &str = r#"
    variable "word" {}
    data "external" "build" {
      program = ["sh", "-c", "mkdir -p ../out && date +%s%N | tee ../out/artifact | sed 's/.*/{\"id\":\"&\"}/'"]
    }
    resource "terraform_data" "x" {
      input = { at = plantimestamp(), id = data.external.build.result.id, word = var.word }
      provisioner "local-exec" { command = "test $(cat ../out/artifact) = ${self.input.id}" }
    }
    output "input" { value = terraform_data.x.input }"#;

#[test]
fn it_applies_as_shown_on_a_daemon_with_an_empty_cache() {
    let files = [("live/main.tf", WRITES_A_FILE), ("README.md", "")];
    let config_of = |files: &[_]| Config {
        root_directory: "live".into(),
        ..config(&archive(files), b"")
    };
    for engine in Engine::ALL {
        let [planner, applier] = [(); 2].map(|()| watched(engine).start());
        let request = PlanRequest {
            save: true,
            variable_values: vec![variable("word", "planned")],
            ..start("w")
        };
        let plan = planned(&planner, &config_of(&files), request);
        assert_eq!(planner.work_dirs().len(), 0);
        assert_eq!(
            files_under(&planner.setup.data_dir.join("recovery")).len(),
            0
        );

        let repacked = config_of(&[files[1], files[0]]);
        let applied = apply(&applier, &repacked, &plan.saved_plan);
        let shown: Value = serde_json::from_slice(&plan.plan).unwrap();
        assert_eq!(
            output(&applied, "input"),
            shown["output_changes"]["input"]["after"].to_string()
        );
        assert_eq!(applied.resources, plan.resources);
        assert_eq!(subcommands(&applier), ["init", "apply"]);

        // Now it is warm.
        let current = with_state(&repacked, &applied.state);
        let request = PlanRequest {
            variable_values: vec![variable("word", "")],
            ..destroy("w")
        };
        let destroyed = apply(&applier, &current, &save(&planner, &current, request));
        assert!(resources_in(&destroyed.state).is_empty());
        assert_eq!(subcommands(&applier), ["apply"]);

        let nothing = save(&planner, &repacked, destroy("w"));
        assert!(apply(&applier, &repacked, &nothing).state.is_empty());
    }
}

#[test]
fn a_newer_provider_or_module_is_not_picked_up() {
    for engine in Engine::ALL {
        let setup = Setup::new().engine(engine);
        let (repository, settings) = (setup.dir().join("module"), setup.dir().join("rc"));
        let publish = |version: &str, mirrors: &[&str]| {
            let commit = format!(
                "git init -q $0 && cd $0 && echo 'output \"v\" {{ value = file(\"${{path.module}}/v\") }}' >main.tf && \
                 printf {version} >v && git add . && git -c user.name=t -c user.email=t@example.com commit -qm {version}"
            );
            assert!(
                Command::new("sh")
                    .args(["-c", &commit])
                    .arg(&repository)
                    .status()
                    .unwrap()
                    .success()
            );
            let mirror = |name: &&str| format!("filesystem_mirror {{ path = {:?} }}\n", tool(name));
            let mirrors: String = mirrors.iter().map(mirror).collect();
            fs::write(&settings, format!("provider_installation {{\n{mirrors}}}")).unwrap();
        };
        let main = format!(
            "module \"m\" {{ source = \"git::file://{}\" }}\noutput \"v\" {{ value = module.m.v }}\n{}",
            repository.display(),
            executing("null_resource", "x", "ls .terraform/providers/*/*/null", "")
        );
        let config = config(&template(&main), b"");
        let daemon = || {
            Setup::new()
                .engine(engine)
                .env("TF_CLI_CONFIG_FILE", &settings)
                .start()
        };
        publish("old", &["mirror-old"]);
        let blob = save(&daemon(), &config, start("w"));

        publish("new", &["mirror-old", "mirror"]);
        let applier = daemon();
        let mut session = applier.session_with(&config);
        session.send(Request::Apply(of_blob(&blob)));
        assert_eq!(output(&session.applied(), "v"), r#""old""#);
        assert_contains(&session.text(), "(local-exec): 3.2.4");
        let fresh = applier.session_with(&config).build(start("other"));
        assert_eq!(output(&fresh.apply, "v"), r#""new""#);
        assert_contains(&fresh.text(), "(local-exec): 3.3.0");
    }
}

#[test]
fn no_other_engine_applies_it() {
    let config = config(&template(ONE), b"");
    let blob = save(
        &Setup::new().engine(Engine::OldTerraform).start(),
        &config,
        start("w"),
    );
    let applier = watched(Engine::Terraform).start();
    let refused = try_apply(&applier, &config, of_blob(&blob));
    assert_contains(&refused.error, "1.5.7, which this daemon does not have");
    assert_eq!(commands(&applier).len(), 0);
}

#[test]
fn an_engine_that_fails_to_give_its_version_is_not_called_missing() {
    let config = config(&template(ONE), b"");
    let blob = save(&Daemon::start(), &config, start("w"));
    let applier = Setup::new().fake("version) kill -9 $$ ;;").start();
    let refused = try_apply(&applier, &config, of_blob(&blob));
    assert_contains(&refused.error, "SIGKILL");
}

#[test]
fn the_apply_has_its_own_backend_config() {
    let (first, second) = ("first-password", "it's \"$(2nd)\" `pass`\\n; wörd # = ${x}");
    for engine in Engine::ALL {
        let (backend, daemon) = (Backend::start(), watched(engine).start());
        let rotate = |password: &str| {
            backend.store().login = Some(format!("team:{password}"));
            Config {
                backend_config: vec![setting("username", "team"), secret("password", password)],
                ..config(&template(&backend.main), b"")
            }
        };
        let blob = save(&daemon, &rotate(first), start("w"));
        let mut config = rotate(second);
        apply(&daemon, &config, &blob);
        assert_eq!(resources_in(&backend.store().state), ["terraform_data.x"]);

        let blob = save(&daemon, &config, destroy("w"));
        assert!(
            commands(&daemon)
                .iter()
                .all(|line| !line.contains("password"))
        );
        config.backend_config.reverse();
        apply(&daemon, &config, &blob);
        assert_eq!(subcommands(&daemon), ["apply", "state"]);
        assert!(resources_in(&backend.store().state).is_empty());
    }
}

#[test]
fn an_ephemeral_variable_is_not_kept_and_comes_with_the_apply() {
    let main = r#"
        variable "token" { ephemeral = true }
        variable "key" { ephemeral = true }
        variable "plain" {}
        resource "terraform_data" "x" {
          provisioner "local-exec" { command = "test ${var.token}/${var.key}/${var.plain} = fresh/new/kept" }
        }"#;
    for engine in Engine::BOTH {
        let (daemon, config) = (
            Setup::new().engine(engine).start(),
            config(&template(main), b""),
        );
        let file = VariableFile {
            name: "a.tfvars".into(),
            content: Some("key = \"expired-key\"\nplain = \"kept\"".into()),
        };
        let request = PlanRequest {
            variable_values: vec![variable("token", "expired-token")],
            variable_files: vec![file],
            ..start("w")
        };
        let blob = save(&daemon, &config, request);
        assert!(!content_of(&blob).contains("expired-"));

        let mut session = daemon.session_with(&config);
        let mut apply_with = |variable_values| {
            session.send(Request::Apply(ApplyRequest {
                variable_values,
                ..of_blob(&blob)
            }));
            session.applied()
        };
        let refused = apply_with(vec![variable("plain", "other")]);
        assert_contains(&refused.error, r#""plain" is not ephemeral"#);
        assert_contains(&apply_with(vec![variable("key", "new")]).error, "token");
        let applied = apply_with(vec![variable("token", "fresh"), variable("key", "new")]);
        assert_eq!(applied.error, "", "{engine:?}");
        assert_eq!(resources_in(&applied.state), ["terraform_data.x"]);
    }
}

#[test]
fn the_sample_of_the_format_is_applied() {
    let sample = |name| fs::read(testdata("formats/saved-plan-v1").join(name)).unwrap();
    let main = String::from_utf8(sample("main.tf")).unwrap();
    let daemon = Setup::new().engine(Engine::OldTerraform).start();
    let config = Config {
        root_directory: "live".into(),
        terraform_workspace: "staging".into(),
        ..config(&archive(&[("live/main.tf", &main)]), b"")
    };
    let applied = apply(&daemon, &config, &sample("plan").into());
    assert_eq!(output(&applied, "said"), r#""frozen in staging""#);
}
