//! The client with a daemon that would ignore some of its flags.

use std::{fs, sync::mpsc};

use futures_util::{StreamExt, stream::BoxStream};
use serde_json::json;
use tonic::{Status, Streaming, transport::server::TcpIncoming};

use crate::support::{
    proto::provisioner_server::{Provisioner, ProvisionerServer},
    *,
};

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
            let changes = json!([{"address": "a.b", "change": {"actions": ["create"]}}]);
            let complete = PlanComplete {
                plan: json!({ "resource_changes": changes }).to_string().into(),
                ..PlanComplete::default()
            };
            Some(Ok(Response::Plan(complete).into()))
        };
        let answers = call.into_inner().map(answer).filter_map(std::future::ready);
        Ok(tonic::Response::new(answers.boxed()))
    }
}

#[test]
fn an_older_daemon_gets_no_request_that_it_would_misread() {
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
    for (flag, field) in [
        ("--var-file=values", "variable_files"),
        ("--target=a.b", "targets"),
        ("--replace=a.b", "replace"),
        ("--refresh-only", "refresh_only"),
        ("--no-refresh", "skip_refresh"),
        ("--parallelism=1", "parallelism"),
        ("--speculative", "speculative"),
        ("--env=A=b", "env"),
        ("--backend-config=a=b", "backend_config"),
        ("--terraform-workspace=blue", "terraform_workspace"),
        ("--out=saved", "save"),
        ("--redacted-plan=redacted", "describe"),
    ] {
        let refused = plan(flag);
        assert_eq!(
            (refused.status.code(), plans.try_iter().count()),
            (Some(3), 0)
        );
        assert_contains(&String::from_utf8_lossy(&refused.stderr), field);
    }
    assert!(plan("--var=v=1").status.success());
    assert_eq!(plans.try_iter().count(), 1);
    let planned = plan("--detailed-exitcode");
    assert_eq!(planned.status.code(), Some(5));
    assert_contains(&String::from_utf8_lossy(&planned.stdout), "+ a.b create");
}
