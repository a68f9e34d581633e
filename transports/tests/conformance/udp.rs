//! What UDP must do beyond the common checks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::time::Instant;

use twinrail_transports::interfaces::Interface;
use twinrail_transports::udp::{Backend, MAX_CONNECTED, Options, Udp};
use twinrail_transports::{Address, Arrival, Batch, Channel, Medium, Sweep};

use crate::harness::{PATIENCE, Pair, expect, packet, packets, post, sleep_until_arrival};

pub const V4: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
pub const V6: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);
pub const BACKENDS: [Backend; 2] = [Backend::IoUring, Backend::Sockets];

/// Asks the kernel, not the code under test.
pub fn kernel_allows_io_uring() -> bool {
    #[cfg(target_os = "linux")]
    return io_uring::IoUring::new(2)
        .is_ok_and(|ring| ring.params().is_feature_native_workers() && ring.submit().is_ok());
    #[cfg(not(target_os = "linux"))]
    false
}

/// Opens a medium on loopback. Where the kernel refuses io_uring, that refusal is checked, and the fallback opened.
pub fn open(backend: Backend, ip: IpAddr, offload: bool) -> Udp {
    let interface = Interface { ip, ..Interface::loopback() };
    let open = |backend| Udp::open(&interface, &Options { backend, offload, ..Options::default() });
    if backend == Backend::IoUring && !kernel_allows_io_uring() {
        assert!(open(backend).err().unwrap().to_string().contains("io_uring was asked for"));
        let fallback = open(Backend::Auto).unwrap();
        assert_eq!(fallback.details().backend, Backend::Sockets);
        return fallback;
    }
    let udp = open(backend).unwrap();
    let details = udp.details();
    assert_eq!(details.backend, backend);
    assert!(offload || !(details.gso || details.gro));
    udp
}

pub fn pair(backend: Backend, ip: IpAddr, offload: bool) -> Pair {
    Pair::new(open(backend, ip, offload), open(backend, ip, offload))
}

pub fn ports(medium: &dyn Medium) -> [u16; 2] {
    let Address::Udp { ports, .. } = medium.profile().address else { panic!("not a UDP address") };
    ports
}

/// Sends one packet at a time, enough of them to make `receiver` a busy peer.
pub fn chatter(sender: &mut dyn Medium, receiver: &mut dyn Medium, channel: Channel) {
    for lone in packets(300, 30).chunks(1) {
        post(sender, &receiver.profile().address, channel, lone);
        expect(sender, receiver, Sweep::All, lone);
    }
}

#[test]
fn reopening_keeps_the_address() {
    for (backend, ip) in BACKENDS.into_iter().zip([V4, V6]) {
        let mut pair = pair(backend, ip, true);
        for _ in 0..4 {
            chatter(&mut *pair.a, &mut *pair.b, Channel::Priority);
            chatter(&mut *pair.b, &mut *pair.a, Channel::Priority);
            let address = pair.b.profile().address;
            pair.b.park(&mut |_| {});
            pair.b.reopen().unwrap();
            assert_eq!(pair.b.profile().address, address);
            for channel in Channel::ALL {
                sleep_until_arrival(&mut pair, channel, &packets(5, 1000), false);
                pair.expect(Sweep::All, &packets(5, 1000));
            }
            pair.turn();
        }
    }
}

#[test]
fn many_peers_share_a_bounded_number_of_sockets() {
    for backend in BACKENDS {
        let mut hub = open(backend, V4, true);
        let mut peers: Vec<_> = (0..24).map(|_| open(Backend::Sockets, V4, true)).collect();
        for (index, peer) in peers.iter_mut().enumerate() {
            let channel = Channel::ALL[index % 2];
            chatter(&mut hub, peer, channel);
            chatter(peer, &mut hub, channel);
            assert!((1..=MAX_CONNECTED).contains(&hub.details().connected));
        }
        assert!(hub.details().connected >= MAX_CONNECTED - 1);
        // One flush now spans connected and unconnected sockets.
        for (index, peer) in peers.iter().enumerate() {
            post(&mut hub, &peer.profile().address, Channel::Data, &[packet(index, 500), packet(index, 9)]);
        }
        for (index, peer) in peers.iter_mut().enumerate() {
            expect(&mut hub, peer, Sweep::All, &[packet(index, 500), packet(index, 9)]);
        }
    }
}

