//! Runs a session's engine commands. Every one goes through [`CommandRunner::run`].

use std::{
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    capture::Capture,
    confinement::Confinement,
    error::CommandError,
    invocation::{Finished, Invocation},
    notices::Notices,
    output::Collector,
    reporter::Reporter,
};
use crate::{
    cache::Cache,
    fs,
    monitor::Task,
    process::{Allowance, Event, Job, Supervised},
    proto::{Diagnostic, ErrorKind, Stage, Timing},
    sandbox::Sandbox,
    secret::Masker,
    task::blocking,
    telemetry::{Metrics, trace},
    terraform::timings,
    workdir::{DataDir, SessionDir},
};

/// All that the kernel keeps of the name `terraform-provider-*` where the provider is a script.
const PROVIDER_PREFIX: &str = "terraform-provi";

/// How commands run, whichever session they belong to.
#[derive(Clone)]
pub struct Rules {
    pub cancel_grace: Duration,
    pub liveness_timeout: Duration,
    pub keep_orphans: bool,
    pub allowance: Allowance,
    pub sandbox: Option<Arc<Sandbox>>,
}

pub struct CommandRunner {
    pub reporter: Arc<Reporter>,
    pub dir: SessionDir,
    confinement: Option<Confinement>,
    rules: Rules,
    data: DataDir,
    cache: Cache,
    metrics: Metrics,
    tmp: PathBuf,
    commands: AtomicU32,
    timings: Mutex<Vec<Timing>>,
    diagnostics: Mutex<Vec<Diagnostic>>,
}

impl CommandRunner {
    /// Makes the session's directories.
    pub fn create(
        rules: Rules,
        data: DataDir,
        cache: Cache,
        metrics: Metrics,
        reporter: Arc<Reporter>,
        id: &str,
    ) -> io::Result<Self> {
        let dir = SessionDir::create(&data, id)?;
        let tmp = dir.create_tmp()?;
        let confine = |sandbox| Confinement::new(sandbox, &data, &cache, &dir);
        Ok(Self {
            confinement: rules.sandbox.as_deref().map(confine).transpose()?,
            reporter,
            dir,
            rules,
            data,
            cache,
            metrics,
            tmp,
            commands: AtomicU32::new(0),
            timings: Mutex::default(),
            diagnostics: Mutex::default(),
        })
    }

    /// Runs a command to its end. For an apply, an error means that it was never started.
    pub async fn run(
        &self,
        invocation: Invocation<'_>,
        cancel: &CancellationToken,
    ) -> Result<Finished, CommandError> {
        if cancel.is_cancelled() {
            return Err(CommandError::Cancelled);
        }
        let (stage, is_apply) = (invocation.stage, invocation.apply.is_some());
        // Inline, it would be a large part of every future above, and those of the stack.
        let running = Box::pin(self.supervise(invocation, cancel));
        let Some(confinement) = &self.confinement else {
            return running.await;
        };
        if matches!(stage, Some(Stage::Plan | Stage::Apply)) {
            confinement.distrust();
        }
        confinement.check_kept()?;
        confinement.begin(&self.dir);
        let finished = running.await;
        match confinement.end(&self.dir, &self.reporter) {
            // Its monitor has dealt with the state, and the client must get that.
            Err(error) if is_apply => self.reporter.warn(error.to_string()),
            checked => checked?,
        }
        finished
    }

    pub fn is_sandboxed(&self) -> bool {
        self.confinement.is_some()
    }

    /// Whether other sessions can rely on what is made here from now on. In a sandbox that ends once
    /// the template's code has run. Without one, that code can write to the caches anyway.
    pub fn is_trusted(&self) -> bool {
        (self.confinement.as_ref()).is_none_or(Confinement::is_pristine)
    }

    /// Has the sandbox check the session's files, after a change that no command made.
    pub fn check_files(&self) -> io::Result<()> {
        self.confinement.as_ref().map_or(Ok(()), |confinement| {
            confinement.begin(&self.dir);
            confinement.end(&self.dir, &self.reporter)
        })
    }

    /// Notes that the session's files no longer follow from its Config.
    pub fn distrust(&self) {
        self.confinement.iter().for_each(Confinement::distrust);
    }

    /// Has commands find the folder of the pprof socket at this place in the template. What the
    /// template itself has under that name stays.
    pub fn link_to_pprof(&self, link: &Path) -> io::Result<()> {
        let place = self.dir.template.join(link);
        // No archive yields an absolute link, so this one came with a saved plan or an earlier request.
        if place.read_link().is_ok_and(|target| target.is_absolute()) {
            fs::remove_all(&place)?;
        } else if place.symlink_metadata().is_ok() {
            return Ok(());
        }
        match &self.confinement {
            Some(confinement) => confinement.link_to_pprof(link),
            None => fs_err::os::unix::fs::symlink(self.data.pprof_folder(), place)?,
        }
        Ok(())
    }

