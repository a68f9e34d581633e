//! What every medium must do. A medium joins with one `conforms!` line that says how to make a [`Pair`] of it.

#[path = "conformance/harness.rs"]
mod harness;
#[path = "conformance/udp.rs"]
mod udp;
#[cfg(target_os = "linux")]
#[path = "conformance/udp_linux.rs"]
mod udp_linux;
#[path = "conformance/woken.rs"]
mod woken;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use harness::{Pair, packet, packets, post, sleep_until_arrival};
use twinrail_transports::udp::Backend::{IoUring, Sockets};
use twinrail_transports::{Batch, Channel, Kind, Sweep};
use udp::{V4, V6};

macro_rules! conforms {
    ($($medium:ident: $pair:expr;)*) => {$(
        conforms!(@ $medium, $pair,
            packets_of_every_length_arrive_intact,
            batches_keep_their_packets_apart,
            a_burst_within_the_capacity_arrives_whole,
            a_long_conversation_loses_nothing,
            quiet_sweeps_find_a_packet_beside_a_busy_channel,
            each_call_may_come_from_a_new_thread,
            an_arrival_ends_a_sleep,
            a_panic_in_fill_sends_nothing
        );
    )*};
    (@ $medium:ident, $pair:expr, $($check:ident),*) => {
        mod $medium {
            use super::*;
            $(#[test] fn $check() { super::$check($pair) })*
        }
    };
}

conforms! {
    udp_io_uring_v4: udp::pair(IoUring, V4, true);
    udp_io_uring_v6: udp::pair(IoUring, V6, true);
    udp_io_uring_v4_no_offload: udp::pair(IoUring, V4, false);
    udp_io_uring_v6_no_offload: udp::pair(IoUring, V6, false);
    udp_sockets_v4: udp::pair(Sockets, V4, true);
    udp_sockets_v6: udp::pair(Sockets, V6, true);
    udp_sockets_v4_no_offload: udp::pair(Sockets, V4, false);
    udp_sockets_v6_no_offload: udp::pair(Sockets, V6, false);
    in_process: woken::in_process();
    simulated_nics: woken::simulated_nics();
    simulated_memory: woken::simulated_memory();
}

#[cfg(target_os = "linux")]
conforms! {
    shared_memory: shared_memory_pair();
    between_threads: woken::between_threads();
}

#[cfg(target_os = "linux")]
fn shared_memory_pair() -> Pair {
    use twinrail_transports::shared_memory::{Options, SharedMemory};
    let job = fastrand::u64(..);
    let open = |rank| SharedMemory::open(job, rank, &Options::default()).unwrap();
    Pair::new(open(0), open(1))
}

#[cfg(target_os = "linux")]
#[test]
fn nothing_waits_for_room_in_the_ring_of_a_forsaken_rank() {
    for mut pair in [shared_memory_pair(), woken::between_threads()] {
        let to = pair.b.profile().address;
        for _ in 0..100 {
            let batch = Batch { to: &to, channel: Channel::Data, len: 30_000, segment: 30_000, attachment: None };
            pair.a.send(batch, &mut |room| room.fill(1)).unwrap();
        }
        assert!(pair.a.flush().unwrap() > 0);
        pair.a.forsake(1);
        assert_eq!(pair.a.flush().unwrap(), 0);
    }
}

fn packets_of_every_length_arrive_intact(mut pair: Pair) {
    let longest = pair.a.profile().max_packet.min(1 << 20);
    for channel in Channel::ALL {
        for len in (1..=130).chain([longest / 2, longest - 1, longest]) {
            pair.transfer(channel, &[packet(len, len)]);
        }
    }
}

fn batches_keep_their_packets_apart(mut pair: Pair) {
    for channel in Channel::ALL {
        for (count, segment, last) in
            [(2, 1, 1), (2, 1200, 1), (7, 333, 332), (Batch::MAX_PACKETS, 100, 100), (50, 1300, 507)]
        {
            let mut batch = packets(count, segment);
            batch[count - 1].truncate(last);
            pair.transfer(channel, &batch);
        }
    }
}

fn a_burst_within_the_capacity_arrives_whole(mut pair: Pair) {
    let profile = pair.b.profile().clone();
    let len = profile.max_packet.min(1472);
    // A local medium holds back what does not fit, so it gets more than fits.
    let capacity = profile.receive_capacity.min(4 << 20);
    let burst = packets(if profile.kind == Kind::Network { capacity } else { 2 * capacity + (1 << 20) } / len, len);
    for batch in [1, 20] {
        burst.chunks(batch).for_each(|batch| post(&mut *pair.a, &profile.address, Channel::Data, batch));
        pair.expect(Sweep::All, &burst);
    }
}

/// Long enough for a medium to move a busy peer to a faster path, in mid-burst too.
fn a_long_conversation_loses_nothing(mut pair: Pair) {
    for round in 0..600 {
        let channel = Channel::ALL[usize::from(round % 5 == 0)];
        let burst: Vec<_> = (0..1 + round % 3).map(|index| packet(round * 3 + index, 90)).collect();
        let to = pair.b.profile().address;
        burst.chunks(1).for_each(|lone| post(&mut *pair.a, &to, channel, lone));
        pair.expect(Sweep::Quiet, &burst);
        pair.turn();
    }
}

fn quiet_sweeps_find_a_packet_beside_a_busy_channel(mut pair: Pair) {
    for (busy, quiet) in [(Channel::Priority, Channel::Data), (Channel::Data, Channel::Priority)] {
        pair.transfer(busy, &packets(10, 50));
        let (to, lone) = (pair.b.profile().address, [packet(99, 70)]);
        post(&mut *pair.a, &to, quiet, &lone);
        pair.expect(Sweep::Quiet, &lone);
        pair.turn();
    }
}

fn each_call_may_come_from_a_new_thread(mut pair: Pair) {
    let to = pair.b.profile().address;
    for round in 1..=8 {
        let burst = packets(round * 4, 1000);
        for batch in burst.chunks(4) {
            on_new_thread(|| post(&mut *pair.a, &to, Channel::Data, batch));
        }
        on_new_thread(|| pair.b.park(&mut |_| {}));
        on_new_thread(|| pair.a.flush().unwrap());
        on_new_thread(|| pair.expect(Sweep::All, &burst));
    }
}

fn an_arrival_ends_a_sleep(mut pair: Pair) {
    // Between sleeps comes ever more traffic, which may change what a medium has to watch.
    for (round, traffic) in [0, 0, 1, 1, 40, 300, 300].into_iter().enumerate() {
        for index in 0..traffic * 2 {
            pair.transfer(Channel::Priority, &[packet(index, 20)]);
            pair.turn();
        }
        for (channel, early) in [(Channel::Priority, false), (Channel::Data, false), (Channel::Priority, true)] {
            let lone = [packet(round, 40)];
            sleep_until_arrival(&mut pair, channel, &lone, early);
            pair.expect(Sweep::All, &lone);
        }
    }
}

fn a_panic_in_fill_sends_nothing(mut pair: Pair) {
    let to = pair.b.profile().address;
    let batch = Batch { to: &to, channel: Channel::Data, len: 100, segment: 100, attachment: None };
    let mut fail = |_: &mut [u8]| std::panic::resume_unwind(Box::new(()));
    assert!(catch_unwind(AssertUnwindSafe(|| pair.a.send(batch, &mut fail))).is_err());
    pair.transfer(Channel::Data, &packets(3, 200));
}

/// Runs `call` on a thread that has exited by the time this returns.
fn on_new_thread<T: Send>(call: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(call).join().unwrap())
}
