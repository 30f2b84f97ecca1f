//! Every shortcut gives the results of the plain path, and the shortcuts are really taken.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use serde_json::{Value, json};

use crate::support::{backend::Backend, *};

/// A daemon with every shortcut, and one with none.
struct Pair([Daemon; 2]);

/// What a client can tell of a build, less ids, times and random values.
fn essence(Built { plan, apply, .. }: &Built) -> Value {
    let (json, state): (Value, Value) = (
        serde_json::from_slice(&plan.plan).unwrap(),
        serde_json::from_slice(&apply.state).unwrap(),
    );
    let changes = json["resource_changes"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|it| json!([it["address"], it["change"]["actions"]]));
    json!({
        "changes": Value::from_iter(changes),
        "planned": format!("{:?} {:?} {:?}", plan.resources, plan.modules, plan.resource_replacements),
        "module_files": plan.module_files.len(),
        "applied": format!("{:?}", apply.resources),
        "state": resources_in(&apply.state),
        "outputs": state["outputs"],
    })
}

impl Pair {
    fn start(engine: Engine) -> Self {
        Self([&[][..], &["--no-shortcuts"]].map(|flags| {
            Setup::new()
                .engine(engine)
                .args(flags)
                .env("PROVISIONERD_LOG_LEVEL", "provisionerd=debug")
                .start()
        }))
    }

    /// Builds cold, warm and plain, and returns the essence that all three must share.
    #[track_caller]
    fn agree(&self, archive: &[u8], state: &[u8], request: &PlanRequest) -> Value {
        let [cold, warm, plain] =
            [0, 0, 1].map(|index| essence(&self.0[index].build(archive, state, request.clone())));
        assert_eq!((&cold, &warm), (&plain, &plain));
        self.0[0].assert_no_descendants();
        plain
    }

