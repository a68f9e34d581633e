//! Every setting, defined once: its name, type, default, limits and meaning.

mod value;

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

pub use twinrail_transports::interfaces::Filter;
use twinrail_transports::udp;
pub use twinrail_transports::udp::Backend;
use value::Value;
pub use value::{Encryption, StatsFormat, TransportKind};

use crate::wire::Frame;

const MICROSECOND: Duration = Duration::from_micros(1);
const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// The most ranks in a job.
pub const MAX_RANKS: u32 = 1 << 24;

/// One setting, as `twinrail info` lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// Its name in code and in a file. Its variable is this in capitals, after `TWINRAIL_`.
    pub name: &'static str,
    /// Its value, as it could be typed.
    pub value: String,
    /// What it does.
    pub meaning: &'static str,
}

macro_rules! settings {
    ($($(#[doc = $doc:literal])+ $name:ident: $type:ty = $default:literal $(in $limits:expr)?;)+) => {
        /// The settings of one rank.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct Settings {
            $($(#[doc = $doc])+ #[doc = concat!("\n\nDefault: `\"", $default, "\"`.")] pub $name: $type,)+
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: Value::parse($default).expect("a default is valid"),)+ }
            }
        }

        impl Settings {
            const NAMES: &[&str] = &[$(stringify!($name)),+];

            /// Sets one setting from text. The error says what was expected, or which name was perhaps meant.
            pub fn set(&mut self, name: &str, text: &str) -> Result<(), String> {
                match name.trim().to_lowercase().replace('-', "_").as_str() {
                    $(stringify!($name) => {
                        let value = Value::parse(text.trim()).map_err(|expected| format!("expected {expected}"))?;
                        $(within(&value, $limits)?;)?
                        self.$name = value;
                    })+
                    unknown => return Err(Self::unknown(unknown)),
                }
                Ok(())
            }

            /// Checks the limits of values that were assigned in code.
            pub fn check(&self) -> Result<(), String> {
                $($(within(&self.$name, $limits).map_err(|why| {
                    format!("setting {} = {}: {why}", stringify!($name), self.$name.show())
                })?;)?)+
                Ok(())
            }

            /// Every setting with its present value.
            pub fn list(&self) -> Vec<Setting> {
                vec![$(Setting {
                    name: stringify!($name),
                    value: self.$name.show(),
                    meaning: concat!($($doc),+).trim(),
                }),+]
            }
        }
    };
}

settings! {
    /// How many ranks `run` starts as tasks when there is no launcher; 0 is one for each core.
    ranks: u32 = "0" in 0..=MAX_RANKS;
    /// Whether ranks that are tasks carry on when one fails. For processes, the launcher decides.
    keep_going: bool = "off";
    /// The ways to reach other processes, best first. Each peer gets the first that works for it.
    transports: Vec<TransportKind> = "shm,udp";
    /// The NICs that carry messages, by name or subnet; `^` excludes. Empty means all.
    rails: Filter = "";
    /// The most rails that carry one message at the same time.
    rails_per_message: u32 = "4" in 1..=255;
    /// Which paths are encrypted: `auto` (those with a public address), `always` or `never`.
    encryption: Encryption = "auto";
    /// Whether unencrypted packets carry a CRC32C. Without it, damaged messages can be delivered.
    checksums: bool = "on";
    /// What carries batches of UDP packets: `io_uring`, `sockets`, or `auto` for io_uring where it is allowed.
    backend: Backend = "auto";
    /// Whether the kernel or NIC cuts and joins UDP packets (GSO and GRO).
    offload: bool = "on";
    /// The size asked for each socket buffer. The kernel caps it at `net.core.rmem_max`.
    socket_buffer: usize = "4MiB" in 64 << 10..=1 << 30;
    /// The batches that a NIC's Transport holds while its socket is full.
    send_queue_depth: u32 = "256" in 1..=65_536;
    /// Whether large messages between processes of one host are copied once, by the kernel, instead of through a ring.
    direct_copy: bool = "on";

    /// The longest message that crosses a network without waiting for its receive. With several rails, a quarter of this.
    eager_limit: usize = "256KiB" in 0..=Frame::MAX_BODY;
    /// The same within one host. Between tasks, 32 KiB at most.
    local_eager_limit: usize = "128KiB" in 0..=Frame::MAX_BODY;
    /// The bytes of a longer message that cross a network with its announcement.
    rendezvous_head: usize = "16KiB" in 0..=Frame::MAX_BODY;
    /// Strided or indexed data longer than this is packed as it is sent, instead of beforehand.
    pack_threshold: usize = "128KiB";
    /// The most vfrags of one message that are in flight.
    send_pipeline_depth: u32 = "128" in 1..=u32::MAX;
    /// The most bytes that a receiver lets one sender have in flight on one path.
    receive_window: usize = "2MiB" in 16 << 10..=1 << 30;
    /// The memory that a rank spends on messages that no receive has asked for yet, over all peers.
    unexpected_budget: usize = "64MiB" in 0..=1 << 46;
    /// The most announced messages that a rank holds unmatched, shared equally among the ranks (256 each at least).
    pending_limit: u32 = "1048576";
    /// The most memory that a rank keeps in idle buffers for reuse.
    pool_limit: usize = "64MiB";
    /// Whether every send waits for its receive, which exposes programs that only work thanks to buffering.
    strict: bool = "off";

    /// How long a rank may be silent on every path before it is declared failed.
    peer_timeout: Duration = "30s" in 30 * MILLISECOND..=YEAR;
    /// How long the ranks wait for each other to start.
    join_timeout: Duration = "2m" in MILLISECOND..=YEAR;
    /// How long an ack waits for data to ride on.
    ack_delay: Duration = "50us" in Duration::ZERO..=SECOND;
    /// The least time that a vfrag waits for an answer before its path is questioned; longer on slow paths.
    ack_timeout: Duration = "20ms" in 100 * MICROSECOND..=YEAR;
    /// How many times the ack timer expires before the vfrag moves to another rail.
    ack_retries: u32 = "3" in 1..=1000;
    /// How long a Transport may take to send a vfrag's packets.
    watchdog_timeout: Duration = "1s" in 100 * MICROSECOND..=YEAR;
    /// How many times the watchdog expires before the Transport is restarted.
    watchdog_retries: u32 = "2" in 1..=1000;
    /// What both timers are multiplied by each time that they expire.
    timer_multiplier: u32 = "2" in 1..=100;
    /// How many times in a row a Transport, or the vfrags of one message, may be restarted after a crash.
    restart_limit: u32 = "16";
    /// How long a waiting rank polls before it sleeps.
    spin: Duration = "1ms" in Duration::ZERO..=YEAR;
    /// Whether a message for an idle actor is handled at once. Off, every message goes through a mailbox, for tests.
    in_place: bool = "on";

    /// What to log on standard error besides warnings: a level, `TARGET=LEVEL`, `rank=N` or `actor=NAME`, with commas.
    log: Option<String> = "";
    /// The file to which a trace of the job is written.
    trace: Option<PathBuf> = "";
    /// The most that a job's ranks record between them. Past it, a trace keeps the newest events.
    trace_limit: usize = "128MiB" in 0..=1 << 36;
    /// How long an operation is awaited before the job prints a hang report; `0s` is never.
    hang_timeout: Duration = "30s" in Duration::ZERO..=YEAR;
    /// How each rank prints its counters on standard error when it ends: `off`, `table` or `json`.
    stats: StatsFormat = "off";
    /// How often the counters are printed meanwhile; `0s` is never.
    stats_interval: Duration = "0s" in Duration::ZERO..=YEAR;
    /// Whether each printing shows what was counted since the one before, instead of totals.
    stats_differences: bool = "off";
}

