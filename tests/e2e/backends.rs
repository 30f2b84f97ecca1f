//! Templates that keep their state in a backend, and the backend's lock.

use crate::support::{backend::Backend, *};

impl Backend {
    fn unlock(&self, daemon: &Daemon, id: &str) -> Result<(), String> {
        let path = daemon.dir().join("template.tar");
        std::fs::write(&path, template(&self.main)).unwrap();
        let output = daemon.cli(&["unlock", "--id", id, path.to_str().unwrap()]);
        output
            .status
            .success()
            .then_some(())
            .ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())
    }
}

#[test]
fn the_backend_owns_its_state_and_the_sessions_is_left_alone() {
    for engine in Engine::ALL {
        let (backend, daemon) = (Backend::start(), Setup::new().engine(engine).start());
        let carried = daemon
            .build(
                &template(r#"resource "terraform_data" "other" {}"#),
                b"",
                start(""),
            )
            .apply
            .state;
        let built = daemon.build(&template(&backend.main), &carried, start("w"));
        assert_eq!(
            (&built.apply.state, built.apply.resources[0].name.as_str()),
            (&carried, "x")
        );
        assert_contains(&built.text(), "its own http backend");
        assert_eq!(resources_in(&backend.store().state), ["terraform_data.x"]);

        let destroyed = daemon.build(&template(&backend.main), b"", destroy("w"));
        assert!(
            destroyed.apply.state.is_empty() && resources_in(&backend.store().state).is_empty()
        );
        assert!(daemon.undelivered().is_empty());
    }
}

/// The first command to open a new workspace takes a lock to make it, and a second one then fails.
#[test]
fn no_command_opens_the_backend_beside_a_plan() {
    let noting = r#"note() { echo "$@" >>"$HERE/commands"; }
        note $1 begins; "$ENGINE" "$@"; status=$?; note $1 ends; exit $status"#;
    let (backend, daemon) = (Backend::start(), Setup::new().before_engine(noting).start());
    let mut session = daemon.configured(&template(&backend.main), b"");
    assert_eq!(session.plan(start("w")).error, "");
    let commands = std::fs::read_to_string(daemon.dir().join("commands")).unwrap();
    assert_contains(&commands, "init ends\nplan begins\nplan ends\n");
    assert_contains(&commands, "graph ends");
}

#[test]
fn a_held_lock_is_explained_and_released_only_by_its_id() {
    for engine in Engine::ALL {
        let (backend, daemon) = (
            Backend::start(),
            Setup::new()
                .engine(engine)
                .args(["--lock-timeout=1s"])
                .start(),
        );
        backend.hold_lock();
        let mut session = daemon.configured(&template(&backend.main), b"");
        let failed = session.plan(start(""));
        session.wait_for_log("Acquiring state lock");
        assert_contains(&failed.error, "provisionerd unlock --id held-1");
        let lock = failed.state_lock.unwrap();
        assert_eq!(lock.id, "held-1");
        if engine == Engine::OldTerraform {
            assert!(lock.holder.is_empty() && failed.error.contains("describe the asker"));
        } else {
            assert_eq!(
                (lock.holder.as_str(), lock.created.unwrap().seconds),
                ("ci@runner", 1_577_836_800)
            );
            assert_contains(&failed.error, "by ci@runner for OperationTypeApply, since ");
        }

        assert_contains(
            &backend.unlock(&daemon, "wrong").unwrap_err(),
            "no lock has the id wrong",
        );
        assert!(backend.store().lock.is_some());
        backend.unlock(&daemon, "held-1").unwrap();
        assert_contains(
            &backend.unlock(&daemon, "held-1").unwrap_err(),
            "not locked",
        );
        assert!(backend.store().state.is_empty());
        assert_eq!(session.plan(start("")).error, "");
    }
}

#[test]
fn unlock_gets_the_variables_that_the_configuration_needs() {
    let in_settings = |main: &str| {
        main.replacen("address", "username = var.v\n address", 1) + "\nvariable \"v\" {}"
    };
    let in_source = |main: &str| {
        format!(
            "{main}\nvariable \"v\" {{\n type = string\n const = true\n}}\nmodule \"m\" {{ source = \"./${{var.v}}\" }}"
        )
    };
    for engine in Engine::BOTH {
        let (backend, daemon) = (Backend::start(), Setup::new().engine(engine).start());
        let main = match engine {
            Engine::Tofu => in_settings(&backend.main),
            _ => in_source(&backend.main),
        };
        let path = daemon.dir().join("template.tar");
        std::fs::write(&path, archive(&[("main.tf", &main), ("m/main.tf", "")])).unwrap();
        backend.hold_lock();
        let output = daemon.cli(&["unlock", "--id=held-1", "--var=v=m", path.to_str().unwrap()]);
        assert!(output.status.success(), "{engine:?}: {output:?}");
        assert!(backend.store().lock.is_none());
    }
}

#[test]
fn locking_can_be_turned_off() {
    let (backend, daemon) = (
        Backend::start(),
        Setup::new().args(["--no-state-lock"]).start(),
    );
    backend.hold_lock();
    daemon.build(&template(&backend.main), b"", start(""));
    assert!(backend.store().lock.is_some());
}

#[test]
fn a_failed_unlock_says_what_to_do() {
    let (backend, daemon) = (Backend::start(), Daemon::start());
    let mut session = daemon.configured(&template(&backend.main), b"{}");
    assert_eq!(session.plan(start("")).error, "");
    backend.store().refuses = "UNLOCK";
    session.send(Request::Apply(ApplyRequest::default()));
    let applied = session.applied();
    assert!(
        applied.error.contains("Error releasing the state lock")
            && applied.error.contains("provisionerd unlock"),
        "{}",
        applied.error
    );
    assert!(applied.state == b"{}"[..] && applied.possibly_existing.is_empty());
    assert_eq!(resources_in(&backend.store().state), ["terraform_data.x"]);
}

#[test]
fn state_that_the_backend_refuses_is_kept_and_heals_nothing() {
    for engine in Engine::BOTH {
        let (backend, daemon) = (Backend::start(), Setup::new().engine(engine).start());
        backend.store().refuses = "POST";
        let mut session = daemon.applying(&template(&backend.main), b"", start("w"));
        let applied = session.applied();
        session.close().unwrap();
        assert!(
            applied.state.is_empty()
                && applied.recovery_id.is_empty()
                && !session.text().contains("canary")
        );
        let id = daemon.undelivered()[0]["id"].as_str().unwrap().to_owned();
        assert_contains(&session.text(), &format!("provisionerd recover get {id}"));
        assert_eq!(
            resources_in(&daemon.cli(&["recover", "get", &id]).stdout),
            ["terraform_data.x"]
        );

        backend.store().refuses = "";
        let text = daemon
            .build(&template(&backend.main), b"", start("w"))
            .text();
        assert!(text.contains("1 added") && text.contains(&id));
        assert_eq!(daemon.undelivered().len(), 1);
    }
}

#[test]
fn a_relative_state_file_outside_the_template_is_refused() {
    let main = r#"terraform {
      backend "local" { path = "../state/prod.tfstate" }
    }"#;
    let daemon = Daemon::start();
    let error = daemon
        .configured(&template(main), b"")
        .plan(start("w"))
        .error;
    assert_contains(&error, r#""../state/prod.tfstate" is outside the template"#);
    assert!(!daemon.setup.data_dir.join("work/state").exists());
}
