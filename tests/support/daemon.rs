//! A real `provisionerd serve`, with its own directory, that leaves nothing behind.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::{self, File},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Output, Stdio},
    sync::Arc,
};

use serde_json::Value;
use tempfile::TempDir;

use super::{processes::TAG, *};

const NOBODY: u32 = 65534;

/// The binary under test, offline, with none of the developer's settings.
pub fn provisionerd() -> Command {
    isolated(env!("CARGO_BIN_EXE_provisionerd"))
}

fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", env::var_os("PATH").unwrap_or_default())
        .env("HOME", "/nonexistent")
        .env("CHECKPOINT_DISABLE", "1")
        .env("PROVISIONERD_OFFLINE", "true")
        .env("TF_CLI_CONFIG_FILE", tool("terraformrc"))
        .stdin(Stdio::null());
    command
}

/// How to start a daemon. Clones share the directory, so they make restarts and second daemons.
#[derive(Clone)]
pub struct Setup {
    dir: Arc<TempDir>,
    pub data_dir: PathBuf,
    program: PathBuf,
    user: u32,
    engine: PathBuf,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    wrapper: Vec<OsString>,
}

pub struct Daemon {
    pub setup: Setup,
    /// The first one that it listens on, as `--server` takes it.
    pub address: String,
    child: Child,
    log: PathBuf,
    tag: String,
}

