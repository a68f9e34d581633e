//! UDP on a kernel that refuses things. A seccomp filter on a thread of the test's own plays that kernel.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use libc::{SYS_io_uring_enter, SYS_io_uring_setup, SYS_recvfrom, SYS_recvmmsg, SYS_sendmmsg, SYS_sendto, c_long};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use socket2::{Domain, Socket, Type};
use twinrail_transports::interfaces::Interface;
use twinrail_transports::udp::{Backend, Options, Udp};
use twinrail_transports::{Address, Arrival, Channel, Medium, Sweep};

use crate::harness::{PATIENCE, becomes_readable, expect, packet, packets, post};
use crate::on_new_thread;
use crate::udp::{BACKENDS, V4, V6, chatter, kernel_allows_io_uring, open, pair, ports};

/// Runs `body` on a thread where `calls` fail with `errno`, if they meet one of `rules` or there are none.
fn refusing<T: Send>(calls: &[c_long], rules: &[SeccompRule], errno: i32, body: impl FnOnce() -> T + Send) -> T {
    let calls = calls.iter().map(|&call| (call, rules.to_vec())).collect();
    let machine = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, SeccompAction::Errno(errno as u32), machine).unwrap();
    on_new_thread(|| {
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        body()
    })
}

fn open_with(options: Options) -> Udp {
    Udp::open(&Interface::loopback(), &options).unwrap()
}

#[test]
fn a_refusal_of_io_uring_falls_back() {
    let expected = if kernel_allows_io_uring() { Backend::IoUring } else { Backend::Sockets };
    assert_eq!(open_with(Options::default()).details().backend, expected);
    for (call, errno) in
        [(SYS_io_uring_setup, libc::EPERM), (SYS_io_uring_setup, libc::ENOSYS), (SYS_io_uring_enter, libc::EPERM)]
    {
        refusing(&[call], &[], errno, || {
            let details = open_with(Options::default()).details();
            assert_eq!(details.backend, Backend::Sockets);
            assert!(details.reason.contains("io_uring is unavailable"), "{}", details.reason);
            crate::batches_keep_their_packets_apart(pair(Backend::IoUring, V4, false));
        });
    }
}

#[test]
fn a_later_refusal_of_io_uring_falls_back_without_loss() {
    let [mut a, mut b] = [(); 2].map(|()| open_with(Options { offload: false, ..Options::default() }));
    refusing(&[SYS_io_uring_enter], &[], libc::EPERM, || {
        post(&mut a, &b.profile().address, Channel::Data, &packets(40, 1000));
        expect(&mut a, &mut b, Sweep::All, &packets(40, 1000));
    });
    assert_eq!([a.details().backend, b.details().backend], [Backend::Sockets; 2]);
}

#[test]
fn each_back_end_carries_batches_without_the_other() {
    for backend in BACKENDS {
        let (mut a, mut b) = (open(backend, V4, false), open(backend, V4, false));
        let others: &[_] = match a.details().backend {
            Backend::IoUring => &[SYS_sendmmsg, SYS_recvmmsg],
            _ => &[SYS_io_uring_enter],
        };
        refusing(others, &[], libc::EBADF, || {
            post(&mut a, &b.profile().address, Channel::Data, &packets(40, 1000));
            expect(&mut a, &mut b, Sweep::All, &packets(40, 1000));
        });
    }
}

#[test]
fn offload_carries_a_batch_in_one_piece() {
    for (backend, ip) in BACKENDS.into_iter().zip([V4, V6]) {
        let (mut a, mut b) = (open(backend, ip, true), open(backend, ip, true));
        assert!(a.details().gso && b.details().gro);
        let mut watched = Vec::new();
        b.park(&mut |descriptor| watched.push(descriptor.try_clone_to_owned().unwrap()));
        post(&mut a, &b.profile().address, Channel::Data, &packets(20, 1000));
        a.flush().unwrap();
        assert!(becomes_readable(&watched, PATIENCE));
        let mut sink = |arrival: Arrival<'_>| {
            assert!(matches!(arrival, Arrival::Datagrams { bytes, segment: 1000 } if bytes.len() == 20_000));
        };
        assert!(b.receive(Sweep::All, &mut sink).unwrap());
    }
}

#[test]
fn a_driver_that_cannot_segment_gets_single_packets() {
    for errno in [libc::EIO, libc::EINVAL] {
        let (mut a, mut b) = (open(Backend::Sockets, V4, true), open(Backend::Sockets, V4, true));
        // A batch is one message only while the kernel is to cut it up.
        let one_message = SeccompCondition::new(2, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, 1).unwrap();
        refusing(&[SYS_sendmmsg], &[SeccompRule::new(vec![one_message]).unwrap()], errno, || {
            post(&mut a, &b.profile().address, Channel::Data, &packets(20, 1000));
            a.flush().unwrap();
            assert!(!a.details().gso);
            expect(&mut a, &mut b, Sweep::All, &packets(20, 1000));
        });
    }
}

#[test]
fn a_batch_whose_packets_are_refused_singly_too_leaves_offload_on() {
    let mut a = open(Backend::Sockets, V4, true);
    let to = a.profile().address;
    refusing(&[SYS_sendmmsg, SYS_sendto], &[], libc::EINVAL, || {
        post(&mut a, &to, Channel::Data, &packets(20, 1000));
        assert_eq!(a.flush().unwrap(), 0);
    });
    assert!(a.details().gso && a.details().dropped == 1);
}

