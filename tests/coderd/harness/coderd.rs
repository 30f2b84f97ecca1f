//! Builds, starts and steers the Go server, and keeps what it reports.

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, LazyLock, Mutex},
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use prost::Message;
use provisionerd::internals::proto::coderd::{
    CompletedJob, FailedJob, Log, UpdateJobRequest, completed_job, failed_job,
};
use serde_json::{Value, json};

use super::{Job, wait_for};

pub const KEY: &str = "the-provisioner-key";

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("coderd");
    let built = Command::new("go")
        .args(["build", "-buildvcs=false", "-o"])
        .arg(&program)
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/coderd/server"))
        .status();
    assert!(built.expect("this suite needs Go 1.24 or later").success());
    program
});

pub struct Coderd {
    child: Child,
    events: Arc<Mutex<Vec<Value>>>,
    pub port: u16,
}

impl Coderd {
    pub fn start(flags: &[&str]) -> Self {
        let mut child = Command::new(&*PROGRAM)
            .args(["-descriptors", concat!(env!("OUT_DIR"), "/coderd.bin")])
            .args(flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut next = move || lines.next()?.ok()?.parse::<Value>().ok();
        let port = next().unwrap()["port"].as_u64().unwrap() as u16;
        let events = Arc::<Mutex<Vec<Value>>>::default();
        let seen = events.clone();
        thread::spawn(move || {
            while let Some(event) = next() {
                seen.lock().unwrap().push(event);
            }
        });
        Self {
            child,
            events,
            port,
        }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Returns once the server has carried the command out.
    pub fn tell(&self, command: Value) {
        let before = self.events("done").len();
        let line = format!("{command}\n");
        let mut input = self.child.stdin.as_ref().unwrap();
        input.write_all(line.as_bytes()).unwrap();
        self.nth("done", before);
    }

    pub fn offer(&self, how: &str, job: &Job) {
        let data = BASE64_STANDARD.encode(job.message.encode_to_vec());
        self.tell(json!({"do": how, "data": data}));
    }

    pub fn enqueue(&self, job: &Job) {
        self.offer("enqueue", job);
    }

    /// Strikes the next call of a method. `server/service.go` lists the actions.
    pub fn fault(&self, method: &str, action: &str) {
        self.tell(json!({"do": "fault", "method": method, "action": action, "text": "on purpose"}));
    }

    /// Refuses every upgrade with this status; 0 admits again.
    pub fn refuse(&self, status: u16) {
        self.tell(json!({"do": "refuse", "number": status}));
    }

    pub fn cut(&self) {
        self.tell(json!({"do": "cut"}));
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.select(|event| event["event"] == kind)
    }

    /// Waits for an event of a kind, counting from 0.
    #[track_caller]
    pub fn nth(&self, kind: &str, index: usize) -> Value {
        wait_for(kind, || self.events(kind).into_iter().nth(index))
    }

    /// The requests for an upgrade.
    pub fn upgrades(&self) -> Vec<Value> {
        self.select(|event| {
            event["path"]
                .as_str()
                .is_some_and(|p| p.ends_with("/serve"))
        })
    }

    /// The calls about a job that the server acted on, with or without an error.
    pub fn calls<M: Message + Default>(&self, job: &Job, method: &str) -> Vec<M> {
        let calls = self.select(|event| event["job"] == job.id() && event["method"] == method);
        let body = |call: &Value| BASE64_STANDARD.decode(call["body"].as_str().unwrap());
        let decode = |call| M::decode(&body(call).unwrap()[..]).unwrap();
        calls.iter().map(decode).collect()
    }

    pub fn logs(&self, job: &Job) -> Vec<Log> {
        let updates = self.calls::<UpdateJobRequest>(job, "UpdateJob");
        updates.into_iter().flat_map(|it| it.logs).collect()
    }

    /// The job's stages, with one entry for each time that the log turns to another.
    pub fn stages(&self, job: &Job) -> Vec<String> {
        let mut stages: Vec<_> = self.logs(job).into_iter().map(|log| log.stage).collect();
        stages.dedup();
        stages
    }

    pub fn log_text(&self, job: &Job) -> String {
        let line = |log: Log| format!("{}: {}\n", log.stage, log.output);
        self.logs(job).into_iter().map(line).collect()
    }

    /// Waits for the job's first final call, which must be `CompleteJob`.
    #[track_caller]
    pub fn completed(&self, job: &Job) -> completed_job::Type {
        wait_for("CompleteJob", || {
            let completed = self.calls::<CompletedJob>(job, "CompleteJob").pop();
            if let (None, Some(failed)) = (&completed, self.failure(job)) {
                panic!("{}\n{}", failed.error, self.log_text(job));
            }
            completed?.r#type
        })
    }

    #[track_caller]
    pub fn built(&self, job: &Job) -> completed_job::WorkspaceBuild {
        match self.completed(job) {
            completed_job::Type::WorkspaceBuild(build) => build,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub fn failed(&self, job: &Job) -> FailedJob {
        wait_for("FailJob", || self.failure(job))
    }

    /// Waits for a build to fail, and gives its error and state.
    #[track_caller]
    pub fn failed_build(&self, job: &Job) -> (String, Vec<u8>) {
        let failed = self.failed(job);
        match failed.r#type {
            Some(failed_job::Type::WorkspaceBuild(build)) => (failed.error, build.state.into()),
            other => panic!("{other:?}"),
        }
    }

    pub fn failure(&self, job: &Job) -> Option<FailedJob> {
        self.calls(job, "FailJob").into_iter().next()
    }

    fn select(&self, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let events = self.events.lock().unwrap();
        events.iter().filter(|it| wanted(it)).cloned().collect()
    }
}

impl Drop for Coderd {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
