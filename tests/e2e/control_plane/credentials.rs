//! A session's `env` reaches its engine and providers, and nothing else.

use std::{fs, path::PathBuf, process::Command};

use super::client::*;
use crate::support::{backend::Backend, *};

/// Every value of an `env` here begins with it.
const MARK: &str = "of-team-a";

/// The files that hold a value of the `env`: in the data directory, and among the daemon's logs.
fn files_with_a_value(daemon: &Daemon) -> Vec<PathBuf> {
    let mut files = files_under(daemon.dir());
    let holds = |content: Vec<u8>| memchr::memmem::find(&content, MARK.as_bytes()).is_some();
    files.retain(|file| fs::read(file).is_ok_and(holds));
    files
}

#[test]
fn no_value_is_on_disk_in_a_blob_in_a_log_or_in_another_session() {
    for engine in Engine::ALL {
        let (backend, setup) = (Backend::start(), watched(engine));
        let logs = format!("--build-log-dir={}", setup.dir().join("logs").display());
        let daemon = setup
            .args([logs])
            .env("PROVISIONERD_LOG_LEVEL", "provisionerd=trace")
            .start();
        backend.store().login = Some(format!("{MARK}-user:{MARK}-password"));
        let prints = format!(
            "echo got $TOKEN and $(cat $KEY_FILE); {}",
            gate(daemon.dir(), "g")
        );
        let main = format!(
            "{}\n{}",
            backend.main,
            executing("null_resource", "y", &prints, "")
        );
        let config = Config {
            env: vec![
                setting("TF_HTTP_USERNAME", &format!("{MARK}-user")),
                setting("TF_HTTP_PASSWORD", &format!("{MARK}-password")),
                secret("TOKEN", &format!("{MARK}-token")),
                Setting {
                    as_file: true,
                    ..secret("KEY_FILE", &format!("{MARK}-key"))
                },
            ],
            ..config(&template(&main), b"")
        };
        let blob = save(&daemon, &config, start("a"));
        let content = content_of(&blob);
        assert!(
            content.contains("unlock_address") && !content.contains(MARK),
            "{engine:?}"
        );

        let mut session = daemon.session_with(&config);
        session.send(Request::Apply(of_blob(&blob)));
        wait_at_gate(daemon.dir(), "g");
        let [key_file] = files_with_a_value(&daemon).try_into().unwrap();
        assert_eq!(fs::read_to_string(key_file).unwrap(), format!("{MARK}-key"));
        let other = daemon.build(
            &template(&executing("null_resource", "y", "env", "")),
            b"",
            start("b"),
        );
        assert!(other.text().contains("TF_IN_AUTOMATION=1") && !other.text().contains(MARK));

        open_gate(daemon.dir(), "g");
        assert_eq!(session.applied().error, "");
        session.confirm();
        assert_contains(&session.text(), "got [masked] and [masked]");
        assert!(!session.text().contains(MARK));
        assert_eq!(files_with_a_value(&daemon), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_secret_that_tf_var_put_into_a_saved_plan_is_masked_in_its_apply() {
    let main = r#"
        variable "sent" {}
        variable "declared" { sensitive = true }
        resource "terraform_data" "x" {
          provisioner "local-exec" { command = "echo got ${var.sent} and ${nonsensitive(var.declared)}" }
        }"#;
    let bare = config(&template(main), b"");
    let with = |as_file| Config {
        env: vec![
            setting("TF_VAR_declared", &format!("{MARK}-declared")),
            Setting {
                as_file,
                ..secret("TF_VAR_sent", &format!("{MARK}-sent"))
            },
        ],
        ..bare.clone()
    };
    for engine in Engine::ALL {
        let daemon = Setup::new().engine(engine).start();
        let blob = save(&daemon, &with(false), start("w"));
        let mut session = daemon.session_with(&bare);
        session.send(Request::Apply(of_blob(&blob)));
        assert_eq!(session.applied().error, "");
        assert_contains(&session.text(), "got [masked] and [masked]");
        assert!(!session.text().contains(MARK));

        let refused = daemon.session_with(&with(true)).plan(PlanRequest {
            save: true,
            ..start("other")
        });
        assert_contains(&refused.error, r#"env "TF_VAR_sent" is sent as_file"#);
    }
}

#[test]
fn the_shortcuts_stay_on_and_each_provider_has_its_own_sessions_values() {
    let main = r#"resource "time_sleep" "x" { create_duration = "1h" }"#;
    for engine in Engine::ALL {
        let daemon = watched(engine).start();
        let config_of = |key| Config {
            env: vec![secret("CLOUD_KEY", key)],
            ..config(&template(main), b"")
        };
        planned(&daemon, &config_of("key-of-a"), start("a"));
        commands(&daemon);

        let mut session = daemon.session_with(&config_of("key-of-b"));
        session.begin_apply(start("b"));
        session.wait_for_log("Creating...");
        let provider = daemon.process("terraform-provider-time").pid;
        let environment = fs::read_to_string(format!("/proc/{provider}/environ")).unwrap();
        assert!(environment.contains("CLOUD_KEY=key-of-b") && !environment.contains("key-of-a"));
        session.cancel();
        assert_eq!(session.applied().error_kind(), ErrorKind::Cancelled);
        let ran = commands(&daemon);
        assert!(
            ran.len() == 3 && ran.iter().all(|line| line.ends_with(" hosted")),
            "{ran:#?}"
        );
    }
}

#[test]
fn a_module_that_one_session_could_fetch_is_not_given_to_another() {
    let daemon = Daemon::start();
    let create = format!(
        "git init -q $0/m && cd $0/m && echo '{ONE}' >main.tf && git add . && \
         git -c user.name=t -c user.email=t@example.com commit -qm first"
    );
    assert!(
        Command::new("sh")
            .args(["-c", &create])
            .arg(daemon.dir())
            .status()
            .unwrap()
            .success()
    );
    // Nothing listens there, so only a session that knows better has the module.
    let anyone = config(
        &template(r#"module "m" { source = "git::http://127.0.0.1:1/m" }"#),
        b"",
    );
    let knowing = Config {
        env: vec![
            setting("GIT_CONFIG_COUNT", "1"),
            setting(
                "GIT_CONFIG_KEY_0",
                &format!("url.{}/.insteadOf", daemon.dir().display()),
            ),
            setting("GIT_CONFIG_VALUE_0", "http://127.0.0.1:1/"),
        ],
        ..anyone.clone()
    };
    planned(&daemon, &knowing, start("a"));
    assert_contains(
        &daemon.session_with(&knowing).build(start("a")).text(),
        "Initialised from the cache",
    );
    assert_contains(
        &daemon.session_with(&anyone).plan(start("b")).error,
        "Failed to download module",
    );
}

#[test]
fn a_backends_password_is_masked_however_it_had_to_be_quoted() {
    let (backend, daemon) = (crate::support::backend::Backend::start(), Daemon::start());
    let mut session = daemon.session_with(&Config {
        backend_config: vec![secret("password", "it's-a-canary$word")],
        env: vec![setting("TF_LOG", "info")],
        provisioner_log_level: "trace".into(),
        ..config(&template(&backend.main), b"")
    });
    assert_eq!(session.plan(start("w")).error, "");
    let log = session.text();
    assert!(
        log.contains("TF_CLI_ARGS_init") && !log.contains("canary"),
        "{log}"
    );
}
