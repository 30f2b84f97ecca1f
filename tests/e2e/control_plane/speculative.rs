//! A speculative plan disturbs nobody, and nobody holds it up.

use super::client::*;
use crate::support::{backend::Backend, *};

fn speculative() -> PlanRequest {
    PlanRequest {
        speculative: true,
        ..start("w")
    }
}

#[test]
fn it_passes_both_locks_and_cannot_be_applied() {
    for engine in Engine::ALL {
        let (backend, daemon) = (Backend::start(), Setup::new().engine(engine).start());
        let config = config(&template(&backend.main), b"");
        let mut holder = daemon.session_with(&config);
        assert_eq!(holder.plan(start("w")).error, "");
        backend.hold_lock();

        let mut session = daemon.session_with(&config);
        assert!(
            session.plan(speculative()).has_changes,
            "{}",
            session.text()
        );
        session.send(Request::Apply(ApplyRequest::default()));
        assert_eq!(
            session.reply().unwrap_err().code(),
            tonic::Code::FailedPrecondition
        );

        backend.store().lock = None;
        holder.send(Request::Apply(ApplyRequest::default()));
        assert_eq!(holder.applied().error, "");
    }
}

#[test]
fn it_holds_nothing_confirms_nothing_and_is_not_healed() {
    let (daemon, config) = (Daemon::start(), config(&template(ONE), b""));
    let mut onlooker = daemon.session_with(&config);
    assert!(onlooker.plan(speculative()).has_changes);
    let mut forgetful = daemon.session_with(&Config {
        explicit_acknowledge: true,
        ..config.clone()
    });
    forgetful.begin_apply(start("w"));
    let state = forgetful.applied().state;
    forgetful.close().unwrap();

    let unhealed = onlooker.plan(speculative());
    assert!(unhealed.has_changes && unhealed.recovered_from.is_empty());
    onlooker.confirm();
    assert!(!planned(&daemon, &with_state(&config, &state), speculative()).has_changes);
    assert_eq!(daemon.undelivered().len(), 1);
}
