//! What the sandbox adds to a small, warm build.

use crate::{
    measure::{Cost, Series},
    support::*,
};

const ROUNDS: usize = 60;

pub fn measure() {
    let daemons = [Setup::new(), Setup::new().sandboxed()].map(|setup| setup.start());
    let archive = packed("small");
    let build = |daemon: &Daemon| {
        let workspace = uuid::Uuid::new_v4().to_string();
        let request = in_directory(start(&workspace), &daemon.setup.open_dir());
        Cost::of(daemon.pid(), || _ = daemon.build(&archive, b"", request))
    };
    daemons.iter().for_each(|daemon| _ = build(daemon));
    let [mut open, mut sandboxed] = <[Series; 2]>::default();
    for _ in 0..ROUNDS {
        open.push(build(&daemons[0]));
        sandboxed.push(build(&daemons[1]));
    }
    let (open, sandboxed) = (open.wall(), sandboxed.wall());
    let added = (sandboxed / open - 1.0) * 100.0;
    println!("\nsmall, warm: {open:.3} s, and {sandboxed:.3} s in a sandbox ({added:+.1}%)");
}