fn within<T: Value + PartialOrd + Debug>(value: &T, limits: RangeInclusive<T>) -> Result<(), String> {
    if limits.contains(value) {
        return Ok(());
    }
    Err(format!("expected a value from {} to {}", limits.start().show(), limits.end().show()))
}

impl Settings {
    /// The settings that all ranks of a job must agree on.
    pub const AGREED: &[&str] =
        &["transports", "encryption", "checksums", "unexpected_budget", "pending_limit", "trace"];

    /// What these settings ask of each NIC's sockets.
    pub fn udp(&self) -> udp::Options {
        let Self { backend, socket_buffer, offload, send_queue_depth, .. } = *self;
        udp::Options { backend, socket_buffer, offload, queue_depth: send_queue_depth as usize }
    }

    fn unknown(name: &str) -> String {
        let likeness = |known: &str| strsim::jaro_winkler(name, known) + f64::from(known.contains(name));
        match Self::NAMES.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(nearest) if likeness(nearest) > 0.7 => format!("there is no such setting; did you mean `{nearest}`?"),
            _ => "there is no such setting; `twinrail info` lists them all".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_as_people_type_them() {
        let mut settings = Settings::default();
        for (name, text) in [("EAGER-LIMIT", " 64 kib "), ("peer_timeout", "1.5S"), ("encryption", "Always")] {
            settings.set(name, text).unwrap();
        }
        assert_eq!(settings.eager_limit, 65_536);
        assert_eq!(settings.peer_timeout, Duration::from_millis(1500));
        assert_eq!(settings.encryption, Encryption::Always);
    }

    #[test]
    fn every_shown_value_reads_back() {
        let mut settings = Settings::default();
        settings.check().unwrap();
        for Setting { name, value, .. } in settings.list() {
            settings.set(name, &value).unwrap();
        }
        assert_eq!(settings, Settings::default());
    }

    #[test]
    fn mistakes_are_explained_and_change_nothing() {
        let mut settings = Settings::default();
        assert!(settings.set("peer_timout", "1s").unwrap_err().contains("did you mean `peer_timeout`"));
        assert!(settings.set("peer_timeout", "30").unwrap_err().contains("with its unit"));
        assert!(settings.set("eager_limit", "1GiB").unwrap_err().contains("from 0 to 4MiB"));
        assert!(settings.set("encryption", "on").unwrap_err().contains("auto, always, never"));
        assert_eq!(settings, Settings::default());
    }
}