    async fn supervise(
        &self,
        invocation: Invocation<'_>,
        cancel: &CancellationToken,
    ) -> Result<Finished, CommandError> {
        let job = self.job(&invocation)?;
        let Invocation {
            step,
            stage,
            hosting,
            apply,
            mut locks,
            environment,
            ..
        } = invocation;
        tracing::debug!(step, args = ?job.args, supervised_providers = hosting.launches.len(), "running the engine");
        locks.push(self.dir.lock.as_fd());
        let task = Task {
            data: self.data.clone(),
            cache: self.cache.clone(),
            hosting,
            apply,
        };
        let mut command = Supervised::start(job, task, environment.variables(), locks).await?;

        let (mut collector, mut unsaved) = (Collector::new(&self.reporter, step, stage), None);
        let (cancel, mut monitor) = (cancel.child_token(), 0);
        let mut capture = Ok(Capture::default());
        let notices = Notices {
            reporter: &self.reporter,
            metrics: &self.metrics,
        };
        let outcome = loop {
            self.show_monitor(&mut monitor, command.monitor());
            match command.next(&cancel).await {
                Event::Line(line) => collector.line(&line),
                Event::Captured(bytes) => {
                    if let Ok(held) = &mut capture
                        && let Err(full) = held.append(&bytes)
                    {
                        capture = Err(full);
                        cancel.cancel();
                    }
                }
                Event::Notice(notice) => notices.announce(step, notice),
                Event::UnsavedResult(result) => unsaved = Some(result.freeze()),
                Event::Ended(outcome) => break outcome,
            }
            // A flood arrives in large reads, between which other sessions must get their turn.
            tokio::task::consume_budget().await;
        };
        self.reporter.status().monitors.remove(&monitor);
        if let Some(confinement) = self.confinement.as_ref().filter(|_| outcome.has_survivors) {
            confinement.note_survivors();
        }
        let capture = capture.map_err(|full| {
            CommandError::Ended(format!("terraform {step} printed {full}"), ErrorKind::Limit)
        })?;
        if stage.is_none() && cancel.is_cancelled() {
            return Err(CommandError::Cancelled);
        }
        let (output, timings) = collector.finish(capture.finish());
        trace::record_timings(&tracing::Span::current(), &timings);
        self.add_timings(timings);
        self.add_diagnostics(&output.diagnostics);
        let finished = Finished {
            step,
            outcome,
            output,
            unsaved,
        };
        notices.report_anomalies(&finished);
        Ok(finished)
    }

    /// Explains a command that did not succeed.
    pub fn check(&self, finished: &Finished, backend: &str) -> Result<(), CommandError> {
        if finished.outcome.succeeded() {
            return Ok(());
        }
        Err(CommandError::of_command(
            finished.step,
            &finished.outcome,
            &finished.output,
            backend,
            self.data.is_full(),
            self.is_sandboxed(),
        ))
    }

    pub fn add_timings(&self, more: impl IntoIterator<Item = Timing>) {
        self.timings.lock().extend(more);
    }

    /// The timings since this was last called, by their start.
    pub fn take_timings(&self) -> Vec<Timing> {
        let mut taken = std::mem::take(&mut *self.timings.lock());
        timings::sort(&mut taken);
        taken
    }

    fn add_diagnostics(&self, more: &[Diagnostic]) {
        let mut known = self.diagnostics.lock();
        // Init, plan and graph all complain of one mistake in the template.
        let new: Vec<_> = more
            .iter()
            .filter(|it| !known.contains(it))
            .cloned()
            .collect();
        known.extend(new);
    }

    /// For a failure that the request gets past.
    pub fn forget_errors(&self) {
        self.diagnostics.lock().retain(|it| it.severity != "error");
    }

    /// The diagnostics since this was last called.
    pub fn take_diagnostics(&self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.diagnostics.lock())
    }

    fn job(&self, invocation: &Invocation) -> io::Result<Job> {
        let settings = &self.rules;
        let mut env = vec![("TMPDIR".to_owned(), self.tmp.display().to_string())];
        let confinement = self.confinement.as_ref();
        env.extend(confinement.map(|it| ("HOME".to_owned(), it.home.display().to_string())));
        env.extend(trace::environment(&tracing::Span::current()));
        env.extend(invocation.environment.own().clone());
        env.extend(invocation.env.iter().cloned());
        let journal = match &invocation.apply {
            Some(apply) => blocking(|| self.reporter.sink().begin_apply(&apply.entry.id))?,
            None => None,
        };
        let transcript = self.reporter.transcript();
        Ok(Job {
            program: invocation.program.into(),
            args: invocation.args.clone(),
            env,
            dir: invocation.dir.into(),
            mark: format!(
                "{}/{}/",
                self.dir.id,
                self.commands.fetch_add(1, Ordering::Relaxed)
            ),
            deadline: invocation.deadline,
            grace: settings.cancel_grace,
            liveness: settings.liveness_timeout,
            worker_prefix: PROVIDER_PREFIX.into(),
            outlives_daemon: invocation.apply.is_some(),
            spares_orphans: settings.keep_orphans,
            captures_stdout: invocation.stage.is_none(),
            masker: match transcript.is_some() || journal.is_some() {
                true => self.reporter.masker(),
                false => Masker::default(),
            },
            transcript,
            journal,
            allowance: Allowance {
                folders: self.dir.folders().map(Path::to_owned).into(),
                ..settings.allowance.clone()
            },
            reach: confinement.map(|it| it.reach(&self.dir, invocation.program)),
        })
    }

    fn show_monitor(&self, shown: &mut i32, current: i32) {
        if *shown != current {
            let monitors = &mut self.reporter.status().monitors;
            monitors.remove(&std::mem::replace(shown, current));
            monitors.insert(current);
        }
    }
}
