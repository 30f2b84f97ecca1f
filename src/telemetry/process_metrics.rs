//! The `process_*` series that Prometheus's own libraries export, read at each scrape.

use std::fmt;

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
        let Ok(process) = procfs::process::Process::myself() else {
            return Ok(());
        };
        let Ok(stat) = process.stat() else {
            return Ok(());
        };
        let ticks = procfs::ticks_per_second();
        let cpu = ConstCounter::new((stat.utime + stat.stime) as f64 / ticks as f64);
        put(&mut encoder, "process_cpu_seconds", "CPU time used.", &cpu)?;

        let started = procfs::boot_time_secs().map(|boot| boot + stat.starttime / ticks);
        let resident = stat.rss * procfs::page_size();
        let open = process.fd_count().map(|count| count as u64);
        for (name, help, value) in [
            (
                "process_start_time_seconds",
                "When it started.",
                started.ok(),
            ),
            (
                "process_resident_memory_bytes",
                "Memory in use.",
                Some(resident),
            ),
            ("process_open_fds", "Open descriptors.", open.ok()),
            (
                "process_max_fds",
                "Limit on descriptors.",
                getrlimit(Resource::Nofile).current,
            ),
        ] {
            if let Some(value) = value {
                put(&mut encoder, name, help, &ConstGauge::new(value as i64))?;
            }
        }
        Ok(())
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
