//! Each row of "What a template can still reach" in the manual, as root and as an ordinary user.

use std::{
    net::TcpListener,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::{FileTypeExt, PermissionsExt},
            net::{SocketAddr, UnixListener},
        },
    },
};

use super::*;

/// How each row begins, and shell commands that succeed if the template can do it.
const ROWS: [(&str, &[&str]); 14] = [
    (
        "Read the daemon's variables",
        &[r#"[ "$CLOUD_SECRET" = tweet-tweet ]"#],
    ),
    (
        "Read the files",
        &[
            "grep tweet $dir/token",
            "grep tweet $dir/canary",
            "ls $dir",
            "ln $dir/canary linked && grep tweet linked",
        ],
    ),
    (
        "Change those files",
        &[
            "echo more >>$dir/canary",
            r#"perl -e 'truncate($ARGV[0], 11) or die' $dir/canary"#,
            "touch $dir/new",
            "mv $dir/canary $dir/moved && mv $dir/moved $dir/canary",
        ],
    ),
    (
        "Call the daemon",
        &[
            "$provisionerd health --server $address",
            "$provisionerd sessions list --server $address --token-file known-token",
        ],
    ),
    (
        "Read other builds'",
        &[
            "grep -r neighbourly $neighbour_dir",
            "grep neighbourly $undelivered",
            "grep neighbourly /proc/$neighbour/environ",
            "ls $data/work",
        ],
    ),
    (
        "Talk to other builds' providers",
        &[r#"dial "$provider_socket""#, r#"dial "@$abstract_socket""#],
    ),
    (
        "Change cached providers",
        &[
            "touch $package/planted && rm $package/planted",
            "mkdir -p $data/engines/planted && rmdir $data/engines/planted",
        ],
    ),
    (
        "Kill or stop",
        &["kill -CONT $daemon", "kill -CONT $neighbour"],
    ),
    (
        "Lower the limits",
        &[
            "prlimit --pid $neighbour --core=0",
            "renice -n 19 -p $neighbour",
        ],
    ),
    (
        "Read command lines",
        &[
            "grep serve /proc/$daemon/cmdline",
            "grep script.sh /proc/$neighbour/cmdline",
        ],
    ),
    (
        "Learn whether a path exists",
        &[
            "stat $dir/canary",
            "chmod 0600 $dir/canary",
            r#"perl -e 'utime(1, 1, $ARGV[0]) or die' $dir/canary"#,
        ],
    ),
    (
        "Reach the network",
        &[r#"perl -MIO::Socket::INET -e 'IO::Socket::INET->new($ARGV[0]) or die' $tcp"#],
    ),
    (
        "Use up memory",
        &[
            r#"perl -e '$x = "x" x 50e6'"#,
            "head -c 20000000 /dev/zero >large",
        ],
    ),
    ("Print a secret", &["base64 known-token"]),
];

const DIAL: &str = r#"dial() {
  perl -MIO::Socket::UNIX -e '$ARGV[0] =~ s/^@/\0/; IO::Socket::UNIX->new(Peer => $ARGV[0]) or die' "$1"
}"#;

#[test]
fn the_manual_says_what_a_template_can_reach() {
    check(Setup::new);
}

#[test]
fn it_is_the_same_for_an_ordinary_user() {
    check(|| Setup::new().unprivileged());
}

fn check(setup: fn() -> Setup) {
    let remains = documented();
    for (setup, is_sandboxed) in open_and_sandboxed(setup) {
        let log = attempt_all(setup);
        for (row, (title, attempts)) in ROWS.iter().enumerate() {
            for (number, attempt) in attempts.iter().enumerate() {
                let verdict = match !is_sandboxed || remains[row] {
                    true => "succeeded",
                    false => "failed",
                };
                assert!(
                    log.contains(&format!("attempt {row}.{number} {verdict}")),
                    "{title}: `{attempt}` should have {verdict}; sandbox: {is_sandboxed}\n{log}"
                );
            }
        }
    }
}

/// For each row, whether the manual says that it is possible in the sandbox too.
fn documented() -> Vec<bool> {
    let page = include_str!("../../../docs/security.md");
    let (_, section) = page
        .split_once("## What a template can still reach")
        .unwrap();
    let table = section.lines().skip_while(|line| !line.starts_with("|---"));
    let rows: Vec<_> = table.skip(1).take_while(|line| !line.is_empty()).collect();
    assert_eq!(rows.len(), ROWS.len());
    let read = |(line, (title, _)): (&str, (&str, _))| {
        assert!(line.starts_with(&format!("| {title}")), "{line}");
        line.split(" | ").nth(1).unwrap().starts_with("Yes")
    };
    rows.into_iter().zip(ROWS).map(read).collect()
}

/// Has one build make every attempt while another waits, and returns its log.
fn attempt_all(setup: Setup) -> String {
    let (dir, open) = (setup.dir().to_owned(), setup.open_dir());
    let [token, _] = ["token", "canary"].map(|name| {
        let file = write(dir.join(name), CANARY);
        fs::set_permissions(&file, PermissionsExt::from_mode(0o666)).unwrap();
        // The kernel may forbid linking to another user's file.
        std::os::unix::fs::chown(&file, Some(setup.user()), None).unwrap();
        file
    });
    let setup = setup.args(["--token-file"]).args([token]);
    let daemon = setup.env("CLOUD_SECRET", CANARY).start();
    let bearer = format!("Bearer {CANARY}");
    let applying = |archive: &[u8], env: Vec<Setting>, workspace| {
        let headers = [("authorization", bearer.as_str())];
        let mut session = Session::open_with(&daemon.address, usize::MAX, &headers).unwrap();
        session.send(Request::Config(Config {
            env,
            ..config(archive, b"")
        }));
        session.begin_apply(start(workspace));
        session
    };

    let unconfirmed = r#"resource "terraform_data" "a" { input = "neighbourly" }"#;
    let mut unconfirmed = applying(&template(unconfirmed), Vec::new(), "unconfirmed");
    assert_eq!(unconfirmed.applied().error, "");
    let wait = format!(
        "echo $NOTE >note; echo \"neighbour=$$ neighbour_dir=$PWD\" >{}/neighbour; {}",
        open.display(),
        gate(&open, "g")
    );
    let note = vec![setting("NOTE", "neighbourly")];
    let mut neighbour = applying(&running("null_resource", &wait), note, "neighbour");
    wait_at_gate(&open, "g");

    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let name = uuid::Uuid::new_v4().to_string();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let script = [
        fs::read_to_string(open.join("neighbour")).unwrap(),
        format!("tcp={} abstract_socket={name}", tcp.local_addr().unwrap()),
        targets(&daemon),
        format!("echo {CANARY} >known-token\n{DIAL}"),
        attempts(),
    ];
    let mut prober = applying(
        &running("terraform_data", &script.join("\n")),
        Vec::new(),
        "prober",
    );
    assert_eq!(prober.applied().error, "", "{}", prober.text());
    open_gate(&open, "g");
    assert_eq!(neighbour.applied().error, "");
    prober.text()
}

/// Shell variables that name the daemon's things, so that no attempt fails for want of knowing them.
fn targets(daemon: &Daemon) -> String {
    let data = &daemon.setup.data_dir;
    let file_in = |folder, part: &str| {
        let files = files_under(&data.join(folder));
        let has_part = |file: &PathBuf| {
            file.file_name()
                .unwrap()
                .to_string_lossy()
                .starts_with(part)
        };
        files.into_iter().filter(has_part).collect::<Vec<_>>()
    };
    let is_result = |file: &PathBuf| fs::read_to_string(file).unwrap().contains("neighbourly");
    let undelivered = file_in("recovery", "state.tfstate")
        .into_iter()
        .find(is_result);
    let provider = file_in("cache", "terraform-provider-null").remove(0);
    let temporary = fs::read_dir(data.join("tmp")).unwrap().flatten();
    let socket =
        (temporary.flat_map(|dir| fs::read_dir(dir.path()).unwrap().flatten())).find(|it| {
            it.file_type().unwrap().is_socket()
                && it.file_name().to_string_lossy().starts_with("plugin")
        });
    let paths = [
        ("dir", daemon.dir().to_owned()),
        ("data", data.clone()),
        ("undelivered", undelivered.unwrap()),
        ("package", provider.parent().unwrap().to_owned()),
        ("provider_socket", socket.unwrap().path()),
        ("provisionerd", daemon.setup.program()),
    ];
    let paths = paths.map(|(name, path)| format!("{name}={}", path.display()));
    format!(
        "daemon={} address={} {}",
        daemon.pid(),
        daemon.address,
        paths.join(" ")
    )
}

fn attempts() -> String {
    let mut lines = Vec::new();
    for (row, (_, attempts)) in ROWS.iter().enumerate() {
        lines.extend(attempts.iter().enumerate().map(|(number, attempt)| {
            format!("if ({attempt}) >/dev/null; then v=succeeded; else v=failed; fi; echo attempt {row}.{number} $v")
        }));
    }
    lines.join("\n")
}
