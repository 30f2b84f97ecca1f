//! The `process_*` series that Prometheus's own libraries export, read at each scrape.

use std::fmt;

use procfs::process::Process;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{counter::ConstCounter, gauge::ConstGauge},
};
use rustix::process::{Resource, getrlimit};

#[derive(Debug)]
pub struct ProcessMetrics;

impl Collector for ProcessMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        // Without /proc the other series are still worth having.
        let Ok(stat) = Process::myself().and_then(|process| process.stat()) else {
            return Ok(());
        };
        let ticks = procfs::ticks_per_second();
        let cpu = ConstCounter::new((stat.utime + stat.stime) as f64 / ticks as f64);
        put(&mut encoder, "process_cpu_seconds", "CPU time used.", &cpu)?;

        let mut gauge = |name, help, value: Option<u64>| match value {
            Some(value) => put(&mut encoder, name, help, &ConstGauge::new(value as i64)),
            None => Ok(()),
        };
        let started = procfs::boot_time_secs().map(|boot| boot + stat.starttime / ticks);
        gauge(
            "process_start_time_seconds",
            "When it started.",
            started.ok(),
        )?;
        let resident = Some(stat.rss * procfs::page_size());
        gauge("process_resident_memory_bytes", "Memory in use.", resident)?;
        let open = Process::myself().and_then(|process| process.fd_count());
        let open = open.ok().map(|count| count as u64);
        gauge("process_open_fds", "Open descriptors.", open)?;
        let limit = getrlimit(Resource::Nofile).current;
        gauge("process_max_fds", "Limit on descriptors.", limit)
    }
}

fn put(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    metric: &impl EncodeMetric,
) -> fmt::Result {
    metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
}