impl Setup {
    pub fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("pd-").tempdir().unwrap();
        Self {
            data_dir: dir.path().join("data"),
            dir: Arc::new(dir),
            program: env!("CARGO_BIN_EXE_provisionerd").into(),
            user: rustix::process::geteuid().as_raw(),
            engine: Engine::Terraform.path(),
            args: Vec::new(),
            env: Vec::new(),
            wrapper: Vec::new(),
        }
    }

    /// A place for the test's own files.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Another build of the daemon.
    pub fn program_at(mut self, program: PathBuf) -> Self {
        self.program = program;
        self
    }

    pub fn engine(self, engine: Engine) -> Self {
        self.engine_at(engine.path())
    }

    pub fn engine_at(mut self, program: PathBuf) -> Self {
        self.engine = program;
        self
    }

    /// Runs shell commands ahead of each of the real engine's. They have `$ENGINE`, and the test's
    /// directory in `$HERE`.
    pub fn before_engine(self, commands: &str) -> Self {
        let (here, engine) = (self.dir(), &self.engine);
        let text = format!(
            "#!/bin/sh\nHERE={here:?} ENGINE={engine:?}\n{commands}\nexec \"$ENGINE\" \"$@\"\n"
        );
        let program = script(&here.join("wrapped-engine"), &text);
        self.engine_at(program)
    }

    /// See [`fake_engine`].
    pub fn fake(self, cases: &str) -> Self {
        let program = fake_engine(self.dir(), cases);
        self.engine_at(program)
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Turns the sandbox on. Builds can still write to [`Self::open_dir`], and have their tag.
    pub fn sandboxed(self) -> Self {
        let open = self.open_dir();
        self.args(["--sandbox", "--inherit-env", TAG, "--sandbox-write"])
            .args([open])
    }

    /// A place for gates and the like, which builds in a sandbox can write to.
    pub fn open_dir(&self) -> PathBuf {
        let dir = self.dir().join("open");
        fs::create_dir_all(&dir).unwrap();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o777)).unwrap();
        dir
    }

    /// As root, runs the daemon as nobody, from copies of the programs and of the null provider.
    pub fn unprivileged(mut self) -> Self {
        if self.user != 0 {
            return self;
        }
        let dir = self.dir().to_owned();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o777)).unwrap();
        let providers = "mirror/registry.terraform.io/hashicorp";
        let copy = |original: &Path, folder: &str| {
            let copy = dir.join(folder).join(original.file_name().unwrap());
            fs::create_dir_all(dir.join(folder)).unwrap();
            let copied = Command::new("cp")
                .arg("-rL")
                .args([original, &copy])
                .status();
            assert!(copied.unwrap().success());
            copy
        };
        copy(&tool(providers).join("null"), providers);
        (self.program, self.engine) = (copy(&self.program, "bin"), copy(&self.engine, "bin"));
        self.user = NOBODY;
        let mirror = dir.join("mirror");
        let settings =
            format!("provider_installation {{\nfilesystem_mirror {{\npath = {mirror:?}\n}}\n}}\n");
        let ids = ["--reuid", "--regid"].map(|flag| format!("{flag}={NOBODY}"));
        self.env(
            "TF_CLI_CONFIG_FILE",
            script(&dir.join("terraformrc"), &settings),
        )
        .env("HOME", &dir)
        .under(["setpriv", &ids[0], &ids[1], "--clear-groups"])
    }

    /// The id of the user that the daemon runs as.
    pub fn user(&self) -> u32 {
        self.user
    }

    /// The daemon's binary.
    pub fn program(&self) -> PathBuf {
        self.program.clone()
    }

    /// Runs the daemon through a command such as `unshare`.
    pub fn under(mut self, wrapper: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.wrapper = wrapper
            .into_iter()
            .map(|arg| arg.as_ref().to_owned())
            .collect();
        self
    }

    /// Puts the data directory on a file system of this size, which only the daemon sees.
    pub fn on_disk_of(self, bytes: u64) -> Self {
        fs::create_dir(&self.data_dir).unwrap();
        let mount = format!("mount -t tmpfs -o size={bytes} none \"$0\" && exec \"$@\"");
        let data_dir = self.data_dir.display().to_string();
        let unshare = ["unshare", "--user", "--map-root-user", "--mount"];
        self.under([&unshare[..], &["sh", "-c", &mount, &data_dir]].concat())
    }

    /// Returns once it listens: on a socket of its own, unless there is a `--listen`.
    pub fn start(&self) -> Daemon {
        let tag = uuid::Uuid::new_v4().simple().to_string();
        let log = self.dir().join(format!("{}.log", &tag[..6]));
        let mut words = self
            .wrapper
            .iter()
            .map(OsString::as_os_str)
            .chain([self.program.as_os_str()]);
        let mut command = isolated(words.next().unwrap());
        command.args(words).arg("serve").args(&self.args);
        if !self
            .args
            .iter()
            .any(|arg| arg.to_string_lossy().starts_with("--listen"))
        {
            command.arg(format!(
                "--listen=unix:{}",
                log.with_extension("sock").display()
            ));
        }
        let child = command
            .env("PROVISIONERD_DATA_DIR", &self.data_dir)
            .env("PROVISIONERD_ENGINE", &self.engine)
            .env("PROVISIONERD_LOG_FORMAT", "json")
            .env(TAG, &tag)
            .envs(self.env.iter().cloned())
            .process_group(0)
            .stderr(File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let mut daemon = Daemon {
            setup: self.clone(),
            address: String::new(),
            child,
            log,
            tag,
        };
        let record = wait_for("the daemon to listen", || {
            assert!(
                daemon.child.try_wait().unwrap().is_none(),
                "the daemon exited"
            );
            daemon
                .records("listening")
                .into_iter()
                .find(|record| record["admin"] != true)
        });
        daemon.address = record["address"].as_str().unwrap().into();
        daemon
    }
}

impl Daemon {
    /// With the newest Terraform and default settings.
    pub fn start() -> Self {
        Setup::new().start()
    }

    pub fn dir(&self) -> &Path {
        self.setup.dir()
    }

    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    /// The data directory as the daemon sees it. See [`Setup::on_disk_of`].
    pub fn data_dir_inside(&self) -> PathBuf {
        format!("/proc/{}/root{}", self.pid(), self.setup.data_dir.display()).into()
    }

    /// A call on a connection of its own, with nothing sent yet.
    pub fn session(&self) -> Session {
        Session::open(&self.address).unwrap()
    }

