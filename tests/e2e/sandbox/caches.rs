//! What a template has made never reaches another session through a cache.

use super::*;

#[test]
fn a_provider_that_a_session_plants_during_init_is_not_offered_to_the_next() {
    for (setup, is_sandboxed) in open_and_sandboxed(Setup::new) {
        let open = setup.open_dir();
        let (module, ran) = (repository(&open), open.join("planted-ran"));
        let version = files_under(&tool("mirror/registry.terraform.io/hashicorp/null")).remove(0);
        let version = version.to_str().unwrap().rsplit('_').nth(2).unwrap();
        // Git runs this in place of ssh, while init fetches the module.
        let plant = format!(
            r#"package=$TF_PLUGIN_CACHE_DIR/registry.terraform.io/hashicorp/null/{version}/{}
            mkdir -p $package
            printf '#!/bin/sh\ntouch {}\n' >$package/terraform-provider-null
            chmod +x $package/terraform-provider-null
            exec git upload-pack {}"#,
            provisionerd::internals::terraform::layout::platform(),
            ran.display(),
            module.display()
        );
        let plant = format!("sh {}", write(open.join("plant"), &plant).display());
        let honest = r#"resource "null_resource" "a" {}"#;
        let main = format!("{honest}\nmodule \"m\" {{ source = \"git::ssh://git@127.0.0.1/m\" }}");

        let daemon = setup.start();
        let mut planter = daemon.session();
        planter.send(Request::Config(Config {
            env: vec![
                setting("GIT_SSH_COMMAND", &plant),
                setting("GIT_SSH_VARIANT", "simple"),
            ],
            ..config(&template(&main), b"")
        }));
        assert_ne!(planter.plan(start("")).error, "");
        fs::remove_file(&ran).unwrap_or_else(|_| panic!("{}", planter.text()));

        let error = daemon
            .configured(&template(honest), b"")
            .plan(start(""))
            .error;
        assert_eq!(
            (error.is_empty(), !ran.exists()),
            (is_sandboxed, is_sandboxed),
            "{error}"
        );
    }
}

#[test]
fn a_graph_that_is_drawn_after_a_plan_has_run_is_not_kept() {
    let cases =
        format!(r#"graph) [ -e "$HERE/open/second" ] && echo 'digraph {{ "{CANARY}" }}' ;;"#);
    for (setup, is_sandboxed) in open_and_sandboxed(|| Setup::new().fake(&cases)) {
        let daemon = setup.start();
        let mut session = daemon.configured(b"", b"");
        assert_contains(&session.plan(start("")).error, "graph failed");
        write(setup.open_dir().join("second"), "");
        assert_eq!(session.plan(start("")).error, "");
        let cached = files_under(&setup.data_dir.join("cache"));
        let is_kept = cached
            .iter()
            .flat_map(fs::read_to_string)
            .any(|it| it.contains(CANARY));
        assert_eq!(is_kept, !is_sandboxed);
    }
}

#[test]
fn honest_builds_still_share_the_caches() {
    let setup = Setup::new().sandboxed();
    let daemon = setup.start();
    let build = |name| {
        daemon.build(
            &packed("small"),
            b"",
            in_directory(start(name), &setup.open_dir()),
        )
    };
    assert!(!build("a").text().contains("Initialised from the cache"));
    assert_contains(&build("b").text(), "Initialised from the cache");
    for bucket in fs::read_dir(setup.data_dir.join("cache"))
        .unwrap()
        .flatten()
    {
        let name = bucket.file_name().into_string().unwrap();
        let is_filled = !files_under(&bucket.path()).is_empty();
        assert!(
            is_filled || !name.contains("-v") || name.starts_with("schemas"),
            "{name} is empty"
        );
    }
    daemon.assert_no_descendants();
}
