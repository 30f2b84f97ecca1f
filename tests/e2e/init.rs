//! `provisionerd init` as the parent of a daemon.

use std::{fs, path::PathBuf};

use crate::support::*;

/// A daemon under `init`, in an apply that lasts until the file `open` exists.
struct Applying {
    init: Daemon,
    _session: Session,
}

const GATED_APPLY: &str = r#"apply)
    trap 'save; touch "$HERE/interrupted"; exit 1' INT
    touch "$HERE/waiting"
    until [ -e "$HERE/open" ]; do sleep 0.05; done
    save; touch "$HERE/finished" ;;"#;

impl Applying {
    fn start() -> Self {
        let setup = Setup::new().fake(GATED_APPLY);
        let init = setup.under(["sh", "-c", r#"exec "$0" init "$@""#]).start();
        let _session = init.applying(&template(""), b"", start("workspace"));
        wait_for_file(&init.dir().join("waiting"));
        Self { init, _session }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.init.dir().join(name)
    }

    fn kill_daemon(&self) {
        assert!(kill(
            self.init.process("provisionerd serve").pid,
            Signal::KILL
        ));
    }

    /// Leaves `init` with an apply and no daemon.
    fn crash_while_draining(&self) {
        self.init.signal(Signal::TERM);
        self.init.wait_for_record("draining");
        self.kill_daemon();
        wait_until("init to wait", || self.init.log().contains("init: waiting"));
    }
}

#[test]
fn passes_on_the_exit_code() {
    for (arguments, code) in [(["completions", "fish"], 0), (["serve", "--unknown"], 2)] {
        let output = provisionerd().arg("init").args(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
    }
}

#[test]
fn restarts_a_daemon_that_crashes_during_an_apply() {
    let mut applying = Applying::start();
    applying.kill_daemon();
    wait_until("a second daemon", || {
        applying.init.records("listening").len() == 2
    });
    fs::write(applying.file("open"), "").unwrap();
    wait_until("its state", || applying.init.undelivered().len() == 1);
    wait_for_file(&applying.file("finished"));
    applying.init.signal(Signal::TERM);
    assert!(applying.init.wait().success());
}

#[test]
fn outlasts_an_apply_whose_daemon_is_gone() {
    let mut applying = Applying::start();
    applying.crash_while_draining();
    fs::write(applying.file("open"), "").unwrap();
    assert_eq!(applying.init.wait().code(), Some(128 + 9));
    assert!(applying.file("finished").exists());
    assert_eq!(applying.init.records("listening").len(), 1);
}

#[test]
fn sigint_cancels_an_apply_whose_daemon_is_gone() {
    let mut applying = Applying::start();
    applying.crash_while_draining();
    applying.init.signal(Signal::INT);
    applying.init.wait();
    assert!(applying.file("interrupted").exists());
}
