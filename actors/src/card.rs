//! What a rank publishes so that others can reach it.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use twinrail_transports::{Address, Profile};

/// A rank's addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    /// Equal for ranks that can share memory.
    pub host: String,
    /// Whether the rank has opened the shared-memory medium.
    pub shared_memory: bool,
    /// Its NICs. Packets name them by their place in this list.
    pub rails: Vec<Rail>,
}

/// One NIC of a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rail {
    /// Its address.
    pub ip: IpAddr,
    /// The length of its subnet's prefix.
    pub prefix: u8,
    /// A port for each channel.
    pub ports: [u16; 2],
    /// The longest packet that it takes.
    pub max_packet: usize,
}

impl Rail {
    /// The rail that a medium is, unless it is a local one.
    pub fn of(profile: &Profile) -> Option<Self> {
        let Address::Udp { ip, ports } = profile.address else { return None };
        Some(Self { ip, prefix: profile.prefix, ports, max_packet: profile.max_packet })
    }

    pub(crate) fn address(&self) -> Address {
        Address::Udp { ip: self.ip, ports: self.ports }
    }

    /// Whether the address is neither loopback, link-local nor private.
    pub(crate) fn is_public(&self) -> bool {
        match self.ip {
            IpAddr::V4(ip) => !(ip.is_loopback() || ip.is_link_local() || ip.is_private()),
            IpAddr::V6(ip) => !(ip.is_loopback() || ip.is_unicast_link_local() || ip.is_unique_local()),
        }
    }

    fn shares_subnet(&self, other: &Self) -> bool {
        IpNet::new(self.ip, self.prefix).is_ok_and(|subnet| subnet.contains(&other.ip))
    }
}

impl Card {
    /// The pairs of (our rail, their rail) that are worth probing.
    ///
    /// A rail pairs with one of theirs on its subnet. Rails left over on both sides may be joined by a route, so they
    /// are tried against each other. An address that two hosts both have, as Docker's bridge does, leads nowhere.
    pub(crate) fn pair_with(&self, peer: &Self) -> Vec<(u8, u8)> {
        let distinct = |card: &'_ Self, other: &Self| -> Vec<usize> {
            let shared = |rail: &Rail| self.host != peer.host && other.rails.iter().any(|it| it.ip == rail.ip);
            (0..card.rails.len()).filter(|&index| !shared(&card.rails[index])).collect()
        };
        let (ours, theirs) = (distinct(self, peer), distinct(peer, self));
        let mut pairs: Vec<(usize, usize)> = Vec::new();
        let mut strays = Vec::new();
        for local in ours {
            let neighbours = theirs.iter().filter(|&&remote| self.rails[local].shares_subnet(&peer.rails[remote]));
            match neighbours.min_by_key(|&&remote| pairs.iter().filter(|pair| pair.1 == remote).count()) {
                Some(&remote) => pairs.push((local, remote)),
                None => strays.push(local),
            }
        }
        let unpaired: Vec<usize> = theirs.into_iter().filter(|&remote| pairs.iter().all(|it| it.1 != remote)).collect();
        for local in strays {
            let same_family = |remote: &&usize| self.rails[local].ip.is_ipv4() == peer.rails[**remote].ip.is_ipv4();
            pairs.extend(unpaired.iter().filter(same_family).map(|&remote| (local, remote)));
        }
        pairs.into_iter().map(|(local, remote)| (local as u8, remote as u8)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(host: &str, addresses: &[&str]) -> Card {
        let rail = |text: &&str| {
            let net: IpNet = text.parse().unwrap();
            Rail { ip: net.addr(), prefix: net.prefix_len(), ports: [1, 2], max_packet: 1472 }
        };
        Card { host: host.into(), shared_memory: false, rails: addresses.iter().map(rail).collect() }
    }

    #[test]
    fn rails_pair_by_subnet_and_a_bridge_with_our_own_address_is_left_out() {
        let ours = card("a", &["172.17.0.1/16", "10.0.0.1/24", "10.0.1.1/24"]);
        let theirs = card("b", &["10.0.1.2/24", "172.17.0.1/16", "10.0.0.2/24"]);
        assert_eq!(ours.pair_with(&theirs), [(1, 2), (2, 0)]);
    }

    #[test]
    fn two_rails_on_one_subnet_pair_one_to_one() {
        let pairs = card("a", &["10.0.0.1/24", "10.0.0.2/24"]).pair_with(&card("b", &["10.0.0.3/24", "10.0.0.4/24"]));
        assert_eq!(pairs, [(0, 0), (1, 1)]);
    }

    #[test]
    fn rails_without_a_neighbour_try_a_route_within_their_family() {
        let pairs = card("a", &["10.0.0.1/24", "fd00::1/64"]).pair_with(&card("b", &["fd01::1/64", "10.9.0.1/24"]));
        assert_eq!(pairs, [(0, 1), (1, 0)]);
    }

    #[test]
    fn ranks_of_one_host_use_their_common_address() {
        assert_eq!(card("a", &["127.0.0.1/8"]).pair_with(&card("a", &["127.0.0.1/8"])), [(0, 0)]);
    }
}
