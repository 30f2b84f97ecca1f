//! `--var-file`, from the command line to the engine.

use std::{fs, sync::mpsc};

use futures_util::{StreamExt, stream::BoxStream};
use serde_json::json;
use tonic::{Status, Streaming, transport::server::TcpIncoming};

use crate::support::{
    proto::provisioner_server::{Provisioner, ProvisionerServer},
    *,
};

#[test]
fn a_file_keeps_its_types_and_yields_to_later_files_and_to_values() {
    let daemon = Daemon::start();
    let at = |name: &str| daemon.dir().join(name).display().to_string();
    let main = "variable on { default = false }\nvariable n { default = 1 }\n\
                variable none { default = 1 }\nvariable s {}\n\
                resource terraform_data x { count = var.on == true ? 1 : 0 }\n\
                output o { value = [var.on, var.n, length(terraform_data.x), var.none, var.s] }";
    fs::write(at("t"), template(main)).unwrap();
    fs::write(at("a"), "on = true\nn = 2\nnone = null\nstray = 1").unwrap();
    fs::write(at("b"), r#"{"n": 3, "s": "file"}"#).unwrap();
    let (t, a, b, state) = (at("t"), at("a"), at("b"), at("state"));
    let files = ["--var-file", &a, "--var-file", &b];
    let flags = ["apply", &t, "--json", "--state", &state, "--var=s=flag"];
    let output = daemon.cli(&[&flags[..], &files].concat());
    assert_contains(&String::from_utf8_lossy(&output.stderr), "stray");
    let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        result["outputs"]["o"]["value"],
        json!([true, 3, 1, null, "flag"])
    );
}

/// Sends no header, as the first release does, and answers each Plan as if it had been understood.
struct OlderDaemon(mpsc::Sender<PlanRequest>);

#[tonic::async_trait]
impl Provisioner for OlderDaemon {
    type SessionStream = BoxStream<'static, Result<proto::Response, Status>>;

    async fn session(
        &self,
        call: tonic::Request<Streaming<proto::Request>>,
    ) -> Result<tonic::Response<Self::SessionStream>, Status> {
        let plans = self.0.clone();
        let answer = move |request: Result<proto::Request, Status>| {
            let Some(Request::Plan(plan)) = request.ok()?.r#type else {
                return None;
            };
            plans.send(plan).unwrap();
            Some(Ok(Response::Plan(PlanComplete::default()).into()))
        };
        let answers = call.into_inner().map(answer).filter_map(std::future::ready);
        Ok(tonic::Response::new(answers.boxed()))
    }
}

#[test]
fn an_older_daemon_gets_no_plan_whose_files_it_would_ignore() {
    let (sender, plans) = mpsc::channel();
    let _runtime = RUNTIME.enter();
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let server = format!("--server={}", incoming.local_addr().unwrap());
    let service = ProvisionerServer::new(OlderDaemon(sender));
    RUNTIME.spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));

    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("t"), template("variable v {}")).unwrap();
    fs::write(dir.path().join("values"), "v = 1").unwrap();
    let plan = |flag| {
        let args = ["plan", "t", &server, flag];
        provisionerd()
            .args(args)
            .current_dir(&dir)
            .output()
            .unwrap()
    };
    let refused = plan("--var-file=values");
    assert_eq!(
        (refused.status.code(), plans.try_iter().count()),
        (Some(3), 0)
    );
    assert_contains(&String::from_utf8_lossy(&refused.stderr), "variable_files");
    assert!(plan("--var=v=1").status.success());
    assert_eq!(plans.try_iter().count(), 1);
}
