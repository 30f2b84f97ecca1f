//! One session's sandbox: what its commands may use, and the check of its folders between them.

use std::{
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;

use super::reporter::Reporter;
use crate::{
    cache::Cache,
    sandbox::{Reach, Sandbox, links::Bounds},
    task::blocking,
    workdir::{DataDir, SessionDir},
};

const MAX_NAMED_LINKS: usize = 5;

pub struct Confinement {
    reach: Reach,
    pub home: PathBuf,
    /// The operator's plugin cache, if sessions are to use it.
    shared: Vec<PathBuf>,
    pprof_folder: PathBuf,
    commands: Mutex<Commands>,
    is_pristine: AtomicBool,
}

#[derive(Default)]
struct Commands {
    running: usize,
    have_survivors: bool,
    /// Why the folders have been taken away, if they have.
    discarded: Option<String>,
    /// Where in the template they expect a link to the folder of the pprof socket.
    pprof_link: Option<PathBuf>,
}

impl Commands {
    fn check_kept(&self) -> io::Result<()> {
        self.discarded.as_ref().map_or(Ok(()), |cause| {
            let text = format!("the sandbox has discarded the template's files: {cause}");
            Err(io::Error::other(text))
        })
    }
}

impl Confinement {
    pub fn new(
        sandbox: &Sandbox,
        data: &DataDir,
        cache: &Cache,
        dir: &SessionDir,
    ) -> io::Result<Self> {
        let (mut reach, home) = (sandbox.reach()?, dir.private.join("home"));
        sandbox.create_home(&home)?;
        let shared = sandbox.plugin_cache().into_iter().collect();
        reach.read.push(dir.private.clone());
        reach.run.push(cache.provider_store());
        reach.listen.push(data.pprof_folder());
        (reach.write).extend([home.clone(), dir.scratch.clone(), dir.tmp.clone()]);
        Ok(Self {
            reach,
            home,
            shared,
            pprof_folder: data.pprof_folder(),
            commands: Mutex::default(),
            is_pristine: true.into(),
        })
    }

    pub fn reach(&self, dir: &SessionDir, program: &Path) -> Reach {
        let mut reach = self.reach.clone();
        reach.run.push(program.into());
        reach.write.push(dir.template.clone());
        reach
    }

    /// Whether the session's folders still follow from its Config alone.
    pub fn is_pristine(&self) -> bool {
        self.is_pristine.load(Ordering::Relaxed)
    }

    pub fn distrust(&self) {
        self.is_pristine.store(false, Ordering::Relaxed);
    }

    /// The link is there only while commands run, so the daemon never writes through it.
    pub fn link_to_pprof(&self, link: &Path) {
        self.commands.lock().pprof_link = Some(link.into());
    }

    /// Fails once the folders have been taken away.
    pub fn check_kept(&self) -> io::Result<()> {
        self.commands.lock().check_kept()
    }

    /// Notes that something is about to change the session's folders.
    pub fn begin(&self, dir: &SessionDir) {
        let mut commands = self.commands.lock();
        commands.running += 1;
        if let (1, Some(link)) = (commands.running, &commands.pprof_link) {
            // Only the diagnosis of a hang depends on it.
            let _ = symlink(&self.pprof_folder, dir.template.join(link));
        }
    }

    pub fn note_survivors(&self) {
        self.commands.lock().have_survivors = true;
    }

    /// Notes that it is over. The last to end makes the folders safe for the daemon, or else takes
    /// them away, so that whatever the daemon does next finds nothing of the template's.
    pub fn end(&self, dir: &SessionDir, reporter: &Reporter) -> io::Result<()> {
        let mut commands = self.commands.lock();
        commands.running -= 1;
        if commands.running > 0 {
            return Ok(());
        }
        let checked = match commands.have_survivors {
            true => Err(io::Error::other("a process of its could not be killed")),
            false => blocking(|| self.check(dir, commands.pprof_link.as_deref(), reporter)),
        };
        if let Err(error) = checked {
            commands.discarded = Some(error.to_string());
            self.distrust();
            dir.set_aside()?;
        }
        commands.check_kept()
    }

    fn check(
        &self,
        dir: &SessionDir,
        own_link: Option<&Path>,
        reporter: &Reporter,
    ) -> io::Result<()> {
        let bounds = Bounds {
            folders: [&dir.template, &dir.scratch],
            private: &dir.private,
            shared: &self.shared,
            reach: &self.reach,
        };
        let removed = bounds.enforce()?;
        let names = (removed.iter()).map(|path| path.strip_prefix(&dir.template).unwrap_or(path));
        for name in names
            .filter(|it| Some(*it) != own_link)
            .take(MAX_NAMED_LINKS)
        {
            reporter.warn(format!(
                "The sandbox removed {}, a named pipe or a link that leads out of the session. \
                 A link may lead to what the daemon's --sandbox-read opens",
                name.display()
            ));
        }
        Ok(())
    }
}
