//! Styles, and how names and times are written.

use std::time::{Duration, SystemTime};

use anstyle::{AnsiColor, Style};
use prost_types::Timestamp;

use crate::secret::printable;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

/// Someone else's text, made safe and kept to one line.
pub fn cell(text: &str) -> String {
    printable(text).replace('\n', "\\n").replace('\t', " ")
}

pub fn workspace(tenant: &str, name: &str, id: &str) -> String {
    let slash = if tenant.is_empty() { "" } else { "/" };
    [tenant, slash, if name.is_empty() { id } else { name }].concat()
}

pub fn system_time(time: Option<Timestamp>) -> Option<SystemTime> {
    // The formatter knows the years from 1970 to 9999.
    let time = time.filter(|time| (1..250_000_000_000).contains(&time.seconds));
    time?.try_into().ok()
}

pub fn rfc3339(time: Option<Timestamp>) -> Option<String> {
    system_time(time).map(|time| humantime::format_rfc3339_micros(time).to_string())
}

pub fn age(since: Option<Timestamp>) -> String {
    let elapsed = system_time(since).map(|since| since.elapsed().unwrap_or_default());
    elapsed.map_or_else(String::new, |elapsed| coarse(elapsed.as_secs()))
}

/// A duration in its two largest units.
pub fn coarse(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn precise(duration: Duration) -> String {
    match duration.as_millis() {
        millis @ 0..1000 => format!("{millis}ms"),
        1000..60_000 => format!("{:.1}s", duration.as_secs_f64()),
        _ => coarse(duration.as_secs()),
    }
}
