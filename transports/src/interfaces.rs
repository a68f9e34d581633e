//! Finding this host's NICs, and hearing when their links change.

mod filter;
#[cfg(target_os = "linux")]
mod link_events;
#[cfg(target_os = "linux")]
mod numa;

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use getifs::Flags;
use ipnet::IpNet;

pub use self::filter::{Filter, FilterError};
#[cfg(target_os = "linux")]
pub use self::link_events::{LinkEvent, LinkEvents};

/// A NIC, and the one address of it that a rail uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The system's name for it.
    pub name: String,
    /// The system's number for it.
    pub index: u32,
    /// The address.
    pub ip: IpAddr,
    /// The length in bits of the subnet's prefix.
    pub prefix: u8,
    /// The longest IP packet that it carries.
    pub mtu: usize,
    /// Whether it sits on a NUMA node where this thread may not run.
    pub far: bool,
}

impl Interface {
    /// The loopback device with 127.0.0.1, as the system sets it up.
    pub fn loopback() -> Self {
        let (name, mtu) = if cfg!(target_os = "linux") { ("lo", 65_536) } else { ("lo0", 16_384) };
        Self { name: name.to_owned(), index: 1, ip: Ipv4Addr::LOCALHOST.into(), prefix: 8, mtu, far: false }
    }
}

/// Lists by name the NICs that are up and that `filter` admits, each with its first IPv4 address or else its first
/// IPv6 address that is not link-local. Loopback is admitted only by its exact name or by a subnet within its own.
///
/// The default filter finds nothing on a host with no network.
///
/// # Errors
///
/// Any other filter that admits nothing is [`io::ErrorKind::NotFound`], with a list of what exists.
pub fn find(filter: &Filter) -> io::Result<Vec<Interface>> {
    let addresses = list(getifs::interface_addrs)?;
    let nics = list(getifs::interfaces)?.into_iter().map(|nic| Nic {
        name: nic.name().to_string(),
        index: nic.index(),
        mtu: nic.mtu() as usize,
        up: nic.flags().contains(Flags::UP),
        loopback: nic.flags().contains(Flags::LOOPBACK),
        addresses: addresses
            .iter()
            .filter(|address| address.index() == nic.index())
            .map(|address| address.net())
            .collect(),
    });
    choose(nics.collect(), filter)
}

/// Takes a listing from the kernel, which spoils one whenever its links change meanwhile, as containers make them do.
fn list<T>(mut listing: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match listing() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// A NIC as the system lists it.
struct Nic {
    name: String,
    index: u32,
    mtu: usize,
    /// Switched on. It may lack a carrier for now, which the probes of its paths find out.
    up: bool,
    loopback: bool,
    addresses: Vec<IpNet>,
}

impl Nic {
    fn admitted_by(&self, filter: &Filter) -> Option<Interface> {
        let usable = self.addresses.iter().filter(|address| match address.addr() {
            IpAddr::V6(ip) if ip.is_unicast_link_local() => false,
            ip => self.up && filter.admits(&self.name, ip, self.loopback),
        });
        let address = usable.min_by_key(|address| (!filter.picks(address.addr()), address.addr().is_ipv6()))?;
        #[cfg(target_os = "linux")]
        let far = numa::is_far(&self.name);
        #[cfg(not(target_os = "linux"))]
        let far = false;
        let (ip, prefix) = (address.addr(), address.prefix_len());
        Some(Interface { name: self.name.clone(), index: self.index, ip, prefix, mtu: self.mtu, far })
    }

    fn describe(&self) -> String {
        let mut facts: Vec<_> = self.addresses.iter().map(IpNet::to_string).collect();
        facts.extend(self.addresses.is_empty().then(|| "no address".to_owned()));
        facts.extend((!self.up).then(|| "down".to_owned()));
        format!("{} ({})", self.name, facts.join(", "))
    }
}

fn choose(mut nics: Vec<Nic>, filter: &Filter) -> io::Result<Vec<Interface>> {
    nics.sort_by(|a, b| a.name.cmp(&b.name));
    let found: Vec<_> = nics.iter().filter_map(|nic| nic.admitted_by(filter)).collect();
    if found.is_empty() && *filter != Filter::default() {
        let existing = nics.iter().map(Nic::describe).collect::<Vec<_>>().join(", ");
        let message = format!("no usable network interface matches `{filter}`; this host has {existing}");
        return Err(io::Error::new(io::ErrorKind::NotFound, message));
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(filter: &str) -> io::Result<String> {
        let nic = |name: &str, addresses: &[&str]| Nic {
            name: name.to_owned(),
            index: 0,
            mtu: 1500,
            up: name != "eth9",
            loopback: name == "lo",
            addresses: addresses.iter().map(|address| address.parse().unwrap()).collect(),
        };
        let nics = vec![
            nic("lo", &["127.0.0.1/8", "::1/128"]),
            nic("ib0", &["fe80::1/64", "fd00:1::1/64"]),
            nic("eth0", &["fd00::1/64", "10.0.0.1/24", "10.1.0.1/16"]),
            nic("eth1", &["fe80::2/64"]),
            nic("eth9", &["10.9.0.1/24"]),
            nic("docker0", &["172.17.0.1/16"]),
        ];
        let found = choose(nics, &filter.parse().unwrap())?;
        Ok(found.iter().map(|found| format!("{}={}", found.name, found.ip)).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn filters_choose_one_address_for_each_nic() {
        let everything = "docker0=172.17.0.1 eth0=10.0.0.1 ib0=fd00:1::1";
        for (filter, expected) in [
            ("", everything),
            ("*", everything),
            ("0.0.0.0/0,::/0", everything),
            ("^docker0", "eth0=10.0.0.1 ib0=fd00:1::1"),
            ("^172.17.0.0/16,^10.0.0.0/24", "eth0=10.1.0.1 ib0=fd00:1::1"),
            ("ETH*", "eth0=10.0.0.1"),
            ("eth0,10.1.0.0/16", "eth0=10.1.0.1"),
            ("fd00::/64", "eth0=fd00::1"),
            ("10.1.0.1", "eth0=10.1.0.1"),
            ("*0,^eth?", "docker0=172.17.0.1 ib0=fd00:1::1"),
            ("lo", "lo=127.0.0.1"),
            ("127.0.0.0/8", "lo=127.0.0.1"),
            ("::1", "lo=::1"),
        ] {
            assert_eq!(chosen(filter).unwrap(), expected, "{filter}");
        }
    }

    #[test]
    fn a_filter_that_matches_nothing_lists_what_exists() {
        let message = chosen("eth9, rail7").unwrap_err().to_string();
        for part in ["`eth9,rail7`", "eth9 (10.9.0.1/24, down)", "docker0 (172.17.0.1/16)"] {
            assert!(message.contains(part), "{message}");
        }
    }

    #[test]
    fn only_an_interrupted_listing_is_taken_again() {
        let failing = |kind: io::ErrorKind| {
            let mut failures = 0..10;
            list(|| failures.next().map_or(Ok(()), |_| Err(kind.into())))
        };
        assert!(failing(io::ErrorKind::Interrupted).is_ok() && failing(io::ErrorKind::PermissionDenied).is_err());
    }

    #[test]
    fn the_system_lists_its_loopback_device() {
        assert_eq!(find(&"127.0.0.1".parse().unwrap()).unwrap(), [Interface::loopback()]);
        assert!(find(&Filter::default()).unwrap().iter().all(|found| !found.ip.is_loopback()));
    }
}
