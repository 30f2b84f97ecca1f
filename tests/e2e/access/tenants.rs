//! `--tenants`: what one team has, another can neither see nor use up.

use std::process::Output;

use serde_json::{Value, json};

use super::*;
use crate::runs::gated_source;

const TWO: &str = "[red]\ntokens = ['red']\n[blue]\ntokens = ['blue']\n";
const ONE_RESOURCE: &str = r#"resource "terraform_data" "a" {}"#;

/// The operator's token is `operator`.
fn with_tenants(file: &str) -> Setup {
    let setup = Setup::new();
    let tenants = install(setup.dir(), "tenants", file);
    let token = install(setup.dir(), "token", "operator");
    (setup.env("PROVISIONERD_TENANTS", tenants)).env("PROVISIONERD_TOKEN_FILE", token)
}

fn open(daemon: &Daemon, token: &str) -> Result<Session, Status> {
    let header = [("authorization", &*format!("Bearer {token}"))];
    Session::open_with(&daemon.address, usize::MAX, &header)
}

#[track_caller]
fn configured(daemon: &Daemon, token: &str, config: Config) -> Session {
    let session = open(daemon, token).unwrap();
    session.send(Request::Config(config));
    session
}

fn of(main: &str) -> Config {
    config(&template(main), b"")
}

fn cli(daemon: &Daemon, token: &str, args: &[&str]) -> Output {
    let file = install(daemon.dir(), "client-token", token);
    daemon.cli(&[args, &["--json", "--token-file", file.to_str().unwrap()]].concat())
}

/// One member of each item that `sessions list`, `recover list` or `runs list` prints.
fn listed(daemon: &Daemon, token: &str, command: &str, member: &str) -> Vec<String> {
    let printed = cli(daemon, token, &[command, "list"]).stdout;
    let printed: Value = serde_json::from_slice(&printed).unwrap();
    let items = printed[command.replace("recover", "records")].as_array();
    let member = |item: &Value| item[member].as_str().unwrap().to_owned();
    items.unwrap().iter().map(member).collect()
}

/// The command must fail for `id` just as it does for an id that nothing has.
#[track_caller]
fn assert_hidden(daemon: &Daemon, token: &str, command: [&str; 2], id: &str) {
    let [known, unknown] = [id, "abc-def"].map(|id| {
        let output = cli(daemon, token, &[command[0], command[1], id]);
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.success(), said.replace(id, "ID"))
    });
    assert!(!known.0, "{command:?} succeeded");
    assert_eq!(known, unknown);
}

#[test]
fn a_workspace_heals_only_from_its_own_tenants_results() {
    let daemon = with_tenants(TWO).start();
    let mut unconfirmed = configured(&daemon, "red", of(ONE_RESOURCE));
    unconfirmed.begin_apply(start("prod"));
    assert_eq!(unconfirmed.applied().error, "");
    // It still has its own `prod` locked.
    for other in ["blue", "operator"] {
        let plan = configured(&daemon, other, of(ONE_RESOURCE)).plan(start("prod"));
        assert_eq!((&*plan.error, &*plan.recovered_from), ("", ""));
    }
    drop(unconfirmed);
    let healed = configured(&daemon, "red", of(ONE_RESOURCE)).plan(start("prod"));
    assert_ne!(healed.recovered_from, "");
}

#[test]
fn another_tenants_sessions_and_records_look_as_if_they_did_not_exist() {
    let daemon = with_tenants(TWO).start();
    // A session without a workspace has an owner too.
    let mut session = configured(&daemon, "red", of(ONE_RESOURCE));
    session.begin_apply(start(""));
    assert_eq!(session.applied().error, "");
    let ids = ["sessions", "recover"].map(|command| {
        assert_eq!(listed(&daemon, "operator", command, "tenant"), ["red"]);
        assert_eq!(listed(&daemon, "blue", command, "id"), [""; 0]);
        listed(&daemon, "red", command, "id").remove(0)
    });
    let [session_id, record] = &ids;
    assert_hidden(&daemon, "blue", ["sessions", "dump"], session_id);
    assert_hidden(&daemon, "blue", ["sessions", "cancel"], session_id);
    for command in [
        ["sessions", "cancel"],
        ["recover", "get"],
        ["recover", "drop"],
    ] {
        assert_hidden(&daemon, "blue", command, record);
    }
    for own in [
        ["recover", "get", record],
        ["sessions", "dump", session_id],
        ["sessions", "cancel", session_id],
    ] {
        assert!(cli(&daemon, "red", &own).status.success(), "{own:?}");
    }
}

#[test]
fn a_run_is_its_tenants_alone_even_after_a_crash_in_a_sandbox() {
    let setup = with_tenants(TWO).sandboxed();
    let (mut first, gates) = (setup.start(), setup.open_dir());
    let run = |main: &str| Config {
        run_id: "deploy".into(),
        ..of(main)
    };
    let mut red = configured(&first, "red", run(&gated_source(&gates)));
    red.begin_apply(start("prod"));
    wait_at_gate(&gates, "apply");
    first.crash();

    let daemon = setup.start();
    let attached = |token| {
        let session = open(&daemon, token).unwrap();
        session.send(Request::Attach(AttachRequest {
            run_id: "deploy".into(),
            after_sequence: 0,
        }));
        session
    };
    assert_eq!(attached("blue").reply().unwrap_err().code(), Code::NotFound);
    assert_eq!(listed(&daemon, "blue", "runs", "id"), [""; 0]);
    for command in ["show", "logs", "cancel"] {
        assert_hidden(&daemon, "blue", ["runs", command], "deploy");
    }
    let mut red = attached("red");
    assert_eq!(red.planned().error, "");
    assert_eq!(listed(&daemon, "red", "sessions", "tenant"), ["red"]);

    let blue = configured(&daemon, "blue", run(ONE_RESOURCE)).build(start("prod"));
    assert_eq!(resources_in(&blue.apply.state), ["terraform_data.a"]);
    open_gate(&gates, "apply");
    crate::runs::assert_made_once(&gates, &red.applied());
    assert_eq!(listed(&daemon, "red", "runs", "id"), ["deploy"]);
}

