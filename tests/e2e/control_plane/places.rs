//! Where a template runs: its root, its path, and the engine's workspace.

use std::fs;

use super::client::*;
use crate::support::*;

const NAMED: &str = r#"
    resource "terraform_data" "x" {}
    output "name" { value = terraform.workspace }"#;

fn in_workspace(name: &str, main: &str) -> Config {
    Config {
        terraform_workspace: name.into(),
        ..config(&template(main), b"")
    }
}

#[test]
fn each_terraform_workspace_has_its_own_lock_and_ledger() {
    for engine in Engine::ALL {
        let daemon = Setup::new().engine(engine).start();
        let mut unconfirmed = daemon.session_with(&in_workspace("staging", NAMED));
        unconfirmed.begin_apply(start("w"));
        assert_eq!(output(&unconfirmed.applied(), "name"), r#""staging""#);

        let config = in_workspace("prod", NAMED);
        let plan = planned(
            &daemon,
            &config,
            PlanRequest {
                save: true,
                ..start("w")
            },
        );
        assert_eq!((plan.changes.len(), &*plan.recovered_from), (1, ""));
        let applied = apply(&daemon, &config, &plan.saved_plan);
        assert_eq!(output(&applied, "name"), r#""prod""#);
        assert_eq!(resources_in(&applied.state), ["terraform_data.x"]);
    }
}

#[test]
fn a_backends_workspace_is_made_if_it_is_missing() {
    for engine in Engine::ALL {
        let daemon = Setup::new().engine(engine).start();
        let states = daemon.dir().join("states");
        let main =
            format!("terraform {{\n backend \"local\" {{ workspace_dir = {states:?} }}\n}}{NAMED}");
        let config = in_workspace("new", &main);
        let mut session = daemon.session_with(&config);
        let plan = session.plan(PlanRequest {
            save: true,
            ..start("w")
        });
        assert_eq!((&*plan.error, &plan.diagnostics[..]), ("", &[][..]));
        session.close().unwrap();
        assert_eq!(
            output(&apply(&daemon, &config, &plan.saved_plan), "name"),
            r#""new""#
        );
        let state = fs::read(states.join("new/terraform.tfstate")).unwrap();
        assert_eq!(resources_in(&state), ["terraform_data.x"]);
    }
}

#[test]
fn a_saved_plan_that_holds_its_path_is_applied_only_there() {
    let main =
        r#"resource "terraform_data" "x" { triggers_replace = [abspath(path.module), path.cwd] }"#;
    let (setup, config) = (Setup::new(), config(&template(main), b""));
    let blob = save(&setup.start(), &config, start("w"));
    fs::remove_dir_all(&setup.data_dir).unwrap();
    let (daemon, elsewhere) = (setup.start(), Daemon::start());
    let refused = try_apply(&elsewhere, &config, of_blob(&blob));
    assert_contains(&refused.error, "its values hold the path");
    assert_eq!(refused.error_kind(), ErrorKind::Stale);
    let unsaved = daemon.session_with(&config).plan(PlanRequest {
        save: true,
        ..start("")
    });
    assert_contains(&unsaved.error, "only with a workspace_id");

    let current = with_state(&config, &apply(&daemon, &config, &blob).state);
    let unchanged = planned(
        &daemon,
        &current,
        PlanRequest {
            save: true,
            ..start("w")
        },
    );
    assert!(!unchanged.has_changes);
    apply(&elsewhere, &current, &unchanged.saved_plan);

    let mut session = daemon.session_with(&current);
    assert!(
        session
            .plan(PlanRequest {
                speculative: true,
                ..start("w")
            })
            .has_changes
    );
    assert_contains(&session.text(), "runs at a path of its own");
}
