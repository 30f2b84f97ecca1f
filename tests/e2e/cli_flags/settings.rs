//! Where and how the client has a template run: its root, environment, backend and workspace.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use serde_json::json;

use crate::{desk::Desk, support::*};

#[test]
fn a_folder_brings_the_modules_that_it_calls_and_nothing_else() {
    let sent = r#"output o { value = fileset("${path.module}/../..", "**") }"#;
    let call =
        |source| format!("module m {{ source = \"{source}\" }}\noutput o {{ value = module.m.o }}");
    let desk = Desk::with(&[
        ("repo/envs/dev/main.tf", &call("../../modules/outer")),
        ("repo/envs/prod/main.tf", "variable of_prod {}"),
        ("repo/envs/prod/terraform.tfstate", "{}"),
        ("repo/modules/outer/main.tf", &call("../inner")),
        ("repo/modules/inner/main.tf", sent),
        ("repo/modules/inner/files/data", ""),
        ("repo/modules/inner/terraform.tfstate", "{}"),
        ("repo/README", ""),
    ]);
    let files = |script| {
        desk.exits(0, script);
        let seen = desk.json("p output")["outputs"]["o"]["value"].take();
        let mut seen: Vec<String> = serde_json::from_value(seen).unwrap();
        // The engine makes these itself.
        seen.retain(|name| !name.starts_with("envs/dev/.") && name != "envs/dev/terraform.tfstate");
        seen
    };
    let mut expected = vec![
        "envs/dev/main.tf",
        "modules/inner/files/data",
        "modules/inner/main.tf",
        "modules/outer/main.tf",
    ];
    assert_eq!(files("p apply repo/envs/dev"), expected);
    expected.extend(["README", "envs/prod/main.tf"]);
    expected.sort();
    assert_eq!(files("p apply repo --root envs/dev"), expected);
    let parsed = desk.json("tar cf t repo; p parse t --root repo/envs/prod");
    assert_eq!(parsed["variables"][0]["name"], "of_prod");
}

#[test]
fn the_environment_arrives_and_its_secrets_are_masked() {
    let desk = Desk::with(&[
        (
            "t/keys.env",
            "\u{feff}# keys\r\nexport REGION=north\r\nMY_TOKEN='canary 1'\r\nOUTRANKED=file\r\n",
        ),
        ("t/account", "canary-2"),
    ]);
    let main = r#"resource terraform_data a {
      provisioner local-exec {
        command = "echo $REGION,$MY_TOKEN,$(cat $ACCOUNT),$URL,$OUTRANKED,$(ls *.env account 2>&-) | tee 'SEEN'"
      }
    }"#;
    desk.write(
        "t/main.tf",
        &main.replace("SEEN", desk.at("seen").to_str().unwrap()),
    );
    let (shown, said) = desk.exits(
        0,
        "URL=https://canary-3.test p apply t --env URL --env OUTRANKED=flag \
         --env-file t/keys.env --env-as-file ACCOUNT=t/account",
    );
    let seen = fs::read_to_string(desk.at("seen")).unwrap();
    assert_eq!(
        seen,
        "north,canary 1,canary-2,https://canary-3.test,flag,\n"
    );
    assert_contains(&said, "north,[masked],[masked],[masked],flag");
    assert!(!(shown + &said).contains("canary"), "{said}");
}

#[test]
fn each_terraform_workspace_has_the_state_file_that_the_engine_would_use() {
    let main = "resource terraform_data a {}\noutput o { value = terraform.workspace }";
    let desk = Desk::with(&[("main.tf", main)]);
    desk.exits(
        0,
        "p plan . --terraform-workspace blue; test ! -e terraform.tfstate.d",
    );
    desk.exits(
        0,
        "p apply . --terraform-workspace blue; test ! -e terraform.tfstate",
    );
    assert_eq!(
        desk.exits(0, "p output --raw o --terraform-workspace blue")
            .0,
        "blue"
    );
    desk.exits(0, "TF_WORKSPACE=blue terraform plan -detailed-exitcode");
    let said = desk
        .exits(2, "mkdir up; cd up; p apply .. --terraform-workspace blue")
        .1;
    assert_contains(
        &said,
        "terraform.tfstate.d/blue/terraform.tfstate`, but the default",
    );
}

#[test]
fn a_backend_is_reached_by_its_settings_for_builds_outputs_and_unlock() {
    let store = Arc::new(Mutex::new((Vec::new(), false)));
    let served = Arc::clone(&store);
    let port = web::serve(None, move |request| {
        let (state, is_locked) = &mut *served.lock().unwrap();
        match (request.method.as_str(), request.path.as_str()) {
            ("GET", "/state") if !state.is_empty() => return (200, state.clone()),
            ("POST", "/state") => *state = request.body,
            ("LOCK", "/lock") if *is_locked => {
                return (423, json!({"ID": "held"}).to_string().into());
            }
            ("LOCK", "/lock") => *is_locked = true,
            ("UNLOCK", "/unlock") => *is_locked = false,
            _ => return (404, Vec::new()),
        }
        (200, Vec::new())
    });
    let url = format!("http://127.0.0.1:{port}");
    let main = "terraform {\n backend \"http\" {}\n}\nvariable v {}\n\
                resource terraform_data a {}\noutput o { value = var.v }";
    let settings =
        format!("address = \"{url}/outranked\"\nlock_address = \"{url}/lock\"\nretry_max = 0");
    let desk = Desk::with(&[
        ("repo/t/main.tf", main),
        ("b.hcl", &settings),
        ("v.tfvars", "v = \"kept\"\nstray = 1"),
    ]);
    let flags = format!(
        "--root t --var-file v.tfvars --backend-config b.hcl --backend-config address={url}/state \
         --env TF_HTTP_UNLOCK_ADDRESS={url}/unlock"
    );
    let applied = desk.json(&format!("p apply repo {flags}"));
    assert_eq!(applied["outputs"]["o"]["value"], "kept");
    assert_eq!(resources_in(&store.lock().unwrap().0), ["terraform_data.a"]);

    store.lock().unwrap().1 = true;
    assert_eq!(
        desk.exits(0, &format!("p output --raw o --template repo {flags}"))
            .0,
        "kept"
    );
    desk.exits(0, &format!("p unlock repo --id held {flags}"));
    assert!(!store.lock().unwrap().1);

    desk.exits(0, &format!("rm terraform.tfstate; p destroy repo {flags}"));
    assert!(resources_in(&store.lock().unwrap().0).is_empty());
}
