//! The Prometheus series that dashboards for Coder's own provisioner read.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Instant,
};

use prometheus_client::metrics::{
    counter::Counter, family::Family, gauge::Gauge, histogram::Histogram,
};

use crate::{proto::Metadata, telemetry::Metrics};

type Labels = Vec<(&'static str, String)>;

const SECONDS: [f64; 8] = [1.0, 10.0, 30.0, 60.0, 300.0, 600.0, 1800.0, 3600.0];

/// Workspace and version names have no bound. Past this many their series start over, which
/// Prometheus takes for a restart.
const MAX_SERIES: usize = 10_000;

pub struct JobMetrics {
    /// The number of running jobs.
    pub current: Gauge,
    job_seconds: Family<Labels, Histogram>,
    build_seconds: Family<Labels, Histogram>,
    builds: Family<Labels, Counter>,
    build_series: AtomicUsize,
}

impl JobMetrics {
    pub fn register(metrics: &Metrics) -> Self {
        let histograms =
            || Family::<Labels, Histogram>::new_with_constructor(|| Histogram::new(SECONDS));
        let (daemons, current) = (Gauge::<i64>::default(), Family::<Labels, Gauge>::default());
        daemons.set(1);
        let (job_seconds, build_seconds) = (histograms(), histograms());
        let builds = Family::<Labels, Counter>::default();
        let running = current.get_or_create_owned(&vec![provisioner()]);
        metrics.register("coderd_provisionerd_num_daemons", "Always 1", daemons);
        metrics.register("coderd_provisionerd_jobs_current", "Running jobs", current);
        let name = "coderd_provisionerd_job_timings_seconds";
        metrics.register(name, "Time per job", job_seconds.clone());
        let name = "coderd_provisionerd_workspace_build_timings_seconds";
        metrics.register(name, "Time per workspace build", build_seconds.clone());
        let name = "coderd_workspace_builds";
        metrics.register(name, "Workspace builds", builds.clone());
        Self {
            current: running,
            job_seconds,
            build_seconds,
            builds,
            build_series: AtomicUsize::new(0),
        }
    }

    /// Counts a job that has ended. `build` is the metadata of a workspace build.
    pub fn finished(&self, began: Instant, succeeded: bool, build: Option<&Metadata>) {
        let seconds = began.elapsed().as_secs_f64();
        let status = label("status", if succeeded { "success" } else { "failed" });
        let labels = vec![provisioner(), status.clone()];
        self.job_seconds.get_or_create(&labels).observe(seconds);
        let Some(build) = build else { return };

        let transition = build.workspace_transition().as_str_name();
        let template = vec![
            label("template_name", &build.template_name),
            label("template_version", &build.template_version),
            label("workspace_transition", transition),
            status,
        ];
        let workspace = vec![
            label("workspace_owner", &build.workspace_owner),
            label("workspace_name", &build.workspace_name),
        ];
        let labels = [workspace, template.clone()].concat();
        self.make_room(&labels);
        self.builds.get_or_create(&labels).inc();
        self.build_seconds.get_or_create(&template).observe(seconds);
    }

    fn make_room(&self, labels: &Labels) {
        let is_new = self.builds.get(labels).is_none();
        if is_new && self.build_series.fetch_add(1, Relaxed) >= MAX_SERIES {
            self.builds.clear();
            self.build_seconds.clear();
            self.build_series.store(1, Relaxed);
        }
    }
}

fn provisioner() -> (&'static str, String) {
    label("provisioner", "terraform")
}

fn label(name: &'static str, value: &str) -> (&'static str, String) {
    (name, value.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_of_series_is_bounded() {
        let metrics = Metrics::default();
        let jobs = JobMetrics::register(&metrics);
        for number in 0..MAX_SERIES + 2 {
            let build = Metadata {
                workspace_name: number.to_string(),
                ..Metadata::default()
            };
            jobs.finished(Instant::now(), true, Some(&build));
        }
        assert_eq!(metrics.render().matches("workspace_name=").count(), 2);
    }

    #[test]
    fn a_name_cannot_break_out_of_its_label() {
        let metrics = Metrics::default();
        let build = Metadata {
            template_version: "a\"b\\c\nd".into(),
            ..Metadata::default()
        };
        JobMetrics::register(&metrics).finished(Instant::now(), false, Some(&build));
        let text = metrics.render();
        assert!(text.contains(r#"template_version="a\"b\\c\nd","#), "{text}");
    }
}
