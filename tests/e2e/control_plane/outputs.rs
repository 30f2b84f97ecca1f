//! Outputs are exact, wherever the state is.

use super::client::*;
use crate::support::{backend::Backend, *};

const OUTPUTS: &str = r#"
    output "huge" { value = [123456789012345678901234567890123456789, 0.1000000000000000000000000001] }
    output "map" { value = tomap({ "é" = "<\"a\">\n" }) }
    output "secret" {
      value     = "in clear"
      sensitive = true
    }"#;

const ENCRYPTION: &str = r#"
    key_provider "pbkdf2" "k" { passphrase = "correct horse battery staple" }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
    plan { method = method.aes_gcm.m }"#;

#[track_caller]
fn assert_exact(applied: &ApplyComplete) {
    let line = |it: &Output| {
        format!(
            "{} {} {} {}",
            it.name, it.value_json, it.type_json, it.sensitive
        )
    };
    assert_eq!(
        Vec::from_iter(applied.outputs.iter().map(line)),
        [
            r#"huge [123456789012345678901234567890123456789,0.1000000000000000000000000001] ["tuple",["number","number"]] false"#,
            r#"map {"é":"<\"a\">\n"} ["map","string"] false"#,
            r#"secret "in clear" "string" true"#,
        ]
    );
}

#[test]
fn from_a_file_from_a_backend_and_without_shortcuts() {
    for engine in Engine::ALL {
        let (backend, setup) = (Backend::start(), Setup::new().engine(engine));
        let (daemon, plain) = (setup.start(), setup.args(["--no-shortcuts"]).start());
        let remote = format!("{}\n{OUTPUTS}", backend.main);
        for (daemon, main) in [(&daemon, OUTPUTS), (&daemon, &remote), (&plain, OUTPUTS)] {
            assert_exact(&daemon.build(&template(main), b"", start("")).apply);
        }
    }
}

#[test]
fn from_an_encrypted_state_by_way_of_an_encrypted_plan() {
    let (backend, daemon) = (Backend::start(), Setup::new().engine(Engine::Tofu).start());
    let encrypted = |main: &str| Config {
        env: vec![secret("TF_ENCRYPTION", ENCRYPTION)],
        ..config(&template(main), b"")
    };
    let local = encrypted(OUTPUTS);
    let applied = apply(&daemon, &local, &save(&daemon, &local, start("local")));
    assert_exact(&applied);
    assert_contains(&String::from_utf8_lossy(&applied.state), "encrypted_data");

    let remote = encrypted(&format!("{}\n{OUTPUTS}", backend.main));
    let blob = save(&daemon, &remote, start("remote"));
    let changed = Config {
        backend_config: vec![setting("username", "new")],
        ..remote.clone()
    };
    assert_contains(
        &try_apply(&daemon, &changed, of_blob(&blob)).error,
        "backend_config is not the plan's",
    );
    assert_exact(&apply(&daemon, &remote, &blob));
}
