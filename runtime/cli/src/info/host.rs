//! What this host would give a rank.

use std::{fs, io, thread};

use serde::Serialize;
use twinrail::settings::Settings;
use twinrail_transports::interfaces::{self, Interface};
use twinrail_transports::udp::{Backend, Udp};

#[derive(Serialize)]
pub(super) struct Host {
    pub cores: usize,
    pub rails: Vec<Rail>,
    /// Yama's limit on one process reading another's memory, where the kernel has Yama.
    pub ptrace_scope: Option<u8>,
}

#[derive(Serialize)]
pub(super) struct Rail {
    pub name: String,
    pub address: String,
    pub mtu: usize,
    /// Whether it sits on a NUMA node where this process may not run.
    pub far: bool,
    pub sockets: Result<Sockets, String>,
}

/// What the kernel granted.
#[derive(Serialize)]
pub(super) struct Sockets {
    pub backend: String,
    pub reason: String,
    /// Whether `auto` had to do without io_uring.
    pub fell_back: bool,
    pub gso: bool,
    pub gro: bool,
    pub send_buffer: usize,
    pub receive_buffer: usize,
}

impl Host {
    pub fn inspect(settings: &Settings) -> io::Result<Self> {
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
        Ok(Self {
            cores: thread::available_parallelism()?.get(),
            rails: interfaces::find(&settings.rails)?.iter().map(|nic| Rail::open(nic, settings)).collect(),
            ptrace_scope: scope.ok().and_then(|text| text.trim().parse().ok()),
        })
    }
}

impl Rail {
    fn open(nic: &Interface, settings: &Settings) -> Self {
        // Linux reports twice the size that it granted, to cover its own overhead.
        let granted = |reported| if cfg!(target_os = "linux") { reported / 2 } else { reported };
        let sockets = Udp::open(nic, &settings.udp()).map(|udp| udp.details()).map(|details| Sockets {
            backend: details.backend.to_string(),
            reason: details.reason,
            fell_back: settings.backend == Backend::Auto && details.backend == Backend::Sockets,
            gso: details.gso,
            gro: details.gro,
            send_buffer: granted(details.send_buffer),
            receive_buffer: granted(details.receive_buffer),
        });
        Self {
            name: nic.name.clone(),
            address: format!("{}/{}", nic.ip, nic.prefix),
            mtu: nic.mtu,
            far: nic.far,
            sockets: sockets.map_err(|error| error.to_string()),
        }
    }
}
