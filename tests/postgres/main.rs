//! The `pg` backend, against a real PostgreSQL. `scripts/tools postgres` installs it.

#[path = "../support/mod.rs"]
mod support;

use support::{postgres::Postgres, *};

fn in_backend(postgres: &Postgres, schema: &str, resources: &str) -> Vec<u8> {
    let settings = format!(
        "conn_str = \"{}?sslmode=disable\"\n schema_name = \"{schema}\"",
        postgres.url()
    );
    template(&format!(
        "terraform {{\n backend \"pg\" {{\n {settings}\n }}\n}}\n{resources}"
    ))
}

#[test]
fn a_held_lock_is_reported_honestly_and_ends_with_its_holder() {
    let postgres = Postgres::start();
    for engine in Engine::BOTH {
        let daemon = Setup::new()
            .engine(engine)
            .args(["--lock-timeout=1s"])
            .start();
        let main = in_backend(
            &postgres,
            &format!("{engine:?}"),
            &executing("terraform_data", "x", &gate(daemon.dir(), "g"), ""),
        );
        let mut holder = daemon.applying(&main, b"", start("one"));
        wait_at_gate(daemon.dir(), "g");

        let refused = daemon.configured(&main, b"").plan(start("two"));
        assert_contains(&refused.error, "describe the asker instead");
        assert_eq!(refused.state_lock, Some(StateLock::default()));

        kill(daemon.process(" apply ").pid, Signal::KILL);
        assert_eq!(holder.applied().possibly_existing, ["terraform_data.x"]);
        holder.close().unwrap();
        open_gate(daemon.dir(), "g");
        wait_until("the server to miss the holder", || {
            postgres.sql("select count(*) from pg_locks where locktype = 'advisory'") == "0"
        });
        let built = daemon.build(&main, b"", start("two"));
        assert_eq!(
            (built.apply.resources.len(), built.apply.state.len()),
            (1, 0)
        );
        assert_contains(
            &daemon.build(&main, b"", destroy("two")).text(),
            "1 destroyed",
        );
        daemon.assert_no_descendants();
    }
}

#[test]
fn a_build_waits_for_the_lock_and_says_so() {
    let (postgres, daemon) = (Postgres::start(), Daemon::start());
    let main = in_backend(
        &postgres,
        "waiting",
        &executing("terraform_data", "x", &gate(daemon.dir(), "g"), ""),
    );
    let mut holder = daemon.applying(&main, b"", start("one"));
    wait_at_gate(daemon.dir(), "g");
    let mut waiter = daemon.configured(&main, b"");
    waiter.send(Request::Plan(start("two")));
    waiter.wait_for_log("Acquiring state lock");
    open_gate(daemon.dir(), "g");
    assert_eq!(
        (holder.applied().error, waiter.planned().error),
        (String::new(), String::new())
    );
    assert_contains(&waiter.text(), "0 to add");
}

#[test]
fn a_new_terraform_workspace_is_made_and_a_saved_plan_applies_in_it() {
    let postgres = Postgres::start();
    for engine in Engine::ALL {
        let daemon = Setup::new().engine(engine).start();
        let main = in_backend(
            &postgres,
            &format!("{engine:?}"),
            r#"resource "terraform_data" "x" {}"#,
        );
        let session_in = |name: &str, backend_config| {
            daemon.session_with(&Config {
                terraform_workspace: name.into(),
                backend_config,
                ..config(&main, b"")
            })
        };
        let plan = session_in("staging", vec![]).plan(PlanRequest {
            save: true,
            ..start("w")
        });
        assert_eq!(plan.error, "", "{engine:?}");
        let mut session = session_in("staging", vec![setting("skip_index_creation", "true")]);
        session.send(Request::Apply(ApplyRequest {
            saved_plan: plan.saved_plan,
            ..ApplyRequest::default()
        }));
        assert_eq!(session.applied().error, "", "{engine:?}");
        session.confirm();
        for (name, has_changes) in [("staging", false), ("default", true), ("prod", true)] {
            let plan = session_in(name, vec![]).plan(PlanRequest {
                speculative: true,
                ..start("w")
            });
            assert_eq!(
                (&*plan.error, plan.has_changes),
                ("", has_changes),
                "{engine:?} {name}"
            );
        }
    }
}
