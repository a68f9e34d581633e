//! `twinrail info`.

mod advice;
mod host;

use std::process::ExitCode;

use serde::Serialize;
use twinrail::settings::{FILE_VARIABLE, Loaded, Origin};

use self::host::{Host, Rail};

/// Show this host's rails and back ends, and every setting with its value and origin
///
/// It opens each rail's sockets as a rank would, to see what the kernel grants, and sends nothing. Settings come from
/// their defaults, then the TOML file that TWINRAIL_SETTINGS names, then TWINRAIL_* variables.
#[derive(clap::Args, Debug)]
pub struct Options {
    /// Print JSON instead
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Info {
    version: &'static str,
    wire_version: u8,
    #[serde(flatten)]
    host: Host,
    settings: Vec<Setting>,
    advice: Vec<String>,
}

#[derive(Serialize)]
struct Setting {
    name: &'static str,
    value: String,
    origin: String,
    meaning: &'static str,
}

pub(crate) fn main(options: &Options) -> anyhow::Result<ExitCode> {
    let loaded = Loaded::from_variables(std::env::vars_os())?;
    let host = Host::inspect(&loaded.settings)?;
    let settings = loaded.settings.list().into_iter().map(|setting| Setting {
        origin: loaded.origin(setting.name).unwrap_or(&Origin::Default).to_string(),
        name: setting.name,
        value: setting.value,
        meaning: setting.meaning,
    });
    let info = Info {
        version: env!("CARGO_PKG_VERSION"),
        wire_version: twinrail_actors::wire::VERSION,
        advice: advice::advise(&host, &loaded.settings),
        settings: settings.collect(),
        host,
    };
    let text = if options.json { serde_json::to_string_pretty(&info)? } else { info.lines().join("\n") };
    crate::answer(text + "\n")
}

impl Info {
    fn lines(&self) -> Vec<String> {
        let Self { version, wire_version, host, .. } = self;
        let mut lines = vec![format!("Twinrail {version}, wire version {wire_version}, {} cores", host.cores)];
        let mut section = |title: &str, body: Vec<String>| {
            lines.extend([String::new(), title.to_owned()]);
            lines.extend(body.iter().map(|line| format!("  {}", line.trim_end())));
        };
        let rails: Vec<_> = host.rails.iter().map(describe).collect();
        section("Rails", if rails.is_empty() { vec!["none".into()] } else { columns(&rails) });

        let settings = self.settings.iter().map(|Setting { name, value, origin, meaning }| {
            let value = if value.is_empty() { "\"\"" } else { value };
            [name, value, origin, meaning].map(str::to_owned)
        });
        let title = format!("Settings (set with TWINRAIL_NAME, or in the TOML file that {FILE_VARIABLE} names)");
        section(&title, columns(&settings.collect::<Vec<_>>()));
        if !self.advice.is_empty() {
            section("Advice", self.advice.iter().map(|advice| format!("- {advice}")).collect());
        }
        lines
    }
}

fn describe(rail: &Rail) -> [String; 4] {
    let state = match &rail.sockets {
        Ok(sockets) => {
            let word = |on| if on { "on" } else { "off" };
            let [send, receive] = [sockets.send_buffer, sockets.receive_buffer].map(|bytes| bytes >> 10);
            let (backend, reason, gso, gro) = (&sockets.backend, &sockets.reason, word(sockets.gso), word(sockets.gro));
            format!("{backend} ({reason}); GSO {gso}, GRO {gro}; buffers {send} KiB out, {receive} KiB in")
        }
        Err(error) => format!("cannot be opened: {error}"),
    };
    [rail.name.clone(), rail.address.clone(), format!("MTU {}", rail.mtu), state]
}

/// Pads each column to its widest entry.
fn columns<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    rows.iter().map(|row| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect()).collect()
}
