//! The kinds of value that a setting can have, as people type them.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use twinrail_transports::interfaces::Filter;
use twinrail_transports::udp::Backend;

/// A value that is read from text and shown as text.
pub(super) trait Value: Sized {
    /// On failure, says what was expected.
    fn parse(text: &str) -> Result<Self, String>;
    fn show(&self) -> String;
}

/// A number of bytes.
impl Value for usize {
    fn parse(text: &str) -> Result<Self, String> {
        let size: Option<ByteSize> = text.replace('_', "").parse().ok();
        size.and_then(|size| size.as_u64().try_into().ok()).ok_or("a size such as 4096, 64KiB or 2MB".into())
    }

    fn show(&self) -> String {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        let unit = units.into_iter().find(|&(shift, _)| *self != 0 && self.trailing_zeros() >= shift);
        unit.map_or_else(|| self.to_string(), |(shift, name)| format!("{}{name}", self >> shift))
    }
}

/// A count.
impl Value for u32 {
    fn parse(text: &str) -> Result<Self, String> {
        text.replace('_', "").parse().map_err(|_| "a whole number".into())
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Value for Duration {
    fn parse(text: &str) -> Result<Self, String> {
        humantime::parse_duration(&text.to_lowercase().replace(['µ', 'μ'], "u"))
            .map_err(|_| "a time with its unit, such as 50us, 200ms or 30s".into())
    }

    fn show(&self) -> String {
        humantime::format_duration(*self).to_string()
    }
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }

    fn show(&self) -> String {
        self.clone()
    }
}

impl Value for PathBuf {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }

    fn show(&self) -> String {
        self.display().to_string()
    }
}

impl Value for Filter {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|error| format!("names and subnets such as eth0,10.1.0.0/16,^docker0 ({error})"))
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

/// Empty text is `None`.
impl<T: Value> Value for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::parse(text)).transpose()
    }

    fn show(&self) -> String {
        self.as_ref().map(T::show).unwrap_or_default()
    }
}

/// A list with commas.
impl<T: Value> Value for Vec<T> {
    fn parse(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(T::parse).collect()
    }

    fn show(&self) -> String {
        self.iter().map(T::show).collect::<Vec<_>>().join(",")
    }
}

/// Makes a type's values words, in any letter case. The first word for a value is the one that is shown.
macro_rules! words {
    ($type:ty { $($value:path => $word:literal $(| $other:literal)*),+ }) => {
        impl Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                match text.to_lowercase().as_str() {
                    $($word $(| $other)* => Ok($value),)+
                    _ => Err(format!("one of: {}", [$($word),+].join(", "))),
                }
            }

            fn show(&self) -> String {
                match *self { $($value => $word),+ }.into()
            }
        }
    };
}

/// Which paths are encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encryption {
    /// Those with an address that is not loopback, link-local or private.
    Auto,
    /// All.
    Always,
    /// None.
    Never,
}

/// A way for processes to reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransportKind {
    /// Within one host.
    SharedMemory,
    /// Anywhere.
    Udp,
}

/// How counters are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatsFormat {
    /// Not at all.
    Off,
    /// For people.
    Table,
    /// As one object on a line.
    Json,
}

const ON: bool = true;
const OFF: bool = false;

words!(bool { ON => "on" | "true" | "yes" | "1", OFF => "off" | "false" | "no" | "0" });
words!(StatsFormat { StatsFormat::Off => "off" | "0", StatsFormat::Table => "table" | "on" | "1", StatsFormat::Json => "json" });
words!(Encryption { Encryption::Auto => "auto", Encryption::Always => "always", Encryption::Never => "never" });
words!(TransportKind { TransportKind::SharedMemory => "shm" | "shared_memory", TransportKind::Udp => "udp" });
words!(Backend { Backend::Auto => "auto", Backend::IoUring => "io_uring" | "io-uring", Backend::Sockets => "sockets" });
