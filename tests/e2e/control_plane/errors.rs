//! Bad input is named before anything runs, and every error says whose move it is.

use super::client::*;
use crate::support::{backend::Backend, *};

type Mistake<T> = (fn(&mut T), &'static str);

#[test]
fn a_bad_config_ends_the_call() {
    let daemon = watched(Engine::Terraform).start();
    let mistakes: [Mistake<Config>; 12] = [
        (
            |it| it.root_directory = "a/../../b".into(),
            r#"root_directory "a/../../b""#,
        ),
        (
            |it| it.root_directory = "/etc".into(),
            r#"root_directory "/etc""#,
        ),
        (|it| it.root_directory = "absent".into(), "no such folder"),
        (|it| it.root_directory = "main.tf".into(), "no such folder"),
        (
            |it| it.env = vec![setting("TF_DATA_DIR", "x")],
            r#"env "TF_DATA_DIR" is reserved"#,
        ),
        (
            |it| it.env = vec![setting("TF_CLI_ARGS_plan", "x")],
            "is reserved",
        ),
        (
            |it| it.env = vec![setting("TF_PLUGIN_CACHE_DIR", "x")],
            "is reserved",
        ),
        (
            |it| it.env = vec![setting("KEY=hush", "")],
            r#"env "KEY=" has a name"#,
        ),
        (|it| it.env = vec![setting("KEY", "hush\0")], "holds a NUL"),
        (
            |it| it.env = vec![setting("KEY", &"hush".repeat(1 << 15))],
            "send it with as_file",
        ),
        (
            |it| it.backend_config = vec![setting("", "hush")],
            r#"backend_config "" has a name"#,
        ),
        (
            |it| it.terraform_workspace = "../up".into(),
            r#"terraform_workspace "../up""#,
        ),
    ];
    for (mistake, cause) in mistakes {
        let mut config = config(&template(ONE), b"");
        mistake(&mut config);
        let status = daemon.session_with(&config).reply().unwrap_err();
        assert_contains(status.message(), cause);
        assert_eq!(status.code(), tonic::Code::InvalidArgument);
        assert!(!status.message().contains("hush"));
    }
    assert!(commands(&daemon).is_empty() && daemon.work_dirs().is_empty());
}

#[test]
fn bad_options_fail_the_plan() {
    let daemon = watched(Engine::Terraform).start();
    let mut session = daemon.configured(&template(ONE), b"");
    let mistakes: [Mistake<PlanRequest>; 7] = [
        (
            |it| (it.speculative, it.save) = (true, true),
            "speculative and save exclude",
        ),
        (
            |it| (it.refresh_only, it.skip_refresh) = (true, true),
            "refresh_only and skip_refresh",
        ),
        (
            |it| (it.refresh_only, it.replace) = (true, vec!["a.b".into()]),
            "refresh_only and replace",
        ),
        (
            |it| (it.refresh_only, it.metadata) = (true, destroy("w").metadata),
            "refresh_only and a destroy",
        ),
        (
            |it| (it.replace, it.metadata) = (vec!["a.b".into()], destroy("w").metadata),
            "replace and a destroy",
        ),
        (|it| it.parallelism = -1, "cannot be negative"),
        (|it| it.targets = vec![String::new()], "is no address"),
    ];
    for (mistake, cause) in mistakes {
        let mut request = start("w");
        mistake(&mut request);
        let refused = session.plan(request);
        assert_contains(&refused.error, cause);
        assert_eq!(refused.error_kind(), ErrorKind::Template);
    }
    assert_eq!(commands(&daemon).len(), 0);
    session.build(PlanRequest {
        parallelism: 3,
        ..start("w")
    });
    let limited = commands(&daemon)
        .into_iter()
        .filter(|line| line.contains(" -parallelism=3"));
    assert_eq!(limited.count(), 2);
}

fn places(diagnostics: &[Diagnostic]) -> Vec<String> {
    let place = |it: &Diagnostic| format!("{} {}:{} {}", it.severity, it.file, it.line, it.address);
    diagnostics
        .iter()
        .map(|it| place(it).trim_end().to_owned())
        .collect()
}

#[test]
fn a_mistake_in_the_template_has_its_file_and_line() {
    for engine in Engine::ALL {
        let daemon = Setup::new().engine(engine).start();
        let with_module = |module| Config {
            root_directory: "live".into(),
            ..config(
                &archive(&[
                    ("live/main.tf", r#"module "m" { source = "../m" }"#),
                    ("m/main.tf", module),
                ]),
                b"",
            )
        };
        // Init finds the first, and plan the second.
        for module in ["\n\nresource {}", "\n\noutput \"o\" { value = var.absent }"] {
            let failed = daemon.session_with(&with_module(module)).plan(start(""));
            assert_eq!(
                places(&failed.diagnostics),
                ["error ../m/main.tf:3"],
                "{engine:?} {:#?}",
                failed.diagnostics
            );
            assert_eq!(failed.error_kind(), ErrorKind::Template);
        }

        let failing = executing("terraform_data", "x", "false", "");
        let mut session = daemon.session_with(&with_module(&failing));
        for (targets, replace) in [
            (vec!["no address".into()], vec![]),
            (vec![], vec!["module.m".into()]),
        ] {
            let failed = session.plan(PlanRequest {
                targets,
                replace,
                ..start("")
            });
            assert_eq!(
                failed.error_kind(),
                ErrorKind::Template,
                "{engine:?} {:?}",
                failed.diagnostics
            );
        }
        session.begin_apply(start(""));
        let failed = session.applied();
        assert_eq!(
            places(&failed.diagnostics),
            ["error ../m/main.tf:3 module.m.terraform_data.x"]
        );
        assert_eq!(failed.error_kind(), ErrorKind::Engine);
    }
}

#[test]
fn a_modules_host_that_is_down_is_no_mistake_in_the_template() {
    for engine in Engine::ALL {
        let setup = Setup::new().engine(engine);
        let trusted = setup.dir().join("host.pem");
        let port = web::serve(Some(&trusted), |_| (503, Vec::new()));
        let daemon = setup.env("SSL_CERT_FILE", trusted).start();
        for source in [
            format!("https://127.0.0.1:{port}/m.zip"),
            format!("127.0.0.1:{port}/team/network/aws"),
        ] {
            let main = format!(r#"module "m" {{ source = "{source}" }}"#);
            let failed = daemon.configured(&template(&main), b"").plan(start(""));
            assert_eq!(places(&failed.diagnostics), ["error main.tf:1"]);
            assert_eq!(failed.error_kind(), ErrorKind::Engine, "{}", failed.error);
        }
    }
}

#[test]
fn a_lock_a_deadline_and_a_crash_each_have_their_kind() {
    let (backend, daemon) = (
        Backend::start(),
        Setup::new().args(["--lock-timeout=1s"]).start(),
    );
    backend.hold_lock();
    // The first fails at the backend's lock, and the second at the workspace's, which the first has.
    let mut sessions = [&backend.main, ONE].map(|main| daemon.configured(&template(main), b""));
    for session in &mut sessions {
        assert_eq!(session.plan(start("w")).error_kind(), ErrorKind::Locked);
    }
    for (plan, timeout, kind) in [
        ("exec sleep 600", "1s", ErrorKind::Timeout),
        ("kill -9 $$", "1h", ErrorKind::Crash),
    ] {
        let setup = Setup::new().fake(&format!("plan) {plan} ;;"));
        let daemon = setup.args(["--plan-timeout", timeout]).start();
        assert_eq!(
            daemon
                .configured(&template(""), b"")
                .plan(start(""))
                .error_kind(),
            kind
        );
    }
}