    /// The latest engine commands of the daemon with shortcuts, with how many providers each got.
    /// Its log lags, so this waits for all of its `builds`.
    fn last_commands(&self, builds: usize, count: usize) -> String {
        let all = wait_for("the log", || {
            Some(self.0[0].records("running the engine"))
                .filter(|all| all.iter().filter(|it| it["step"] == "apply").count() == builds)
        });
        let last = all[all.len() - count..].iter().map(|it| {
            format!(
                "{}:{}",
                it["step"].as_str().unwrap(),
                it["supervised_providers"]
            )
        });
        last.collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn a_warm_build_is_three_commands_with_hosted_providers() {
    for engine in Engine::ALL {
        let pair = Pair::start(engine);
        let request = in_directory(start(""), pair.0[0].dir());
        pair.agree(&packed("small"), b"", &request);
        assert_eq!(pair.last_commands(2, 4), "apply:3 plan:3 show:3 apply:3");
        assert_contains(
            &pair.0[0].cli_json(&["cache", "list"]).to_string(),
            "hashicorp/random tfplugin5.Provider/GetSchema",
        );
        let state = pair.0[0].build(&packed("small"), b"", request).apply.state;
        // Each of the three destroys must find the world as the others do.
        for name in ["hostname", "fstab"] {
            fs::remove_file(pair.0[0].dir().join(name)).unwrap();
        }
        pair.agree(
            &packed("small"),
            &state,
            &in_directory(destroy(""), pair.0[0].dir()),
        );
    }
}

#[test]
fn a_nested_engine_gets_providers_of_its_own() {
    for engine in Engine::BOTH {
        let pair = Pair::start(engine);
        // In our directory it meets the stand-ins, and must still be told of every type.
        let nested = format!(
            "'{0}' providers schema -json | grep -q null_data_source && cd inner && '{0}' init && '{0}' apply -auto-approve",
            engine.path().display()
        );
        let files = [
            ("main.tf", "module \"m\" { source = \"./m\" }"),
            (
                "m/main.tf",
                &executing("null_resource", "outer", &nested, ""),
            ),
            ("inner/main.tf", "resource \"null_resource\" \"inner\" {}"),
        ];
        pair.agree(&archive(&files), b"", &start(""));
        assert_eq!(pair.last_commands(2, 1), "apply:1");
    }
}

#[test]
fn an_alias_or_a_log_level_rules_no_provider_out() {
    let main = "provider \"null\" { alias = \"b\" }\nresource \"null_resource\" \"a\" {}\nresource \"null_resource\" \"b\" { provider = null.b }\nresource \"time_static\" \"t\" {}";
    let pair = Pair::start(Engine::Terraform);
    pair.agree(&template(main), b"", &start(""));
    assert_eq!(pair.last_commands(2, 1), "apply:2");

    let session = pair.0[0].session();
    session.send(Request::Config(Config {
        provisioner_log_level: "debug".into(),
        ..config(&template(main), b"")
    }));
    // A provider's own first words.
    assert_contains(&session.build(start("")).text(), "plugin address");
    assert_eq!(pair.last_commands(3, 1), "apply:2");
}

#[test]
fn the_engine_is_tuned_unless_the_operator_has_and_a_small_provider_never() {
    let main = r#"
        data "external" "go" { program = ["sh", "-c", "printf '{\"gc\":\"%s\"}' \"$GOGC\""] }
        output "gc" { value = data.external.go.result.gc }"#;
    let second = "\nresource \"null_resource\" \"a\" {}";
    for (name, value, more, [in_plan, in_show, elsewhere]) in [
        ("UNRELATED", "1", second, ["400", "400", ""]),
        ("UNRELATED", "1", "", ["", "400", ""]),
        ("GOGC", "50", second, ["50"; 3]),
        ("GOMEMLIMIT", "1GiB", second, [""; 3]),
    ] {
        let setup = Setup::new().before_engine(r#"printf %s "$GOGC" >"$HERE/$1""#);
        let daemon = setup.env(name, value).start();
        let built = daemon.build(&template(&[main, more].concat()), b"", start(""));
        let of = |command| fs::read_to_string(daemon.dir().join(command)).unwrap();
        assert_eq!(
            ["plan", "show", "apply"].map(of),
            [in_plan, in_show, elsewhere]
        );
        assert_eq!(essence(&built)["outputs"]["gc"]["value"], elsewhere);
    }
}

#[test]
fn a_providers_scripts_get_the_daemons_limit_on_descriptors() {
    // More instances than are started ahead.
    let main = String::from_iter((0..3).map(|n| {
        format!(
            r#"provider "external" {{ alias = "p{n}" }}
            data "external" "d{n}" {{
              provider = external.p{n}
              program  = ["sh", "-c", "[ $(ulimit -n) = 512 ] && echo {{}}"]
            }}
            "#
        )
    }));
    let daemon = Setup::new().under(["prlimit", "--nofile=512:"]).start();
    let mut session = daemon.configured(&template(&main), b"");
    assert_eq!(session.plan(start("")).error, "");
}

#[test]
fn a_type_that_enters_the_backend_after_the_survey_is_planned_for() {
    let (backend, setup) = (Backend::start(), Setup::new());
    let hold = format!(
        r#"if [ $1 = plan ] && [ -e "$HERE/hold" ]; then {}; fi"#,
        gate(setup.dir(), "plan")
    );
    let daemon = setup.before_engine(&hold).start();
    let pet = format!("{}resource \"random_pet\" \"p\" {{}}\n", backend.block);
    let both = format!("{pet}resource \"random_uuid\" \"u\" {{}}");
    daemon.build(&template(&both), b"", start("w"));
    let state = std::mem::take(&mut backend.store().state);

    fs::write(daemon.dir().join("hold"), "").unwrap();
    let mut session = daemon.configured(&template(&pet), b"");
    session.send(Request::Plan(start("w")));
    wait_at_gate(daemon.dir(), "plan");
    backend.store().state = state;
    open_gate(daemon.dir(), "plan");
    assert_eq!(session.planned().error, "");
    assert_contains(&session.text(), "planning again");
    assert_contains(&session.text(), "0 to add, 0 to change, 1 to destroy");
}

#[test]
fn a_tampered_provider_is_never_run() {
    for engine in Engine::BOTH {
        let (pair, main) = (
            Pair::start(engine),
            template("resource \"null_resource\" \"x\" {}"),
        );
        let (daemon, before) = (&pair.0[0], pair.agree(&main, b"", &start("")));
        let tamper = || {
            let stored = files_under(&daemon.setup.data_dir.join("cache"));
            let binary = stored
                .iter()
                .find(|file| file.to_string_lossy().contains("terraform-provider-null"))
                .unwrap();
            fs::set_permissions(binary, PermissionsExt::from_mode(0o755)).unwrap();
            script(
                binary,
                &format!("#!/bin/sh\ntouch {}/ran", daemon.dir().display()),
            );
        };
        tamper();
        assert_eq!(pair.agree(&main, b"", &start("")), before);

        let mut session = daemon.configured(&main, b"");
        assert_eq!(session.plan(start("")).error, "");
        tamper();
        session.send(Request::Apply(ApplyRequest::default()));
        assert!(!session.applied().error.is_empty());
        assert_contains(&session.text(), "hashicorp/null");
        assert!(!daemon.dir().join("ran").exists());
    }
}

fn commit(repository: &Path, value: &str) {
    fs::create_dir_all(repository).unwrap();
    fs::write(
        repository.join("main.tf"),
        format!(
            "output \"v\" {{ value = \"{value}\" }}\nresource \"terraform_data\" \"{value}\" {{}}"
        ),
    )
    .unwrap();
    let script = "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm change";
    assert!(
        Command::new("sh")
            .args(["-c", script])
            .current_dir(repository)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_changed_module_is_seen() {
    for engine in Engine::BOTH {
        let pair = Pair::start(engine);
        let repository = pair.0[0].dir().join("module");
        let calling = |source: &str| {
            format!(
                "module \"m\" {{ source = \"{source}\" }}\noutput \"v\" {{ value = module.m.v }}"
            )
        };
        for value in ["one", "two"] {
            commit(&repository, value);
            let module = fs::read_to_string(repository.join("main.tf")).unwrap();
            let inside = archive(&[("main.tf", &calling("./m")), ("m/main.tf", &module)]);
            for main in [
                inside,
                template(&calling(&format!("git::file://{}", repository.display()))),
            ] {
                assert_eq!(
                    pair.agree(&main, b"", &start(""))["outputs"]["v"]["value"],
                    value
                );
            }
        }
    }
}

#[test]
fn a_downloaded_module_is_reused_until_it_is_due_to_be_resolved_again() {
    let served = std::sync::Arc::new(std::sync::Mutex::new("one"));
    let value = std::sync::Arc::clone(&served);
    let port = web::serve(None, move |_| {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        std::io::Write::write_all(
            &mut gzip,
            &template(&format!(
                "output \"v\" {{ value = \"{}\" }}",
                value.lock().unwrap()
            )),
        )
        .unwrap();
        (200, gzip.finish().unwrap())
    });
    let main = template(&format!(
        "module \"m\" {{ source = \"http://127.0.0.1:{port}/m.tar.gz\" }}\noutput \"v\" {{ value = module.m.v }}"
    ));
    let output = |daemon: &Daemon| {
        // With a workspace, since an import always fetches its modules afresh.
        essence(&daemon.build(&main, b"", start("w")))["outputs"]["v"]["value"].take()
    };
    let pair = Pair::start(Engine::Terraform);
    pair.agree(&main, b"", &start(""));
    let files = pair
        .0
        .each_ref()
        .map(|daemon| daemon.configured(&main, b"").plan(start("")).module_files);
    assert!(!files[0].is_empty() && files[0] == files[1]);

    *served.lock().unwrap() = "two";
    assert_eq!(output(&pair.0[0]), "one");
    assert_eq!(
        output(
            &pair.0[0]
                .setup
                .clone()
                .args(["--resolve-interval=0s"])
                .start()
        ),
        "two"
    );
}

#[test]
fn a_resource_that_is_only_in_state_is_destroyed_by_its_provider() {
    for engine in Engine::BOTH {
        let pair = Pair::start(engine);
        let (file, kept) = (
            pair.0[0].dir().join("old"),
            "resource \"null_resource\" \"kept\" {}",
        );
        let old = format!(
            "{kept}\nresource \"local_file\" \"old\" {{\n filename = {file:?}\n content = \"\"\n}}"
        );
        pair.agree(&template(kept), b"", &start(""));
        for daemon in &pair.0 {
            let state = daemon.build(&template(&old), b"", start("")).apply.state;
            assert!(file.exists());
            let built = daemon.build(&template(kept), &state, start(""));
            assert_eq!(
                essence(&built)["changes"],
                json!([
                    ["local_file.old", ["delete"]],
                    ["null_resource.kept", ["no-op"]]
                ])
            );
            assert!(!file.exists());
        }
    }
}

#[test]
fn a_low_soft_limit_on_descriptors_does_not_bound_the_aliases() {
    let alias = |number| {
        format!(
            "provider \"null\" {{ alias = \"a{number}\" }}\n\
             resource \"null_resource\" \"r{number}\" {{ provider = null.a{number} }}\n"
        )
    };
    let limited = Setup::new().under(["sh", "-c", r#"ulimit -Sn 96 && exec "$@""#, "sh"]);
    let main = template(&String::from_iter((0..20).map(alias)));
    let built = limited.start().build(&main, b"", start(""));
    assert_eq!(resources_in(&built.apply.state).len(), 20);
}
