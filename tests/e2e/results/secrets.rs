//! Canaries: marked secrets that must turn up nowhere but where they are meant to.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use crate::support::*;

const CANARY: &str = "canary";

/// The real engine, behind a script that notes its arguments and environment.
fn recording(setup: Setup, engine: Engine) -> Setup {
    let note = r#"echo "$*" >>"$HERE/arguments"; env >>"$HERE/environment""#;
    setup.engine(engine).before_engine(note)
}

fn recorded(daemon: &Daemon, name: &str) -> String {
    fs::read_to_string(daemon.dir().join(name)).unwrap()
}

#[track_caller]
fn assert_no_canary(place: &str, text: &str) {
    let leak = text.lines().find(|line| line.contains(CANARY));
    assert_eq!(leak, None, "a secret is in {place}");
}

#[test]
fn the_daemons_own_variables_reach_no_child() {
    let setup = recording(Setup::new(), Engine::Terraform)
        .env("CODER_PG_CONNECTION_URL", CANARY)
        .env("CODER_WORKSPACE_OWNER_SESSION_TOKEN", CANARY)
        .env("PROVISIONERD_UNKNOWN", CANARY)
        .env("CLOUD_PROFILE", "inherited");
    let daemon = setup.start();
    // The provider passes its own environment on to the program.
    let main = r#"
        variable "directory" {}
        data "external" "x" {
          program = ["sh", "-c", "env >\"$0/provider\"; echo {}", var.directory]
        }"#;
    daemon.build(&template(main), b"", in_directory(start(""), daemon.dir()));

    let commands = recorded(&daemon, "arguments");
    for command in ["version", "plan", "show", "graph", "apply"] {
        assert!(
            commands.lines().any(|line| line.starts_with(command)),
            "{commands}"
        );
    }
    for child in ["environment", "provider"] {
        let environment = recorded(&daemon, child);
        assert_contains(&environment, "CLOUD_PROFILE=inherited");
        assert_no_canary(child, &environment);
        assert!(!environment.contains("PROVISIONERD_"), "{environment}");
    }
}

/// Prints each secret and fails. The engine then quotes the command and its output in an error.
const LEAKY: &str = r#"
variable "password" {}
variable "keys" { type = list(string) }

data "external" "forge" {
  program = ["sh", "-c", "printf '{\"token\":\"%s\"}' \"$CODER_EXTERNAL_AUTH_ACCESS_TOKEN_forge\""]
}

resource "terraform_data" "x" {
  provisioner "local-exec" {
    command = <<-END
      echo 'password ${var.password} keys ${join(" ", var.keys)} forge ${data.external.forge.result.token}'
      env | grep -A 1 -e TOKEN -e PRIVATE_KEY
      exit 1
    END
  }
}
"#;

fn request_with_secrets() -> PlanRequest {
    let secret = |name, value| VariableValue {
        sensitive: true,
        ..variable(name, value)
    };
    PlanRequest {
        variable_values: vec![
            secret("password", r#"<"quoted" & \ canary>"#),
            secret("keys", r#"["first-canary", "second-canary"]"#),
        ],
        external_auth_providers: vec![ExternalAuthProvider {
            id: "forge".into(),
            access_token: "forge-canary".into(),
        }],
        metadata: Some(Metadata {
            workspace_id: "w".into(),
            workspace_owner_session_token: "session-canary".into(),
            workspace_owner_oidc_access_token: "oidc-canary".into(),
            workspace_owner_ssh_private_key: "key-canary-one\nkey-canary-two\n".into(),
            running_agent_auth_tokens: vec![RunningAgentAuthToken {
                agent_id: "a".into(),
                token: "agent-canary".into(),
            }],
            ..Metadata::default()
        }),
        ..PlanRequest::default()
    }
}

#[test]
fn a_requests_secrets_reach_no_log_error_argument_span_or_metric() {
    for engine in Engine::BOTH {
        let (collector, exported) = collector();
        let setup = recording(Setup::new(), engine);
        let build_logs = setup.dir().join("builds");
        let mut daemon = setup
            .env("PROVISIONERD_LOG_LEVEL", "trace")
            .env("PROVISIONERD_BUILD_LOG_DIR", &build_logs)
            .env("PROVISIONERD_METRICS_LISTEN", "127.0.0.1:0")
            .env("PROVISIONERD_OTLP_ENDPOINT", collector)
            .start();
        let mut session = daemon.session();
        session.send(Request::Config(Config {
            provisioner_log_level: "trace".into(),
            ..config(&template(LEAKY), b"")
        }));
        session.begin_apply(request_with_secrets());
        let error = session.applied().error;
        session.close().unwrap();
        let metrics = scrape(&daemon);
        daemon.signal(Signal::TERM);
        daemon.wait();

        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        let on_disk: String = files_under(&build_logs).into_iter().map(read).collect();
        let printed = "password [masked] keys [masked] [masked] forge [masked]";
        // Each place must show that it saw this build.
        for (place, text, proof) in [
            ("the client's log", session.text(), printed),
            ("the build's log", on_disk, printed),
            ("the error", error, "apply"),
            ("the daemon's log", daemon.log(), "apply"),
            ("the arguments", recorded(&daemon, "arguments"), "apply"),
            ("the spans", exported.try_iter().collect(), "apply"),
            ("the metrics", metrics, "apply"),
        ] {
            assert_contains(&text, proof);
            assert_no_canary(place, &text);
        }
        assert_contains(
            &session.text(),
            "CODER_WORKSPACE_OWNER_SESSION_TOKEN=[masked]",
        );
    }
}

fn scrape(daemon: &Daemon) -> String {
    let record = daemon.wait_for_record("metrics listening");
    let mut stream = TcpStream::connect(record["address"].as_str().unwrap()).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    std::io::read_to_string(stream).unwrap()
}

/// The URL of an OTLP collector, and the bodies that it receives.
fn collector() -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (received, bodies) = mpsc::channel();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head = (&mut reader)
                .lines()
                .map(|line| line.unwrap().to_lowercase());
            let length = (head.take_while(|line| !line.is_empty()))
                .filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                .last();
            let mut body = vec![0; length.unwrap()];
            reader.read_exact(&mut body).unwrap();
            let _ = received.send(String::from_utf8_lossy(&body).into_owned());
            let _ = stream
                .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
    });
    (url, bodies)
}
