//! The checks of `doctor`. None leaves anything behind or makes a request.

use std::{
    env,
    fmt::Display,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use clap::ValueEnum;
use rustix::{
    fs::{StatVfsMountFlags, statvfs},
    process::{PidfdFlags, Resource, geteuid, getpid, getrlimit, pidfd_open, set_child_subreaper},
};
use serde::Serialize;

use crate::{
    address::Address,
    build::identify,
    cli::{data_dir::nearest_existing, engine_flags::EngineFlags},
    daemon,
    install::{Engines, find_on_path},
    limits::SOCKET_PATH,
    sandbox::Guard,
    terraform::cli::Cli,
    tls,
};

/// One element of `doctor --json`.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Status,
    pub detail: String,
    pub hint: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Some builds or clients will suffer.
    Warning,
    /// Builds cannot work.
    Failed,
}

/// The AWS provider alone takes most of this.
const ENOUGH_SPACE: ByteSize = ByteSize::gib(2);
const ENOUGH_FILES: u64 = 4096;

fn ok(check: &'static str, detail: impl Display) -> Finding {
    Finding {
        check,
        status: Status::Ok,
        detail: detail.to_string(),
        hint: None,
    }
}

pub fn warning(check: &'static str, detail: impl Display, hint: &'static str) -> Finding {
    Finding {
        status: Status::Warning,
        hint: Some(hint),
        ..ok(check, detail)
    }
}

fn failed(check: &'static str, detail: impl Display, hint: &'static str) -> Finding {
    Finding {
        status: Status::Failed,
        ..warning(check, detail, hint)
    }
}

pub async fn engines(flags: &EngineFlags, data_dir: &Path) -> Vec<Finding> {
    const INSTALL: &str = "run `provisionerd engine install`, or name an engine with --engine";
    let settings = match flags.settings() {
        Ok(settings) => settings,
        Err(problems) => {
            let hint = "correct the flag or its PROVISIONERD_* variable";
            return (problems.iter().map(|it| failed("engine", it, hint))).collect();
        }
    };
    let offline = settings.source.offline;
    let mut findings = Vec::new();
    for path in Engines::new(settings, data_dir.join("engines")).candidates() {
        let shown = path.display();
        findings.push(match identify(&path).await {
            Ok(release) if release.version >= release.product.oldest_version() => {
                ok("engine", format!("{release} at {shown}"))
            }
            Ok(release) if release.version >= Cli::OLDEST => warning(
                "engine",
                format!("{shown} is {release}: accepted, but older than any tested"),
                INSTALL,
            ),
            Ok(release) => failed("engine", format!("{shown} is {release}: too old"), INSTALL),
            Err(error) => failed("engine", format!("{shown}: {error}"), INSTALL),
        });
    }
    if findings.is_empty() {
        findings.push(if offline {
            failed("engine", "none, and --offline forbids a download", INSTALL)
        } else {
            warning("engine", "none, so the first build downloads one", INSTALL)
        });
    }
    findings
}

pub fn data_directory(checked: Result<PathBuf, String>) -> Vec<Finding> {
    const HINT: &str = "give --data-dir a directory that this user owns, on a local file system";
    let path = match &checked {
        Ok(path) => path,
        Err(problem) => return vec![failed("data-dir", problem, HINT)],
    };
    // The daemon creates what is missing, so the nearest thing that exists decides.
    let existing = nearest_existing(path);
    let shown = path.display();
    let lockable = tempfile::tempfile_in(existing).and_then(|file| Ok(file.try_lock()?));
    let file_system = match lockable.and_then(|()| Ok(statvfs(existing)?)) {
        Ok(file_system) => file_system,
        Err(error) => {
            let detail = format!("cannot create and lock a file in {shown}: {error}");
            return vec![failed("data-dir", detail, HINT)];
        }
    };
    let directory = if file_system.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        let detail = format!("{shown} is mounted noexec, so providers cannot run");
        failed("data-dir", detail, "mount it with exec, or choose another")
    } else if path.metadata().is_ok_and(|it| it.mode() & 0o077 != 0) {
        let detail = format!("{shown} is open to other users, and will hold state");
        warning("data-dir", detail, "chmod 700 it")
    } else {
        ok("data-dir", shown)
    };
    let free = ByteSize(file_system.f_bavail.saturating_mul(file_system.f_frsize));
    let space = if free < ENOUGH_SPACE {
        let hint = "large providers need 2 GiB; free some space, or run `provisionerd cache prune`";
        warning("disk", format!("only {free} free"), hint)
    } else {
        ok("disk", format!("{free} free"))
    };
    vec![directory, space]
}