#[test]
fn a_peer_that_refuses_packets_costs_no_other_packet() {
    for (backend, channel) in BACKENDS.into_iter().flat_map(|backend| Channel::ALL.map(|channel| (backend, channel))) {
        // Connected elsewhere, this socket keeps its port from other tests and still refuses our packets.
        let refuser = UdpSocket::bind((V4, 0)).unwrap();
        refuser.connect(refuser.local_addr().unwrap()).unwrap();
        let refusing = Address::Udp { ip: V4, ports: [refuser.local_addr().unwrap().port(); 2] };
        let (mut a, mut b) = (open(backend, V4, true), open(backend, V4, true));
        for lone in packets(300, 30).chunks(1) {
            post(&mut a, &refusing, channel, lone);
            post(&mut a, &refusing, channel, lone);
            post(&mut a, &b.profile().address, channel, lone);
            post(&mut a, &refusing, channel, lone);
            expect(&mut a, &mut b, Sweep::All, lone);
            assert!(!a.receive(Sweep::All, &mut |_| {}).unwrap());
        }
        assert!(a.details().connected > 0);
    }
}

#[test]
fn undeliverable_packets_are_dropped_and_the_rest_leave() {
    for backend in BACKENDS {
        let (mut a, mut b) = (open(backend, V6, true), open(backend, V6, true));
        let other_family = open(backend, V4, true);
        let (to, good) = (b.profile().address, packets(3, 100));
        // IP could carry this one, but only in fragments.
        let too_long = [packet(0, a.profile().max_packet + 1)];
        post(&mut a, &to, Channel::Data, &good[..1]);
        post(&mut a, &to, Channel::Data, &too_long);
        post(&mut a, &other_family.profile().address, Channel::Data, &good[..1]);
        post(&mut a, &to, Channel::Data, &good[1..]);
        expect(&mut a, &mut b, Sweep::All, &good);
        assert_eq!(a.details().dropped, 2);
    }
}

#[test]
fn the_capacity_follows_the_buffer_that_was_granted() {
    let open = |socket_buffer| Udp::open(&Interface::loopback(), &Options { socket_buffer, ..Options::default() });
    let (small, huge) = (open(64 << 10).unwrap(), open(usize::MAX).unwrap());
    assert!(small.profile().receive_capacity < huge.profile().receive_capacity);
    assert!(huge.profile().receive_capacity < huge.details().receive_buffer);
    crate::a_burst_within_the_capacity_arrives_whole(Pair::new(huge, small));
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn the_steady_state_allocates_nothing() {
    for (backend, offload) in BACKENDS.into_iter().flat_map(|backend| [(backend, true), (backend, false)]) {
        let mut pair = pair(backend, V4, offload);
        let mut allocations = || {
            let (before, deadline) = (ALLOCATIONS.get(), Instant::now() + PATIENCE);
            for _ in 0..200 {
                let to = pair.b.profile().address;
                let batches = [(Channel::Priority, 90), (Channel::Data, 20_000), (Channel::Data, 20_000)];
                for (channel, len) in batches {
                    let batch = Batch { to: &to, channel, len, segment: len.min(1000), attachment: None };
                    pair.a.send(batch, &mut |space| space.fill(1)).unwrap();
                }
                let mut missing = 40_090;
                while missing > 0 {
                    assert!(Instant::now() < deadline);
                    pair.a.flush().unwrap();
                    let mut count = |arrival: Arrival<'_>| match arrival {
                        Arrival::Datagrams { bytes, .. } => missing -= bytes.len(),
                        other => panic!("unexpected {other:?}"),
                    };
                    pair.b.receive(Sweep::All, &mut count).unwrap();
                }
                pair.turn();
            }
            ALLOCATIONS.get() - before
        };
        assert!(allocations() > 0, "buffers come with first use");
        assert_eq!(allocations(), 0);
    }
}
