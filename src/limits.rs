//! The limits that have no flag. `docs/reference.md` lists them, in these words.

use std::time::Duration;

macro_rules! limits {
    ($($(#[$why:meta])* $unit:ident $name:ident: $type:ty = $value:expr, $what:literal;)*) => {
        $(#[doc = $what] #[doc = ""] $(#[$why])* pub const $name: $type = $value;)*

        /// What each limit bounds, its unit, and its value in that unit.
        #[cfg(feature = "internals")]
        pub const ALL: &[(&str, &str, u64)] =
            &[$(($what, stringify!($unit), limits!($unit $name))),*];
    };
    (time $name:ident) => { $name.as_secs() };
    ($unit:ident $name:ident) => { $name as u64 };
}

limits! {
    /// Requests about health and descriptions hold no more than a name.
    bytes HEALTH_REQUEST: usize = 4 << 10, "A health or reflection request";
    /// Calls that need no credentials, at one time on one connection.
    count CALLS_WITHOUT_TOKEN: usize = 32, "Calls at a time on a connection that need no token";
    /// A quarter of the usual limit on open files.
    count UNAUTHENTICATED_CONNECTIONS: usize = 256, "Connections of one listener that have made no authorised call";
    count CALLS_PER_CONNECTION: u32 = 1000, "Calls at a time on one connection";
    time TLS_HANDSHAKE: Duration = Duration::from_secs(20), "A TLS handshake";
    /// A Plan's result that is larger sends its module files ahead, in chunks.
    bytes INLINE_PLAN: usize = 4 << 20, "A `PlanComplete` whose module files are not sent ahead";
    /// `sockaddr_un` has 108 bytes, and the last is a NUL.
    bytes SOCKET_PATH: usize = 107, "A unix socket's path, for most clients";
    /// A token travels in a header, and servers bound those.
    bytes TOKEN: usize = 8 << 10, "A token";
    /// It is part of keys, logs and tables.
    bytes TENANT_NAME: usize = 64, "A tenant's name";
    /// Many times the size of a system's whole bundle of authorities.
    bytes CREDENTIAL_FILE: u64 = 8 << 20, "A file of tokens, keys or certificates";
    time FIRST_REQUEST: Duration = Duration::from_secs(20), "The wait for the first bytes of a call's `Config`";
    /// The one that runs, and the next.
    count OWN_REQUESTS: usize = 2, "Large requests of a running session that do not count towards `--max-queued-size`";
    /// So a queue that others have filled never refuses a running session's usual requests.
    bytes SMALL_REQUEST: usize = 64 << 10, "A request of a running session that never counts towards it";
    count REQUESTS_AHEAD: usize = 64, "Requests that a client sends ahead";
    /// A client with gRPC's default limit refuses a larger message, and may still close cleanly.
    bytes RESULT_CONFIRMED_BY_CLOSE: usize = 4 << 20, "A result that closing the call confirms";
    bytes KEPT_OUTPUT: u64 = 64 << 20, "A session's output on disk; of more, the middle is dropped";
    bytes RUN_ID: usize = 256, "A run's id";
    /// Their replies are all kept.
    count RUN_REQUESTS: u64 = 1000, "Requests of one run";
    count RUN_CALLS: usize = 500, "Calls that have attached to runs, at a time";
    count RUNS_PAGE: usize = 1000, "Runs on one page of `ListRuns`";
    /// A busy daemon cannot tell an attach from a new session before that.
    time FIRST_REQUEST_WHEN_BUSY: Duration = Duration::from_secs(1), "The wait for a call's `AttachRequest` while new sessions are refused";
    count DIAGNOSTICS: usize = 50, "Errors, and warnings, of one command in `diagnostics`; the log has all";
    bytes DIAGNOSTIC_TEXT: usize = 8 << 10, "One text of such a diagnostic; a longer one is cut";
    time LEDGER_LOCK: Duration = Duration::from_secs(10), "The wait while another process changes a workspace's ledger";
    time DATABASE_CALL: Duration = Duration::from_secs(10), "A call to a fleet's database, unless `--lease-timeout` is shorter";
    time DATABASE_TRANSFER: Duration = Duration::from_secs(300), "Such a call that carries a state";
    count DATABASE_CONNECTIONS: usize = 8, "A replica's connections to it, beside one for its heartbeat and one for each running apply";
    time SETTLING: Duration = Duration::from_secs(60), "A Plan's wait for an earlier apply of its workspace to be settled";
    time NEW_MONITOR: Duration = Duration::from_secs(60), "The wait for a descriptor or a process with which to replace a dead monitor, unless `--cancel-grace` is shorter";
    time RESUMED_RESULT: Duration = Duration::from_secs(60), "The attempts to read a resumed Coder job's result, unless they fail for want of the database";
    time RESULT_IN_OUTAGE: Duration = Duration::from_secs(60), "An Apply's wait for a database that has its result";
    time LAST_CONFIRMATION: Duration = Duration::from_secs(5), "A client's time to confirm a result once its session has been canceled";
    /// A longer text is split, so that no client's message limit can break a build.
    bytes LOG_MESSAGE: usize = 64 << 10, "One log message; a longer one is split";
    /// Of a longer line, only this much goes to the daemon.
    bytes OUTPUT_LINE: usize = 4 << 20, "One line of the engine's output; a longer one is cut";
    bytes CAPTURED_OUTPUT_OF_ONE: usize = 16 << 20, "The output of one `show` or `graph` that always has room";
    bytes CAPTURED_OUTPUT: usize = 512 << 20, "Such output beyond that, of all sessions together";
    /// Linux's limit for one `NAME=VALUE`.
    bytes ENVIRONMENT_ENTRY: usize = 131_071, "One variable of the engine's environment, such as a parameter";
    time VERSION_PROBE: Duration = Duration::from_secs(60), "An engine's answer to `version`";
    /// Of an entry, and of a link's target.
    bytes ARCHIVE_NAME: usize = 1024, "A name in an archive";
    bytes ARCHIVE_NAME_PART: usize = 255, "One part of such a name";
    /// They are all held in memory. Those that are passed in following a link count again.
    bytes ARCHIVE_NAMES: u64 = 64 << 20, "All names and link targets of an archive, for each 100,000 entries allowed";
    /// The reader holds them at over ten times their size.
    bytes ARCHIVE_EXTRA_FIELDS: u64 = 8 << 20, "The extra fields of a zip, for each 100,000 entries allowed";
    /// The reader's time grows with the square of this.
    bytes ARCHIVE_HOLE_MAPS: u64 = 256 << 10, "The maps of holes in a tar's sparse files";
    /// A link to a folder outside the sandbox is replaced by one for each file in it.
    count UNFOLDED_LINKS: usize = 10_000, "Files in the folders outside its sandbox that a command links to";
    /// Reading takes several times this much memory.
    bytes CONFIGURATION: u64 = 32 << 20, "The configuration, variable and lock files of a template and its own modules, in all";
    bytes VARIABLE_FILES: u64 = 32 << 20, "The variable files of one request, in all";
    bytes README: u64 = 32 << 20, "A template's `README.md`, for Parse";
    /// Reading and evaluating this many levels fits a thread's 2 MiB, even without optimisation.
    count HCL_DEPTH: usize = 128, "Levels of nesting in HCL and JSON that Parse reads";
    /// Bounds the memory that one file's tree takes.
    count HCL_EXPRESSIONS: usize = 2_000_000, "Expressions in one file that Parse reads";
    /// A label that is written once is copied into every block below it, so the copies are limited.
    bytes HCL_JSON_LABELS: usize = 64 << 20, "Types and labels of the blocks in one JSON file that Parse reads";
    /// Loops and splats multiply, so the bytes that they may make or read are limited.
    bytes HCL_LOOP_DATA: usize = 16 << 20, "Data that `for` loops and splats make or read in a template's constants";
    /// Each instance of a resource gets a copy, so a small plan could make a huge result.
    bytes RESOURCE_METADATA: usize = 32 << 20, "The `coder_metadata` of all resource instances in one result";
    /// Each is read into a tree, at some hundred bytes a value.
    count DESCRIBED_VALUES: usize = 1_000_000, "JSON values in a described plan's configuration, or in one of its resources, variables or outputs";
    /// Masking shorter text would garble the logs, and reveal the secret by what it garbles.
    bytes SHORTEST_SECRET: usize = 4, "The shortest secret that is masked";
    /// These are often no secret at all, as in `name: x`.
    bytes SHORTEST_SECRET_PART: usize = 8, "The shortest line, key or number of a secret that is masked by itself";
    bytes ENGINE_DOWNLOAD: u64 = 512 << 20, "An engine's download";
    time ENGINE_DOWNLOAD_SILENCE: Duration = Duration::from_secs(60), "Silence during that download";
    time ENGINE_DOWNLOAD_TIME: Duration = Duration::from_secs(30 * 60), "The whole of that download";
    /// Once this many bytes wait, further records are dropped and counted.
    bytes WAITING_LOG_RECORDS: usize = 4 << 20, "Records that wait for a stuck log";
    /// Critical records still find room when all others are dropped.
    bytes WAITING_CRITICAL_RECORDS: usize = 64 << 20, "The same, for critical records";
    count METRICS_CONNECTIONS: usize = 32, "Connections to `--metrics-listen`";
    time METRICS_SCRAPE: Duration = Duration::from_secs(10), "One scrape";
    time CLIENT_CONNECT: Duration = Duration::from_secs(20), "The command line's attempt to connect";
    time CLIENT_REATTACH: Duration = Duration::from_secs(300), "The command line's attempts to attach to a run again";
    time CLIENT_ADMIN_CALL: Duration = Duration::from_secs(300), "The command line's wait for an admin call";
    /// The most that either side accepts in one packet.
    bytes CODER_MESSAGE: usize = 4 << 20, "A message to or from a Coder server";
    bytes CODER_FILE: usize = 100 << 20, "A file that is sent to or from it in pieces";
    /// Seven of them travel in the engine's environment.
    bytes CODER_AGENT_SCRIPT: usize = 32 << 10, "An agent's bootstrap script from a Coder server or a state";
    time CODER_AGENT_SCRIPT_FETCH: Duration = Duration::from_secs(15), "A build's wait for the server's scripts";
    /// The server pings every 30 seconds, so this much silence is two missed pings.
    time CODER_SILENCE: Duration = Duration::from_secs(75), "Silence of a Coder server before `connect` dials again";
    time HEADER_COMMAND: Duration = Duration::from_secs(120), "`--header-command`";
}
