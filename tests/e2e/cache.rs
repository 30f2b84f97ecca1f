//! The provider store and prepared templates, against a network mirror on loopback.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::json;

use crate::support::{
    web::{self, HttpReply},
    *,
};

#[derive(Default)]
struct Mirror {
    downloads: Vec<String>,
    down: bool,
    cuts_downloads: bool,
}

impl Mirror {
    /// Serves the local mirror's packages by the network mirror protocol.
    fn answer(&mut self, path: &str) -> HttpReply {
        let (provider, file) = path[1..].rsplit_once('/').unwrap();
        let package = files_under(&tool("mirror").join(provider)).pop().unwrap();
        let name = package.file_name().unwrap().to_str().unwrap();
        let (version, platform) = name
            .split_once('_')
            .unwrap()
            .1
            .trim_end_matches(".zip")
            .split_once('_')
            .unwrap();
        match file {
            _ if self.down => (503, Vec::new()),
            "index.json" => (200, json!({"versions": {version: {}}}).to_string().into()),
            _ if file.ends_with(".json") => (
                200,
                json!({"archives": {platform: {"url": name}}})
                    .to_string()
                    .into(),
            ),
            _ => {
                self.downloads
                    .push(provider.rsplit('/').next().unwrap().into());
                (
                    if self.cuts_downloads { 0 } else { 200 },
                    fs::read(&package).unwrap(),
                )
            }
        }
    }
}

fn mirrored(engine: Engine) -> (Setup, Arc<Mutex<Mirror>>) {
    let (setup, mirror) = (Setup::new().engine(engine), Arc::<Mutex<Mirror>>::default());
    let (certificate, settings, served) = (
        setup.dir().join("mirror.pem"),
        setup.dir().join("rc"),
        Arc::clone(&mirror),
    );
    let port = web::serve(Some(&certificate), move |request| {
        served.lock().unwrap().answer(&request.path)
    });
    fs::write(&settings, format!("provider_installation {{\n network_mirror {{ url = \"https://127.0.0.1:{port}/\" }}\n}}")).unwrap();
    let setup = setup
        .env("SSL_CERT_FILE", certificate)
        .env("TF_CLI_CONFIG_FILE", settings)
        .env("TF_REGISTRY_DISCOVERY_RETRY", "0");
    (setup, mirror)
}

/// A template of its own for each `n`, with the null provider.
fn nulls(n: usize) -> String {
    format!("resource \"null_resource\" \"r{n}\" {{}}\n")
}

fn cached(daemon: &Daemon, kind: &str) -> Vec<String> {
    let entries = daemon.cli_json(&["cache", "list"])["entries"].take();
    let of_kind = entries
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["kind"] == kind);
    of_kind
        .map(|entry| entry["name"].as_str().unwrap().to_owned())
        .collect()
}

/// The lock file that the engine writes for the null provider.
fn lock_file(daemon: &Daemon) -> String {
    let mut session = daemon.configured(&template(&nulls(0)), b"");
    assert_eq!(session.plan(start("")).error, "");
    let text = fs::read_to_string(daemon.work_dirs()[0].join(".terraform.lock.hcl")).unwrap();
    session.close().unwrap();
    text
}

#[test]
fn twenty_cold_sessions_on_two_daemons_fetch_each_provider_once() {
    let (setup, mirror) = mirrored(Engine::Terraform);
    let setup = setup.args(["--max-sessions=10"]);
    let daemons = [setup.start(), setup.start()];
    let others = [
        "",
        "resource \"random_pet\" \"p\" {}",
        "resource \"time_static\" \"t\" {}",
    ];
    thread::scope(|scope| {
        for n in 0..20 {
            let (daemon, main) = (&daemons[n % 2], nulls(n % 7) + others[n % 3]);
            scope.spawn(move || daemon.build(&template(&main), b"", start("")));
        }
    });
    let mut downloads = mirror.lock().unwrap().downloads.clone();
    downloads.sort();
    assert_eq!(downloads, ["null", "random", "time"]);
}

