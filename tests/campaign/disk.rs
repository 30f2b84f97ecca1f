//! A small file system that can be filled: a tmpfs in a user and mount namespace of its own.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use rustix::fs::{FallocateFlags, fallocate, statvfs};

pub struct Disk {
    /// Keeps the namespace alive while daemons come and go. It exits when its input closes.
    holder: Child,
    /// The mount point, as it is reached from outside the namespace.
    pub outside: PathBuf,
}

impl Disk {
    pub fn mount(at: &Path) -> Self {
        const SCRIPT: &str = r#"mount -t tmpfs -o size=384m none "$0" && echo && exec cat"#;
        fs::create_dir_all(at).unwrap();
        let mut holder = Command::new("unshare")
            .args(["-Urm", "sh", "-c", SCRIPT])
            .arg(at)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the campaign needs util-linux");
        let mounted = holder.stdout.take().unwrap().read_exact(&mut [0]);
        mounted.expect("the campaign needs user namespaces");
        Self {
            outside: format!("/proc/{}/root{}", holder.id(), at.display()).into(),
            holder,
        }
    }

    /// The words that run a command inside the namespace.
    pub fn entrance(&self) -> [String; 5] {
        let target = format!("--target={}", self.holder.id());
        ["nsenter", &target, "-U", "-m", "--preserve-credentials"].map(String::from)
    }

    /// Takes all the room but `spare` bytes.
    pub fn fill(&self, spare: u64) {
        let mut options = File::options();
        let mut ballast = options
            .create(true)
            .append(true)
            .open(self.ballast())
            .unwrap();
        let length = |file: &File| file.metadata().unwrap().len();
        let room = statvfs(&self.outside).unwrap();
        let most = room.f_bavail * room.f_frsize * 99 / 100;
        // A build may take some of the room first, and then the writes have more to do.
        let _ = fallocate(&ballast, FallocateFlags::empty(), length(&ballast), most);
        while ballast.write_all(&[0; 1 << 16]).is_ok() {}
        ballast
            .set_len(length(&ballast).saturating_sub(spare))
            .unwrap();
    }

    pub fn make_room(&self) {
        let _ = fs::remove_file(self.ballast());
    }

    fn ballast(&self) -> PathBuf {
        self.outside.join("ballast")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.holder.wait();
    }
}
