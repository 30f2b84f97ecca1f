//! The choice of an engine, what init may take from the cache, and init's deadline.

use std::{fs, net::TcpListener};

use serde_json::Value;

use super::{repository::Repository, *};

fn with_engines(engines: [Engine; 2]) -> Daemon {
    let paths = std::env::join_paths(engines.map(Engine::path)).unwrap();
    Setup::new().engine_at(paths.into()).start()
}

fn version_of(built: &Built) -> Value {
    serde_json::from_slice::<Value>(&built.apply.state).unwrap()["terraform_version"].clone()
}

#[test]
fn every_module_has_a_say_in_the_engines_version() {
    let old = "terraform { required_version = \"< 1.6.0\" }\noutput \"o\" { value = 1 }";
    let call = "module \"m\" { source = \"./m\" }\noutput \"o\" { value = module.m.o }";
    let repository = Repository::serving(&[("main.tf", old)]);
    let daemon = with_engines([Engine::Terraform, Engine::OldTerraform]);
    for archive in [
        archive(&[("main.tf", call), ("m/main.tf", old)]),
        template(&repository.call("")),
    ] {
        assert_eq!(version_of(&daemon.build(&archive, b"", start(""))), "1.5.7");
    }
}

#[test]
fn a_template_of_tofu_files_is_read_and_run_as_opentofu_does() {
    let main = "variable \"region\" { type = string }\noutput \"o\" { value = var.region }";
    let daemon = with_engines([Engine::Terraform, Engine::Tofu]);
    let mut session = daemon.configured(&archive(&[("main.tofu", main)]), b"");
    assert_eq!(session.parse().template_variables[0].name, "region");
    assert_eq!(
        output(&session.build(with_values(&[("region", "south")]))),
        "south"
    );

    let unmet = archive(&[("main.tofu", r#"terraform { required_version = "< 1" }"#)]);
    let refused = daemon.configured(&unmet, b"").plan(start(""));
    assert_contains(&refused.error, "Unsupported OpenTofu Core version");

    let both = archive(&[("main.tf", "variable \"other\" {}"), ("main.tofu", main)]);
    for (daemon, name) in [
        (daemon, "other"),
        (Setup::new().engine(Engine::Tofu).start(), "region"),
    ] {
        assert_eq!(
            daemon.configured(&both, b"").parse().template_variables[0].name,
            name
        );
    }
}

#[test]
fn a_variable_may_choose_a_source_inside_a_downloaded_module() {
    for (engine, constant) in [(Engine::Tofu, ""), (Engine::Terraform, "const = true")] {
        let declared =
            format!("variable \"flavour\" {{\n type = string\n default = \"a\"\n {constant}\n}}\n");
        let inner =
            "module \"n\" { source = \"./${var.flavour}\" }\noutput \"o\" { value = module.n.o }";
        let repository = Repository::serving(&[
            ("main.tf", &(declared.clone() + inner)),
            ("a/main.tf", "output \"o\" { value = \"a\" }"),
            ("b/main.tf", "output \"o\" { value = \"b\" }"),
        ]);
        let archive = template(&(declared + &repository.call("flavour = var.flavour")));
        let daemon = Setup::new().engine(engine).start();
        for flavour in ["a", "b"] {
            let built = daemon.build(&archive, b"", with_values(&[("flavour", flavour)]));
            assert_eq!(output(&built), flavour, "{engine:?}");
        }
    }
}

#[test]
fn an_import_resolves_modules_afresh_and_a_build_does_not() {
    let version = |number| format!("output \"o\" {{ value = {number} }}");
    let repository = Repository::serving(&[("main.tf", &version(1))]);
    let (daemon, archive) = (Daemon::start(), template(&repository.call("")));
    assert_eq!(output(&daemon.build(&archive, b"", start(""))), 1);

    repository.publish(&[("main.tf", &version(2))]);
    assert_eq!(output(&daemon.build(&archive, b"", start("a"))), 1);
    assert_eq!(output(&daemon.build(&archive, b"", start(""))), 2);
    assert_eq!(output(&daemon.build(&archive, b"", start("b"))), 2);
}

#[test]
fn an_override_in_the_settings_folder_reaches_a_prepared_template() {
    let setup = Setup::new();
    let (home, nowhere) = (setup.dir().join("home"), setup.dir().join("no-provider"));
    fs::create_dir_all(home.join(".terraform.d")).unwrap();
    fs::create_dir(&nowhere).unwrap();
    let settings = |overrides: &str| {
        let mirror = format!("filesystem_mirror {{ path = {:?} }}", tool("mirror"));
        let text = format!("provider_installation {{\n{overrides}\n{mirror}\n}}\n");
        fs::write(home.join(".terraform.d/mine.tfrc"), text).unwrap();
    };
    let daemon = setup
        .env("HOME", &home)
        .env("TF_CLI_CONFIG_FILE", "")
        .start();
    let archive = template("resource \"null_resource\" \"a\" {}");
    settings("");
    assert_eq!(daemon.configured(&archive, b"").plan(start("")).error, "");

    settings(&format!(
        "dev_overrides {{ \"hashicorp/null\" = {nowhere:?} }}"
    ));
    let mut session = daemon.configured(&archive, b"");
    assert_ne!(session.plan(start("")).error, "");
    assert_contains(&session.text(), "no-provider");
}

#[test]
fn the_hashes_of_a_provider_that_only_the_state_needs_are_checked() {
    let daemon = Daemon::start();
    let built = daemon.build(
        &template("resource \"null_resource\" \"a\" {}"),
        b"",
        start(""),
    );
    let lock = format!(
        "provider \"{}/hashicorp/null\" {{\n version = \"3.3.0\"\n hashes = [\"h1:{}=\"]\n}}",
        Engine::Terraform.host(),
        "A".repeat(43)
    );
    let archive = archive(&[("main.tf", ""), (".terraform.lock.hcl", &lock)]);
    let error = daemon
        .configured(&archive, &built.apply.state)
        .plan(start(""))
        .error;
    assert_contains(&error, "checksums");
}

#[test]
fn the_wait_behind_another_daemons_init_has_inits_deadline() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let source = format!("http://{}/m.zip", silent.local_addr().unwrap());
    let archive = template(&format!("module \"m\" {{ source = {source:?} }}"));
    let setup = Setup::new();
    let (holder, waiter) = (setup.start(), setup.args(["--init-timeout=1s"]).start());
    let held = holder.configured(&archive, b"");
    held.send(Request::Plan(start("a")));
    let _download = silent.accept().unwrap();
    holder.signal(Signal::STOP);

    let error = waiter.configured(&archive, b"").plan(start("b")).error;
    assert_contains(&error, "deadline of 1s, while it waited for another build");
}

#[test]
fn show_is_timed_as_a_part_of_its_stage() {
    let daemon = Setup::new().fake("").args(["--no-shortcuts"]).start();
    let built = daemon.build(&template(""), b"", start(""));
    for (timings, stage) in [(built.plan.timings, "plan"), (built.apply.timings, "apply")] {
        let show = timings.iter().find(|it| it.resource == "coder_stage_show");
        assert_eq!(show.unwrap().stage, stage);
    }
}