#[test]
fn a_saved_plan_is_applied_only_by_its_tenant() {
    let daemon = with_tenants(TWO).start();
    let planned = configured(&daemon, "red", of(ONE_RESOURCE)).plan(PlanRequest {
        save: true,
        ..start("prod")
    });
    let apply = |token| {
        let mut session = configured(&daemon, token, of(ONE_RESOURCE));
        session.send(Request::Apply(ApplyRequest {
            saved_plan: planned.saved_plan.clone(),
            ..ApplyRequest::default()
        }));
        session.applied()
    };
    assert_contains(&apply("blue").error, "not saved by this tenant");
    assert_eq!(resources_in(&apply("red").state), ["terraform_data.a"]);
}

#[test]
fn a_tenants_environment_is_a_default_for_its_own_sessions() {
    let file = format!("{TWO}env = {{ A = 'a', B = 'b' }}\nsensitive_env.C = 'very-secret'");
    let daemon = with_tenants(&file).sandboxed().start();
    let tenants = daemon.dir().join("tenants");
    let command = format!("echo [$A,$B,$C]; ! cat {}", tenants.display());
    let main = executing("terraform_data", "a", &command, "");
    for (token, expected) in [("blue", "[a,own,[masked]]"), ("red", "[,own,]")] {
        let env = vec![Setting {
            name: "B".into(),
            value: "own".into(),
            ..Setting::default()
        }];
        let built = configured(&daemon, token, Config { env, ..of(&main) }).build(start("w"));
        assert_contains(&built.text(), expected);
    }
    assert!(!daemon.log().contains("very-secret"));
}

#[test]
fn a_tenant_that_asks_for_everything_leaves_the_others_their_share() {
    let setup = with_tenants(TWO).args(["--max-sessions=2", "--max-queued=2"]);
    let daemon = setup.start();
    let mut running = configured(&daemon, "red", of(""));
    running.parse();
    let mut queued = configured(&daemon, "red", of(""));
    wait_until("the second session to be queued", || {
        listed(&daemon, "red", "sessions", "phase") == ["idle", "queued"]
    });
    let refusal = open(&daemon, "red").err().unwrap();
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    assert_contains(refusal.message(), "its share");

    let mut other = configured(&daemon, "blue", of(""));
    assert_eq!(other.parse().error, "");
    running.close().unwrap();
    assert_eq!(queued.parse().error, "");
}

#[test]
fn the_file_is_reloaded_and_a_broken_one_is_not_taken() {
    let setup = Setup::new();
    let file = install(setup.dir(), "tenants", TWO);
    let daemon = setup.env("PROVISIONERD_TENANTS", file).start();
    let (channel, calls) = (connect(&daemon.address).unwrap(), guarded_calls());
    let expect = |token, code| assert_verdicts(&channel, &calls, token, code);
    expect(Some("Bearer red"), Code::Ok);
    expect(None, Code::Unauthenticated);

    install(daemon.dir(), "tenants", "[red]\ntokens = ['new']");
    assert_eq!(
        daemon.wait_for_record("reloaded")["credential"],
        json!("tenants")
    );
    expect(Some("Bearer red"), Code::Unauthenticated);
    install(daemon.dir(), "tenants", "[red");
    daemon.wait_for_record("cannot reload; keeping the old one");
    expect(Some("Bearer new"), Code::Ok);
}

#[test]
fn a_bad_file_is_explained_without_its_secrets() {
    let dir = tempfile::tempdir().unwrap();
    for (content, expected) in [
        ("# nobody", "names no tenant"),
        ("[a]\ntokens = 'sesame'", "line 2: expected a sequence"),
        ("[a]\ntokens = ['sesame", "line 2"),
        ("[a]\ntoken = ['sesame']", "expected one of `tokens`"),
        ("[a]\ntokens = ['sesame ']", "printable ASCII"),
        (
            "a.tokens = ['sesame']\nb.tokens = ['sesame']",
            "the same token",
        ),
        ("['a/b']", "name must be"),
        ("['']", "name must be"),
        ("a.share = 0", "from 1 to 100"),
        ("a.certificate_names = ['a.example']", "--tls-client-ca"),
        ("a.env.TF_DATA_DIR = 'sesame'", "is reserved"),
    ] {
        let mut serve = provisionerd();
        serve
            .args(["serve", "--data-dir"])
            .arg(dir.path().join("data"));
        let file = install(dir.path(), "tenants", content);
        let output = serve.arg("--tenants").arg(file).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{said}");
        assert_contains(&said, expected);
        assert!(!said.contains("sesame"), "{said}");
    }
}
