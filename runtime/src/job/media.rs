//! The media that a process opens for its job.

use std::io;

use twinrail_transports::Medium;
use twinrail_transports::interfaces::{self, Interface};
#[cfg(target_os = "linux")]
use twinrail_transports::shared_memory::{self, SharedMemory};
use twinrail_transports::udp::Udp;

use crate::launch::Membership;
use crate::settings::{Settings, TransportKind};

/// The most NICs that a rank uses. A host of containers can have hundreds, and each is polled and probed.
const MOST_RAILS: usize = 16;

type Media = Vec<Box<dyn Medium>>;

/// Opens the media, and says which NICs they use. A job on one host opens only the first choice, and no NIC.
pub(super) fn open(member: &Membership, settings: &Settings) -> io::Result<(Media, Vec<Interface>)> {
    let (mut media, mut nics) = (Media::new(), Vec::new());
    #[cfg(target_os = "linux")]
    let alone = !member.one_host && std::env::var(crate::launch::variable::LOCAL_SIZE).is_ok_and(|ranks| ranks == "1");
    for (place, kind) in settings.transports.iter().enumerate() {
        match kind {
            _ if settings.transports[..place].contains(kind) || member.one_host && !media.is_empty() => {}
            #[cfg(target_os = "linux")]
            TransportKind::SharedMemory if !alone => {
                let options = shared_memory::Options { direct_copy: settings.direct_copy, ..Default::default() };
                media.push(Box::new(SharedMemory::open(member.token, member.rank as u32, &options)?));
            }
            TransportKind::SharedMemory => {}
            TransportKind::Udp => {
                nics = if member.one_host { Vec::new() } else { interfaces::find(&settings.rails)? };
                nics.truncate(MOST_RAILS);
                if nics.is_empty() {
                    nics.push(Interface::loopback());
                }
                for nic in &nics {
                    let explain = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", nic.name));
                    media.push(Box::new(Udp::open(nic, &settings.udp()).map_err(explain)?));
                }
            }
        }
    }
    Ok((media, nics))
}

/// Equal for processes that can share memory: those of one user, in one network namespace of one running kernel.
#[cfg(target_os = "linux")]
pub(super) fn host() -> io::Result<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let namespace = std::fs::read_link("/proc/self/ns/net")?;
    Ok(format!("{} {} {}", boot.trim(), namespace.display(), rustix::process::geteuid().as_raw()))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn host() -> io::Result<String> {
    Ok(rustix::system::uname().nodename().to_string_lossy().into())
}
