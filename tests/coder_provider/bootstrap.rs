//! The bootstrap scripts as the provider renders them, run against a stand-in for Coder's server.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::symlink,
    path::Path,
    process::{Command, Output},
    sync::mpsc,
    thread,
};

use tempfile::TempDir;

use crate::support::*;

const AGENT: &str = r#"#!/bin/sh
if [ "$1" = --version ]; then echo "Coder v0.0.0"; exit; fi
echo "$PPID $* $CODER_AGENT_AUTH $CODER_AGENT_URL $CODER_AGENT_TOKEN"
echo "$PWD"
"#;

/// Says how long it would have slept, and ends a script that keeps asking.
const SLEEP: &str = r#"#!/bin/sh
echo "slept $1" >&2
echo >>"$TMPDIR/naps"
[ "$(wc -l <"$TMPDIR/naps")" -lt 5 ] || kill "$PPID"
"#;

#[test]
fn the_scripts_download_check_and_start_the_agent() {
    let server = Server::start();
    let scripts = render(&format!("{}dropped/path", server.url));
    assert_eq!(scripts.len(), 7);
    for (platform, script) in &scripts {
        assert_contains(script, &format!("{}bin/coder-{platform}", server.url));
    }
    let (linux, darwin) = (&scripts["linux-amd64"], &scripts["darwin-arm64"]);

    for (script, platform, downloader) in [
        (linux, "linux-amd64", "curl"),
        (linux, "linux-amd64", "wget"),
        (darwin, "darwin-arm64", "curl"),
    ] {
        server.answer("404 Not Found", "");
        server.answer("200 OK", AGENT);
        let machine = Machine::with(&[downloader]);
        let directory = started_in(&machine.boot(script, &[]), &server.url, "slept 30");
        assert!(directory.starts_with(&format!("{}/coder.", machine.path().display())));
        let request = format!("GET /bin/coder-{platform} HTTP/1.1");
        assert_eq!(
            server.requests.try_iter().collect::<Vec<_>>(),
            [&*request; 2]
        );

        server.answer("200 OK", "#!/bin/sh\necho something else\necho Coder\n");
        assert_gives_up(&machine.boot(script, &[]), 2, "something else");
        server.requests.recv().unwrap();
    }

    let machine = Machine::with(&["curl"]);
    let chosen = machine.path().join("not yet/there");
    let settings = [
        ("BINARY_DIR", chosen.to_str().unwrap()),
        ("USE_CAP_NET_ADMIN", "true"),
    ];
    server.answer("200 OK", AGENT);
    let output = machine.boot(linux, &settings);
    assert_eq!(
        started_in(&output, &server.url, "without CAP_NET_ADMIN"),
        settings[0].1
    );

    assert_gives_up(
        &Machine::with(&[]).boot(linux, &[]),
        127,
        "curl, wget and busybox",
    );
}

fn render(access_url: &str) -> BTreeMap<String, String> {
    let mut request = start("");
    request.metadata.as_mut().unwrap().coder_url = access_url.into();
    let mut built = Daemon::start().build(&packed("coder-bootstrap"), b"", request);
    let items = built.apply.resources.remove(0).metadata.into_iter();
    items.map(|item| (item.key, item.value)).collect()
}

/// Returns the agent's directory. That the agent is our child shows that it replaced the shell.
#[track_caller]
fn started_in(output: &Output, access_url: &str, note: &str) -> String {
    assert!(output.status.success(), "{output:?}");
    assert_contains(&String::from_utf8_lossy(&output.stderr), note);
    let stdout = String::from_utf8_lossy(&output.stdout);
    let (seen, directory) = stdout.trim_end().split_once('\n').unwrap();
    assert_eq!(
        seen,
        format!("{} agent token {access_url} the-token", std::process::id())
    );
    directory.to_owned()
}

#[track_caller]
fn assert_gives_up(output: &Output, code: i32, reason: &str) {
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_contains(&stderr, reason);
    assert_contains(&stderr, "slept 86400");
}

/// A `PATH` with few programs, and a user who is not root and has no sudo.
struct Machine(TempDir);

impl Machine {
    fn with(downloaders: &[&str]) -> Self {
        let machine = Self(TempDir::new().unwrap());
        let bin = machine.path().join("bin");
        fs::create_dir(&bin).unwrap();
        for name in ["chmod", "head", "mkdir", "mktemp", "rm", "sh", "wc"]
            .iter()
            .chain(downloaders)
        {
            let path = env::var_os("PATH").unwrap();
            let found = env::split_paths(&path)
                .map(|dir| dir.join(name))
                .find(|it| it.exists());
            let found = found.unwrap_or_else(|| panic!("install {name} to run this test"));
            symlink(found, bin.join(name)).unwrap();
        }
        script(&bin.join("sleep"), SLEEP);
        script(&bin.join("id"), "#!/bin/sh\necho 1000\n");
        machine
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    /// Runs the script as templates do: pasted between single quotes.
    fn boot(&self, script: &str, settings: &[(&str, &str)]) -> Output {
        Command::new("/bin/sh")
            .args(["-c", &format!("exec sh -c '{script}'")])
            .env_clear()
            .env("PATH", self.path().join("bin"))
            .env("TMPDIR", self.path())
            .env("CODER_AGENT_TOKEN", "the-token")
            .envs(settings.iter().copied())
            .output()
            .unwrap()
    }
}

/// Gives the queued answers, one per connection, until it is dropped.
struct Server {
    url: String,
    answers: mpsc::Sender<String>,
    requests: mpsc::Receiver<String>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let (answers, queued) = mpsc::channel::<String>();
        let (seen, requests) = mpsc::channel();
        thread::spawn(move || {
            for answer in queued {
                let (mut stream, _) = listener.accept().unwrap();
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let mut head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                seen.send(head.remove(0)).unwrap();
                stream.write_all(answer.as_bytes()).unwrap();
            }
        });
        Self {
            url,
            answers,
            requests,
        }
    }

    fn answer(&self, status: &str, body: &str) {
        let length = body.len();
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close");
        self.answers.send(format!("{head}\r\n\r\n{body}")).unwrap();
    }
}