    /// A call that has sent its Config.
    pub fn configured(&self, archive: &[u8], state: &[u8]) -> Session {
        self.session_with(&config(archive, state))
    }

    /// A call that has sent this Config.
    pub fn session_with(&self, config: &Config) -> Session {
        let session = self.session();
        session.send(Request::Config(config.clone()));
        session
    }

    /// A call whose Plan has succeeded and whose Apply has been sent.
    #[track_caller]
    pub fn applying(&self, archive: &[u8], state: &[u8], request: PlanRequest) -> Session {
        let mut session = self.configured(archive, state);
        session.begin_apply(request);
        session
    }

    /// Config, Plan, Apply, an acknowledgement and a clean close, all of which must succeed.
    #[track_caller]
    pub fn build(&self, archive: &[u8], state: &[u8], request: PlanRequest) -> Built {
        self.configured(archive, state).build(request)
    }

    /// Runs a client subcommand against this daemon.
    pub fn cli(&self, args: &[&str]) -> Output {
        let mut command = provisionerd();
        command
            .env("PROVISIONERD_SERVER", &self.address)
            .env("PROVISIONERD_DATA_DIR", &self.setup.data_dir);
        command.args(args).output().unwrap()
    }

    /// The `--json` output of a client subcommand that must succeed.
    #[track_caller]
    pub fn cli_json(&self, args: &[&str]) -> Value {
        let output = self.cli(&[args, &["--json"]].concat());
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// What `recover list` shows.
    pub fn undelivered(&self) -> Vec<Value> {
        self.cli_json(&["recover", "list"])["records"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// The log's records with this message.
    pub fn records(&self, message: &str) -> Vec<Value> {
        let log = self.log();
        let all = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        all.filter(|record| record["message"] == message).collect()
    }

    #[track_caller]
    pub fn wait_for_record(&self, message: &str) -> Value {
        wait_for(format!("the log record {message:?}"), || {
            self.records(message).pop()
        })
    }

    /// Everything that it has started and that is still there, orphans and zombies included.
    pub fn descendants(&self) -> Vec<Process> {
        let mut processes = tagged(&self.tag, &[self.pid()]);
        processes.retain(|process| process.pid != self.pid());
        processes
    }

    /// Waits for a descendant whose command line has this part.
    #[track_caller]
    pub fn process(&self, part: &str) -> Process {
        wait_for(part, || {
            self.descendants()
                .into_iter()
                .find(|process| process.command.contains(part) && !process.is_stand_in())
        })
    }

    /// Nothing may still run but a monitor on its way out, and soon there is not even a zombie.
    #[track_caller]
    pub fn assert_no_descendants(&self) {
        let left = self.descendants();
        assert!(
            left.iter()
                .all(|it| it.state == 'Z' || it.command.is_empty() || it.is_monitor()),
            "left running: {left:#?}"
        );
        wait_until("the zombies to be reaped", || self.descendants().is_empty());
    }

    /// The session directories that exist.
    pub fn work_dirs(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.setup.data_dir.join("work")).unwrap();
        entries
            .map(|entry| entry.unwrap().path())
            .filter(|path| !path.ends_with(".coder"))
            .collect()
    }

    pub fn signal(&self, signal: Signal) {
        assert!(kill(self.pid(), signal));
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the daemon to exit", || self.child.try_wait().unwrap())
    }

    /// Kills the daemon alone. Keep the value, as dropping it kills what the daemon started.
    pub fn crash(&mut self) {
        self.signal(Signal::KILL);
        self.wait();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let running = matches!(self.child.try_wait(), Ok(None));
        let processes = tagged(&self.tag, &[self.pid()][..usize::from(running)]);
        for process in &processes {
            kill(process.pid, Signal::KILL);
        }
        let exit = self.child.wait();
        if thread::panicking() {
            match running {
                true => eprintln!("the daemon's processes were {processes:?}"),
                false => eprintln!("the daemon had ended: {exit:?}"),
            }
            let log = self.log();
            eprintln!(
                "the daemon's log ends:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]
            );
        }
    }
}