pub fn sockets(listen: &[Address], data_dir: &Path) -> Vec<Finding> {
    let default = [daemon::default_address(data_dir)];
    let addresses = if listen.is_empty() { &default } else { listen };
    let paths = addresses.iter().filter_map(|address| match address {
        Address::Unix(path) => std::path::absolute(path).ok(),
        Address::Tcp { .. } => None,
    });
    paths.map(socket).collect()
}

fn socket(path: PathBuf) -> Finding {
    let (length, shown) = (path.as_os_str().len(), path.display());
    if length <= SOCKET_PATH {
        return ok("socket", shown);
    }
    let detail = format!("{shown} has {length} bytes; most clients manage {SOCKET_PATH}");
    warning("socket", detail, "give --listen a shorter unix:PATH")
}

pub fn machine() -> Vec<Finding> {
    let mut findings = vec![kernel(), proc(), open_files(), git(), certificates()];
    findings.extend(Guard::value_variants().iter().copied().map(guard));
    let if_wrong = [root(), plugin_cache(), cli_configuration()];
    findings.extend(if_wrong.into_iter().flatten());
    findings
}

fn kernel() -> Finding {
    let hint = "use Linux 5.3 or later, with a seccomp profile that allows this call";
    if let Err(error) = pidfd_open(getpid(), PidfdFlags::empty()) {
        return failed("kernel", format!("pidfd_open: {error}"), hint);
    }
    match set_child_subreaper(Some(getpid())) {
        Ok(()) => ok("kernel", "pidfds and subreapers work"),
        Err(error) => failed("kernel", format!("PR_SET_CHILD_SUBREAPER: {error}"), hint),
    }
}

fn guard(guard: Guard) -> Finding {
    if guard.holds_here() {
        return ok("sandbox", format!("the guard `{guard}` holds"));
    }
    let (needs, risk) = (guard.needs(), guard.risk());
    let detail = format!("the guard `{guard}` needs {needs}; without it a template can {risk}");
    let hint = "--sandbox starts only if --sandbox-without names this guard";
    warning("sandbox", detail, hint)
}

fn proc() -> Finding {
    let own_pid = || {
        procfs::sys::kernel::random::boot_id()?;
        procfs::process::Process::myself().map(|process| process.pid)
    };
    let hint = "mount a whole /proc for this PID namespace; under systemd, leave ProcSubset unset";
    match own_pid() {
        Ok(pid) if pid == getpid().as_raw_pid() => ok("proc", "/proc shows these processes"),
        Ok(_) => failed("proc", "/proc belongs to another PID namespace", hint),
        Err(error) => failed("proc", error, hint),
    }
}

fn open_files() -> Finding {
    match getrlimit(Resource::Nofile).maximum {
        Some(limit) if limit < ENOUGH_FILES => warning(
            "open-files",
            format!("the hard limit is only {limit}"),
            "raise it to 4096 or more (LimitNOFILE, ulimit -Hn)",
        ),
        Some(limit) => ok("open-files", format!("up to {limit}")),
        None => ok("open-files", "unlimited"),
    }
}

fn git() -> Finding {
    match find_on_path("git") {
        Some(path) => ok("git", path.display()),
        None => warning(
            "git",
            "not on PATH",
            "install it if templates use git modules",
        ),
    }
}

fn certificates() -> Finding {
    let hint = "registries need them: install ca-certificates, or set SSL_CERT_FILE";
    match tls::authorities(None) {
        Ok(roots) if !roots.is_empty() => {
            ok("certificates", format!("{} authorities", roots.len()))
        }
        Ok(_) => warning("certificates", "no authorities are installed", hint),
        Err(error) => warning("certificates", error, hint),
    }
}

fn root() -> Option<Finding> {
    let detail = "this is root, and templates run code as the daemon's user";
    (geteuid().is_root()).then(|| warning("user", detail, "give the daemon a user of its own"))
}

fn plugin_cache() -> Option<Finding> {
    let detail = "TF_PLUGIN_CACHE_DIR is set, so inits run one at a time";
    let hint = "unset it: the daemon's own cache is faster, and safe to share";
    if env::var_os("TF_PLUGIN_CACHE_DIR").is_none_or(|dir| dir.is_empty()) {
        return None;
    }
    Some(warning("plugin-cache", detail, hint))
}

fn cli_configuration() -> Option<Finding> {
    let file = env::var_os("TF_CLI_CONFIG_FILE").filter(|file| !file.is_empty())?;
    let error = fs_err::read(file).err()?;
    let hint = "correct TF_CLI_CONFIG_FILE, or the engine ignores its mirrors and credentials";
    Some(warning("cli-config", error, hint))
}