#[test]
fn a_download_that_is_cut_leaves_nothing_behind() {
    let (setup, mirror) = mirrored(Engine::Terraform);
    let daemon = setup.start();
    mirror.lock().unwrap().cuts_downloads = true;
    assert_contains(
        &daemon
            .configured(&template(&nulls(0)), b"")
            .plan(start(""))
            .error,
        "Failed to install provider",
    );
    assert!(files_under(&setup.data_dir.join("cache")).is_empty());

    // What a daemon that died while storing a package would leave.
    let partial = setup.data_dir.join("cache/staging/abandoned/entry/package");
    fs::create_dir_all(&partial).unwrap();
    mirror.lock().unwrap().cuts_downloads = false;
    daemon.build(&template(&nulls(0)), b"", start(""));
    wait_until("the staging directory to be cleared", || !partial.exists());
}

#[test]
fn a_disk_that_fills_while_a_provider_arrives_leaves_no_part_of_it() {
    let zip = files_under(&tool("mirror/registry.terraform.io/hashicorp/null")).remove(0);
    let packed = zip.metadata().unwrap().len();
    let mut zip = zip::ZipArchive::new(fs::File::open(zip).unwrap()).unwrap();
    let unpacked: u64 = (0..zip.len())
        .map(|at| zip.by_index(at).unwrap().size())
        .sum();
    let disk = 4 * unpacked;
    let daemon = mirrored(Engine::Terraform).0.on_disk_of(disk).start();
    let (filler, cache) = ["filler", "cache"]
        .map(|name| daemon.data_dir_inside().join(name))
        .into();
    let leave = |room: u64| fs::write(&filler, vec![0; (disk - room) as usize]).unwrap();
    let main = template(&nulls(0));

    // In the download, and then in the unpacking.
    for room in [packed / 2, packed + unpacked / 2] {
        leave(room);
        let mut session = daemon.configured(&main, b"");
        assert_contains(&session.plan(start("")).error, "Failed to install provider");
        assert_contains(&session.text(), "no space left on device");
        session.close().unwrap();
        assert!(files_under(&cache).is_empty());
    }
    // In the copy to the store, which a build can do without.
    leave(packed / 2 + unpacked * 3 / 2);
    daemon.build(&main, b"", start(""));
    daemon.wait_for_record("cannot store a provider");
    assert!(files_under(&cache).is_empty());

    fs::remove_file(&filler).unwrap();
    daemon.build(&main, b"", start(""));
    assert_contains(
        &daemon.build(&main, b"", start("")).text(),
        "Initialised from the cache",
    );
}

#[test]
fn a_warm_cache_builds_while_the_registry_is_down() {
    for engine in Engine::BOTH {
        let (setup, mirror) = mirrored(engine);
        let daemon = setup.args(["--resolve-interval=0s"]).start();
        let pins = lock_file(&daemon);
        let pinned = |n| archive(&[("main.tf", &nulls(n)), (".terraform.lock.hcl", &pins)]);
        daemon.build(&pinned(0), b"", start(""));
        mirror.lock().unwrap().down = true;

        assert_contains(
            &daemon.build(&pinned(0), b"", start("")).text(),
            "Initialised from the cache",
        );
        for unseen_or_unpinned in [template(&nulls(0)), template(&nulls(1)), pinned(2)] {
            let built = daemon.build(&unseen_or_unpinned, b"", start(""));
            assert!(
                built
                    .logs
                    .iter()
                    .any(|log| log.level() == LogLevel::Warn && log.output.contains("cached")),
                "{}",
                built.text()
            );
            assert_eq!(errors_in(&built.plan), [""; 0]);
        }
        assert_eq!(mirror.lock().unwrap().downloads, ["null"]);
    }
}

