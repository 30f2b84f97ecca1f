//! Ordinary work goes on in the sandbox.

use super::*;

#[test]
fn a_git_module_is_fetched() {
    for engine in Engine::ALL {
        let setup = Setup::new().engine(engine).sandboxed();
        let module = repository(setup.dir());
        let main = format!(
            "module \"m\" {{ source = \"git::file://{}\" }}\noutput \"v\" {{ value = module.m.v }}",
            module.display()
        );
        let daemon = setup.args(["--sandbox-read"]).args([module]).start();
        let state = daemon.build(&template(&main), b"", start("w")).apply.state;
        assert_contains(&String::from_utf8_lossy(&state), "from git");
    }
}

#[test]
fn an_apply_outlives_its_daemon_and_the_next_build_continues_from_it() {
    let setup = Setup::new().sandboxed();
    let open = setup.open_dir();
    let script = format!(
        "echo created >>{}/log; {}",
        open.display(),
        gate(&open, "g")
    );
    let (mut first, main) = (setup.start(), running("null_resource", &script));
    let _lost = first.applying(&main, b"", start("w"));
    wait_at_gate(&open, "g");
    first.crash();
    open_gate(&open, "g");

    let built = setup.start().build(&main, b"", start("w"));
    assert_ne!(built.plan.recovered_from, "");
    assert_eq!(resources_in(&built.apply.state), ["null_resource.a"]);
    assert_eq!(fs::read_to_string(open.join("log")).unwrap(), "created\n");
    first.assert_no_descendants();
}

#[test]
fn a_saved_plan_is_applied_by_another_daemon() {
    let main = template(r#"resource "null_resource" "a" {}"#);
    let [planner, applier] = [(); 2].map(|()| Setup::new().sandboxed().start());
    let request = PlanRequest {
        save: true,
        ..start("w")
    };
    let planned = planner.configured(&main, b"").plan(request.clone());
    assert_eq!(planned.error, "");
    let mut session = applier.configured(&main, b"");
    session.send(Request::Apply(ApplyRequest {
        metadata: request.metadata,
        saved_plan: planned.saved_plan,
        ..ApplyRequest::default()
    }));
    let applied = session.applied();
    assert_eq!(applied.error, "");
    assert_eq!(resources_in(&applied.state), ["null_resource.a"]);
}

#[test]
fn each_session_has_a_home_of_its_own_with_what_is_opened_in_the_daemons() {
    let setup = Setup::new().sandboxed();
    let home = setup.dir().join("home");
    write(home.join(".cloud/credentials"), "opened");
    write(home.join(".ssh/key"), CANARY);
    let setup = setup.env("HOME", &home).env("CLOUD_REGION", "north");
    let flags = ["--inherit-env", "CLOUD_*", "--sandbox-read"];
    let daemon = setup.args(flags).args([home.join(".cloud")]).start();
    let script = "echo $CLOUD_REGION $(cat ~/.cloud/credentials) $(ls -A ~ | grep -v terraform) end; touch ~/mine";
    for workspace in ["a", "b"] {
        let built = daemon.build(&running("terraform_data", script), b"", start(workspace));
        assert_contains(&built.text(), "north opened .cloud end");
    }
}

#[test]
fn a_denied_path_leads_to_the_flag_that_opens_it() {
    let setup = Setup::new().sandboxed();
    let file = write(setup.dir().join("elsewhere/file"), "content");
    let reading = template(&format!("output \"o\" {{ value = file({file:?}) }}"));
    let writing = running("terraform_data", &format!("echo more >>{}", file.display()));

    let daemon = setup.start();
    let error = daemon.configured(&reading, b"").plan(start("")).error;
    assert_contains(&error, "--sandbox-read");
    let daemon = setup.clone().args(["--sandbox-read"]).args([&file]).start();
    daemon.build(&reading, b"", start(""));
    let error = daemon.applying(&writing, b"", start("")).applied().error;
    assert_contains(&error, "--sandbox-write");
    let daemon = setup.args(["--sandbox-write"]).args([&file]).start();
    daemon.build(&writing, b"", start(""));
}