#[test]
fn a_full_socket_holds_the_oldest_batches_of_each_channel() {
    let mut a = open_with(Options { backend: Backend::Sockets, queue_depth: 10, ..Options::default() });
    let mut b = open(Backend::Sockets, V4, true);
    let (to, sent) = (b.profile().address, packets(51, 100));
    refusing(&[SYS_sendto, SYS_sendmmsg], &[], libc::EAGAIN, || {
        sent[1..].chunks(1).for_each(|lone| post(&mut a, &to, Channel::Data, lone));
        post(&mut a, &to, Channel::Priority, &sent[..1]);
        assert_eq!(a.flush().unwrap(), 11);
    });
    expect(&mut a, &mut b, Sweep::All, &sent[..11]);
    assert_eq!(a.details().dropped, 40);
}

#[test]
fn a_busy_sweep_asks_the_kernel_only_about_busy_sockets() {
    let (mut a, mut b) = (open(Backend::Sockets, V4, true), open(Backend::Sockets, V4, true));
    let reads = [SYS_recvfrom, SYS_recvmmsg, libc::SYS_ppoll];
    let asks = |udp: &mut Udp, calls: &[c_long]| {
        refusing(calls, &[], libc::EBADF, || udp.receive(Sweep::Busy, &mut |_| {}).is_err())
    };
    assert!(!asks(&mut b, &reads));
    chatter(&mut a, &mut b, Channel::Priority);
    assert!(asks(&mut b, &reads));
    assert!(!asks(&mut b, &reads[1..]), "only the priority socket is busy");
    (0..10_000).for_each(|_| assert!(!b.receive(Sweep::Busy, &mut |_| {}).unwrap()));
    assert!(!asks(&mut b, &reads));
}

#[test]
fn a_failed_reopen_is_an_error_until_one_succeeds() {
    let mut pair = pair(Backend::IoUring, V4, true);
    refusing(&[libc::SYS_bind], &[], libc::EADDRINUSE, || {
        assert!(pair.b.reopen().unwrap_err().to_string().contains("cannot bind UDP to 127.0.0.1:"));
    });
    assert!(pair.b.flush().is_err() && pair.b.receive(Sweep::All, &mut |_| {}).is_err());
    pair.b.reopen().unwrap();
    pair.transfer(Channel::Data, &packets(3, 100));
}

#[test]
fn the_partner_socket_leaves_the_port_open_to_all_peers_and_closed_to_other_sockets() {
    for ip in [V4, V6] {
        let [mut a, mut b, mut c] = [(); 3].map(|()| open(Backend::IoUring, ip, true));
        chatter(&mut a, &mut b, Channel::Priority);
        chatter(&mut b, &mut a, Channel::Priority);
        chatter(&mut c, &mut a, Channel::Priority);

        let address = SocketAddr::new(ip, ports(&a)[0]);
        let sharer = Socket::new(Domain::for_address(address), Type::DGRAM, None).unwrap();
        sharer.set_reuse_port(true).unwrap();
        assert_eq!(sharer.bind(&address.into()).unwrap_err().kind(), std::io::ErrorKind::AddrInUse);

        // What the socket holds survives its move to another peer.
        post(&mut b, &a.profile().address, Channel::Priority, &packets(3, 10));
        b.flush().unwrap();
        chatter(&mut a, &mut c, Channel::Priority);
        expect(&mut b, &mut a, Sweep::All, &packets(3, 10));
        chatter(&mut b, &mut a, Channel::Priority);
        chatter(&mut c, &mut a, Channel::Priority);
    }
}

#[test]
fn an_old_icmp_error_neither_loses_a_packet_nor_keeps_a_sleeper_awake() {
    for backend in BACKENDS {
        let peer = UdpSocket::bind((V4, 0)).unwrap();
        peer.connect(peer.local_addr().unwrap()).unwrap();
        peer.set_read_timeout(Some(PATIENCE)).unwrap();
        let to = Address::Udp { ip: V4, ports: [peer.local_addr().unwrap().port(); 2] };
        let mut a = open(backend, V4, true);
        let send = |a: &mut Udp, seed| {
            post(a, &to, Channel::Priority, &[packet(seed, 8)]);
            a.flush().unwrap();
        };
        (0..300).for_each(|seed| send(&mut a, seed));

        assert!(!a.receive(Sweep::All, &mut |_| {}).unwrap());
        let mut watched = Vec::new();
        a.park(&mut |descriptor| watched.push(descriptor.try_clone_to_owned().unwrap()));
        assert!(!becomes_readable(&watched, Duration::ZERO));

        send(&mut a, 300);
        assert!(becomes_readable(&watched, PATIENCE), "the refusal is pending");
        peer.connect((V4, ports(&a)[0])).unwrap();
        send(&mut a, 301);
        let mut arrived = [0; 8];
        rustix::io::retry_on_intr(|| rustix::net::recv(&peer, &mut arrived, rustix::net::RecvFlags::empty())).unwrap();
        assert_eq!(arrived[..], packet(301, 8));
    }
}
