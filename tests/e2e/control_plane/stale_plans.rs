//! A saved plan that is stale or damaged changes nothing.

use super::client::*;
use crate::support::{backend::Backend, *};

#[track_caller]
fn assert_stale(applied: &ApplyComplete, cause: &str) {
    assert_contains(&applied.error, cause);
    assert_eq!(applied.error_kind(), ErrorKind::Stale);
    assert!(applied.possibly_existing.is_empty());
}

#[test]
fn another_state_template_or_workspace_is_named() {
    for engine in Engine::ALL {
        let daemon = watched(engine).start();
        let files = [("main.tf", ONE), ("copy/main.tf", ONE)];
        let planned = config(&archive(&files), b"");
        let blob = save(&daemon, &planned, start("w"));
        let state = apply(&daemon, &planned, &blob).state;
        commands(&daemon);

        let edited = config(&archive(&[files[0], ("copy/main.tf", "")]), b"");
        let elsewhere = Config {
            root_directory: "copy".into(),
            ..planned.clone()
        };
        let staging = Config {
            terraform_workspace: "staging".into(),
            ..planned.clone()
        };
        for (config, workspace, cause) in [
            (
                with_state(&planned, &state),
                "w",
                "the state is not the one",
            ),
            (edited, "w", "the template's files"),
            (elsewhere, "w", "its root_directory"),
            (staging, "w", "its terraform_workspace"),
            (planned, "other", r#"its workspace is "w""#),
        ] {
            let request = ApplyRequest {
                metadata: start(workspace).metadata,
                ..of_blob(&blob)
            };
            let refused = try_apply(&daemon, &config, request);
            assert_stale(&refused, cause);
            assert_eq!(refused.state, config.state);
        }
        assert_eq!(commands(&daemon).len(), 0);
    }
}

#[test]
fn healing_makes_it_stale_and_the_reply_has_the_healed_state() {
    for engine in Engine::ALL {
        let (daemon, config) = (watched(engine).start(), config(&template(ONE), b""));
        let blob = save(&daemon, &config, start("w"));
        let mut forgetful = daemon.session_with(&Config {
            explicit_acknowledge: true,
            ..config.clone()
        });
        forgetful.send(Request::Apply(of_blob(&blob)));
        let lost = forgetful.applied();
        forgetful.close().unwrap();

        let healed = planned(
            &daemon,
            &config,
            PlanRequest {
                save: true,
                ..start("w")
            },
        );
        assert_eq!(
            (&healed.recovered_from, healed.has_changes),
            (&lost.recovery_id, false)
        );
        commands(&daemon);
        let refused = try_apply(&daemon, &config, of_blob(&blob));
        assert_stale(&refused, "the state has been changed since");
        assert_eq!(refused.state, lost.state);
        assert_eq!(commands(&daemon).len(), 0);

        // The plan that was made from the healed state fits it.
        let applied = apply(
            &daemon,
            &with_state(&config, &refused.state),
            &healed.saved_plan,
        );
        assert_eq!(resources_in(&applied.state), ["terraform_data.x"]);
    }
}

#[test]
fn a_change_in_the_backend_makes_it_stale() {
    for engine in Engine::ALL {
        let (backend, daemon) = (Backend::start(), Setup::new().engine(engine).start());
        let config = config(&template(&backend.main), b"");
        // First against a backend that is empty, then against one that has a state.
        for request in [start("w"), destroy("w")] {
            let blob = save(&daemon, &config, request);
            let replace = vec!["terraform_data.x".into()];
            daemon.session_with(&config).build(PlanRequest {
                replace,
                ..start("w")
            });
            let before = backend.store().state.clone();
            assert_stale(
                &try_apply(&daemon, &config, of_blob(&blob)),
                "Saved plan is stale",
            );
            assert_eq!(backend.store().state, before);
            assert!(backend.store().lock.is_none() && daemon.undelivered().is_empty());
        }
    }
}

#[test]
fn a_damaged_or_foreign_blob_is_refused_and_the_session_goes_on() {
    let (daemon, config) = (
        watched(Engine::Terraform).start(),
        config(&template(ONE), b""),
    );
    let blob = save(&daemon, &config, start("w"));
    let mut flipped = blob.to_vec();
    flipped[blob.len() / 2] ^= 1;
    commands(&daemon);
    let mut session = daemon.session_with(&config);
    for (blob, cause) in [
        (flipped.into(), "is damaged"),
        (blob.slice(..blob.len() - 1), "is damaged"),
        ("PK\x03\x04".into(), "not a plan that provisionerd saved"),
        ("provisionerd saved plan 9\n".into(), r#"version "9""#),
    ] {
        session.send(Request::Apply(of_blob(&blob)));
        let refused = session.applied();
        assert_contains(&refused.error, cause);
        assert_eq!(refused.error_kind(), ErrorKind::Template);
    }
    assert_eq!(commands(&daemon).len(), 0);
    session.send(Request::Apply(of_blob(&blob)));
    assert_eq!(session.applied().error, "");
    assert!(!session.plan(start("w")).has_changes);
}

#[test]
fn settings_that_name_another_state_make_it_stale() {
    let (daemon, [planned, other]) = (Daemon::start(), [(); 2].map(|()| Backend::start()));
    let with = |backend_config| Config {
        backend_config,
        ..config(&template(&other.main), b"")
    };
    let address = planned.block.split('"').nth(3).unwrap();
    let right = with(vec![setting("address", address)]);
    let blob = save(&daemon, &right, start("w"));
    let sibling = setting("address", &format!("{address}sibling"));
    for wrong in [with(vec![]), with(vec![sibling])] {
        let refused = try_apply(&daemon, &wrong, of_blob(&blob));
        assert_stale(&refused, "its backend_config has another address");
    }
    assert!(planned.store().state.is_empty() && other.store().state.is_empty());
    apply(&daemon, &right, &blob);
    assert!(!planned.store().state.is_empty());
}

#[test]
fn only_whether_a_file_can_be_run_makes_it_stale() {
    let daemon = Daemon::start();
    let with_mode = |mode| {
        let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_size(ONE.len() as u64);
        header.set_mode(mode);
        (tar.append_data(&mut header, "main.tf", ONE.as_bytes())).unwrap();
        config(&tar.into_inner().unwrap(), b"")
    };
    let blob = save(&daemon, &with_mode(0o644), start("w"));
    let refused = try_apply(&daemon, &with_mode(0o755), of_blob(&blob));
    assert_stale(&refused, "the template's files");
    apply(&daemon, &with_mode(0o664), &blob);
}