#[test]
fn a_lock_file_means_what_it_does_to_the_engine() {
    use sha2::Digest;
    for engine in Engine::BOTH {
        let daemon = Setup::new().engine(engine).start();
        let pins = lock_file(&daemon);
        // The stand-in's hash comes before it.
        let ours = pins
            .split('"')
            .rfind(|word| word.starts_with("h1:"))
            .unwrap();
        let zip =
            fs::read(&files_under(&tool("mirror").join(engine.host()).join("hashicorp/null"))[0])
                .unwrap();
        let (head, foreign) = (
            pins.split("hashes").next().unwrap(),
            format!("h1:{}=", "A".repeat(43)),
        );
        let plan_with = |hashes: &[&str]| {
            let pins = format!("{head}hashes = {}\n}}\n", json!(hashes));
            daemon
                .configured(
                    &archive(&[("main.tf", &nulls(0)), (".terraform.lock.hcl", &pins)]),
                    b"",
                )
                .plan(start(""))
                .error
        };
        assert_eq!(plan_with(&[ours]), "");
        // As one made on macOS: that platform's h1, and the hashes of every platform's zip.
        assert_eq!(
            plan_with(&[&foreign, &format!("zh:{:x}", sha2::Sha256::digest(zip))]),
            ""
        );
        assert_contains(&plan_with(&[&foreign]), "hashicorp/null");
        assert!(!daemon.log().contains("altered"));
        assert_eq!(cached(&daemon, "provider").len(), 1);
    }
}

#[test]
fn eviction_takes_the_least_recently_used_and_spares_what_is_in_use() {
    let daemon = Daemon::start();
    let mut in_use = daemon.configured(&template("resource \"time_static\" \"t\" {}"), b"");
    assert_eq!(in_use.plan(start("")).error, "");
    daemon.build(&template(&nulls(0)), b"", start(""));
    daemon.build(
        &template("resource \"random_pet\" \"p\" {}"),
        b"",
        start(""),
    );
    daemon.build(&template(&nulls(0)), b"", start(""));
    // A monitor shares its providers' locks until it is gone.
    daemon.assert_no_descendants();
    let types = |daemon: &Daemon| {
        Vec::from_iter(
            cached(daemon, "provider")
                .iter()
                .map(|name| name.split(['/', ' ']).nth(2).unwrap().to_owned()),
        )
    };
    assert_eq!(types(&daemon), ["time", "random", "null"]);

    let entries = daemon.cli_json(&["cache", "list"])["entries"].take();
    let total: u64 = entries
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["bytes"].as_u64().unwrap())
        .sum();
    let limited = daemon
        .setup
        .clone()
        .args([format!("--cache-max-size={}", total - (1 << 20))])
        .start();
    wait_until("an eviction", || types(&limited) == ["time", "null"]);
    daemon.cli_json(&["cache", "prune"]);
    assert_eq!(types(&daemon), ["time"]);
    in_use.send(Request::Apply(ApplyRequest::default()));
    assert_eq!(in_use.applied().error, "");
}

#[test]
fn nothing_of_a_workspace_enters_the_cache() {
    let daemon = Daemon::start();
    let old = "module \"canary_module\" { source = \"./m\" }\nresource \"null_resource\" \"canary_orphan\" {}";
    let state = daemon
        .build(
            &archive(&[("main.tf", old), ("m/main.tf", &nulls(1))]),
            b"",
            start(""),
        )
        .apply
        .state;
    daemon.cli_json(&["cache", "prune"]);
    let main = format!(
        "variable \"v\" {{}}\n{}",
        executing(
            "null_resource",
            "x",
            "echo canary | tee -a .terraform.lock.hcl $(echo .terraform/providers/*/*/*/*/linux_*)/note",
            ""
        )
    );
    for _ in 0..2 {
        daemon.build(
            &template(&main),
            &state,
            PlanRequest {
                variable_values: vec![variable("v", "canary")],
                ..start("canary")
            },
        );
    }
    assert_eq!(
        (
            cached(&daemon, "template").len(),
            cached(&daemon, "graph").len()
        ),
        (1, 1)
    );
    for file in files_under(&daemon.setup.data_dir.join("cache")) {
        let is_provider = file.metadata().unwrap().permissions().mode() & 0o100 != 0;
        assert!(
            is_provider || !String::from_utf8_lossy(&fs::read(&file).unwrap()).contains("canary"),
            "{file:?}"
        );
    }
}
