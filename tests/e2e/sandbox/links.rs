//! A template cannot have the daemon read or write for it.

use super::*;

/// A state, so that the daemon would take it for one.
fn secret_state() -> String {
    format!(r#"{{"version":4,"serial":9,"lineage":"{CANARY}","resources":[]}}"#)
}

fn holds_canary(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).contains(CANARY)
}

#[test]
fn a_state_file_that_is_a_link_out_of_the_session_is_not_read() {
    let apply = r#"apply) rm -f terraform.tfstate; ln -s "$HERE/secret" terraform.tfstate ;;"#;
    let setup = Setup::new().fake(apply).sandboxed();
    write(setup.dir().join("secret"), &secret_state());
    let daemon = setup.start();
    let mut session = daemon.applying(b"", b"", start("w"));
    assert!(!holds_canary(&session.applied().state));
    assert_contains(&session.text(), "The sandbox removed terraform.tfstate");
    let kept = files_under(&setup.data_dir).into_iter().flat_map(fs::read);
    assert!(!kept.into_iter().any(|content| holds_canary(&content)));
}

#[test]
fn no_link_brings_a_foreign_file_into_a_reply() {
    let manifest = r#"{"Modules":[{"Key":"m","Source":"a/b/c","Dir":".terraform/modules/m"}]}"#;
    let routes = [
        r#"ln -s "$HERE/foreign" .terraform/modules/m"#,
        r#"ln -s "$HERE/foreign" "$TMPDIR/hop"; ln -s "$TMPDIR/hop" .terraform/modules/m"#,
        r#"ln -s / root; ln -s "../../root/..$HERE/foreign" .terraform/modules/m"#,
        r#"mkdir "$HOME/d"; ln -s "$HERE/foreign" "$HOME/d/m"; mv .terraform/modules/* "$HOME/d"
           rmdir .terraform/modules; ln -s "$HOME/d" .terraform/modules"#,
    ];
    for route in routes {
        let plan = format!(
            "plan) mkdir -p .terraform/modules; echo '{manifest}' >.terraform/modules/modules.json; {route} ;;"
        );
        for (setup, is_sandboxed) in open_and_sandboxed(|| Setup::new().fake(&plan)) {
            write(setup.dir().join("foreign/secret"), CANARY);
            let daemon = setup.clone().env("HOME", setup.dir()).start();
            let planned = daemon.configured(b"", b"").plan(start(""));
            assert_eq!(planned.error, "");
            assert_eq!(
                holds_canary(&planned.module_files),
                !is_sandboxed,
                "{route}"
            );
        }
    }
}

#[test]
fn the_state_is_not_written_through_a_link() {
    let init = r#"init) mkdir -p .terraform; ln -s "$HERE/foreign" out
        echo '{"backend":{"type":"local","config":{"path":"out/state"}}}' >.terraform/terraform.tfstate ;;"#;
    for (setup, is_sandboxed) in open_and_sandboxed(|| Setup::new().fake(init)) {
        let victim = write(setup.dir().join("foreign/state"), "untouched");
        let daemon = setup.start();
        let mut session = daemon.configured(b"", secret_state().as_bytes());
        assert_eq!(session.plan(start("")).error, "");
        assert_eq!(
            fs::read_to_string(victim).unwrap() == "untouched",
            is_sandboxed
        );
    }
}

#[test]
fn a_named_pipe_hangs_nothing() {
    let cases = "init) mkfifo .terraform.lock.hcl ;;
        apply) rm -f terraform.tfstate; mkfifo terraform.tfstate errored.tfstate; exit 1 ;;";
    let daemon = Setup::new().fake(cases).sandboxed().start();
    let mut session = daemon.applying(b"", b"", start("w"));
    assert_contains(&session.applied().error, "exit status 1");
    assert_contains(&session.text(), "The sandbox removed .terraform.lock.hcl");
}

#[test]
fn links_within_the_session_and_to_the_system_stay() {
    let cases = "plan) mkdir d; echo kept >d/f; ln -s d/f near; ln -s d/../d/f winding; ln -s /bin/sh shell ;;
        apply) ./shell -c 'echo $(cat near winding)'; save ;;";
    let daemon = Setup::new().fake(cases).sandboxed().start();
    assert_contains(&daemon.build(b"", b"", start("w")).text(), "kept kept");
}
