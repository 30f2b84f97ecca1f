//! The daemons' wall clock, which libfaketime lets a test set. File times stay true.

use std::{env::consts::ARCH, fs, path::PathBuf, sync::Mutex};

use crate::support::Setup;

pub struct Clock {
    file: PathBuf,
    /// The furthest that it has been ahead, in seconds.
    furthest: Mutex<i64>,
}

impl Clock {
    pub fn new(file: PathBuf) -> Self {
        let clock = Self {
            file,
            furthest: Mutex::new(0),
        };
        clock.step(0);
        clock
    }

    pub fn govern(&self, setup: Setup) -> Setup {
        let library = format!("/usr/lib/{ARCH}-linux-gnu/faketime/libfaketimeMT.so.1");
        assert!(
            fs::exists(&library).unwrap(),
            "the campaign needs libfaketime"
        );
        let switches = [
            "FAKETIME_DONT_FAKE_MONOTONIC",
            "FAKETIME_DISABLE_SHM",
            "FAKETIME_CACHE_DURATION",
            "NO_FAKE_STAT",
        ];
        let setup = (switches.iter()).fold(setup, |setup, name| setup.env(name, "1"));
        setup
            .env("LD_PRELOAD", library)
            .env("FAKETIME_TIMESTAMP_FILE", &self.file)
    }

    /// Steps from the furthest time so far. So 0 undoes a step back, which delays every expiry.
    pub fn step(&self, seconds: i64) {
        let mut furthest = self.furthest.lock().unwrap();
        let offset = format!("{:+}", *furthest + seconds);
        provisionerd::internals::fs::write_durably(&self.file, offset.as_bytes()).unwrap();
        *furthest += seconds.max(0);
    }
}
