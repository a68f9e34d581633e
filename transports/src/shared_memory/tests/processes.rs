//! Peers that are processes of their own: each test runs itself again as rank 1.

use std::process::{Child, Command, Stdio};
use std::{env, thread};

use rustix::process::{Resource, Rlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::*;

const JOB: &str = "SHARED_MEMORY_TEST_JOB";

/// The other process, which is killed when this is dropped.
struct Other(Child);

impl Drop for Other {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Returns rank 0 of a new job whose rank 1 runs `other` in a new process, and then waits for rank 0 to leave.
fn with_other(other: impl FnOnce(&mut SharedMemory)) -> (SharedMemory, Other) {
    if let Ok(job) = env::var(JOB) {
        let mut medium = open(job.parse().unwrap(), 1);
        other(&mut medium);
        while !take(&mut medium, 1).contains(&Heard::Hangup(0)) {}
        std::process::exit(0);
    }
    let [medium] = job();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
    command.env(JOB, medium.local.key.0.to_string()).stdin(Stdio::piped()).stdout(Stdio::null());
    (medium, Other(command.spawn().unwrap()))
}

/// Waits for rank 1 to send an address.
fn offered(medium: &mut SharedMemory) -> u64 {
    let [Heard::Record(1, bytes)] = &take(medium, 1)[..] else { panic!("no offer") };
    bytemuck::pod_read_unaligned(bytes)
}

/// Offers `memory` to rank 0 for good.
fn offer(medium: &mut SharedMemory, memory: Vec<u8>) {
    post(medium, 0, &(memory.leak().as_mut_ptr() as u64).to_ne_bytes());
}

/// Makes `calls` fail with `EPERM` on this thread, as a container's filter does.
fn refuse(calls: &[libc::c_long]) {
    let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
    let (refusal, machine) = (SeccompAction::Errno(libc::EPERM as u32), env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, machine).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

/// Sends numbered records until rank 0 has gone.
fn stream(medium: &mut SharedMemory) {
    for number in 0.. {
        post(medium, 0, &numbered(number));
        if medium.peers[0].gone {
            break;
        }
    }
}

#[test]
fn a_writer_killed_at_any_moment_leaves_whole_records_and_a_hangup() {
    for _ in 0..25 {
        let (mut medium, other) = with_other(stream);
        let mut heard = take(&mut medium, fastrand::usize(1..500));
        thread::sleep(Duration::from_micros(fastrand::u64(..200)));
        drop(other);
        while heard.last() != Some(&Heard::Hangup(1)) {
            heard.extend(take(&mut medium, 1));
        }
        heard.pop();
        assert!((0..).zip(heard).all(|(number, heard)| heard == Heard::Record(1, numbered(number))));
        post(&mut medium, 1, b"dropped");
        assert_eq!(sweep(&mut medium, Sweep::All), []);
    }
}

#[test]
fn a_writer_that_dies_halfway_through_a_record_has_not_sent_it() {
    let (mut medium, _other) = with_other(|medium| {
        post(medium, 0, b"whole");
        let _ = medium.send(batch(&Address::Rank(0), 9000), &mut |room| {
            room[..4500].fill(1);
            std::process::exit(1);
        });
    });
    assert_eq!(take(&mut medium, 2), [Heard::Record(1, b"whole".into()), Heard::Hangup(1)]);
}

#[test]
fn an_exit_is_noticed_though_a_descendant_keeps_the_sockets() {
    let (mut medium, mut other) = with_other(|medium| {
        post(medium, 0, b"before");
        // SAFETY: the child makes only calls that are safe after a fork: it waits for its input to close, and ends.
        unsafe {
            if libc::fork() == 0 {
                libc::read(0, [0_u8].as_mut_ptr().cast(), 1);
                libc::_exit(0);
            }
        }
        post(medium, 0, b"after");
    });
    let _keeps_the_descendant_alive = other.0.stdin.take();
    take(&mut medium, 2);
    drop(other);
    assert_eq!(take(&mut medium, 1), [Heard::Hangup(1)]);
}

#[test]
fn direct_copies_cross_processes_until_the_peer_ends() {
    let (mut medium, other) = with_other(|medium| offer(medium, vec![7; 1 << 20]));
    let address = offered(&mut medium);
    let mut copy = vec![0; 1 << 20];
    assert!(medium.put(1, address + 5, b"put") && medium.get(1, address, &mut copy));
    assert!(&copy[5..8] == b"put" && copy[..5].iter().chain(&copy[8..]).all(|&byte| byte == 7));
    drop(other);
    assert!(!medium.get(1, address, &mut copy) && !medium.put(1, address, b"put"));
}

#[test]
#[ignore = "needs over 4 GiB of memory"]
fn direct_copies_pass_two_gibibytes() {
    const LEN: usize = (2 << 30) + 4097;
    let [_a, mut b] = connected();
    let (mut ours, mut theirs) = (vec![0_u8; LEN], vec![0_u8; LEN]);
    (0..LEN).step_by(4096).for_each(|at| ours[at] = (at / 4096 % 251) as u8);
    let address = theirs.as_mut_ptr() as u64;
    assert!(b.put(0, address, &ours) && ours == theirs);
    ours.fill(255);
    assert!(b.get(0, address, &mut ours) && ours == theirs);
}

#[test]
fn a_refused_direct_copy_is_remembered_and_records_still_flow() {
    for call in [libc::SYS_process_vm_readv, libc::SYS_process_vm_writev] {
        let [mut a, mut b] = connected();
        let mut target = [0_u8; 4];
        let address = target.as_mut_ptr() as u64;
        thread::scope(|scope| {
            scope.spawn(|| {
                refuse(&[call]);
                assert!(!b.put(0, address, b"text"));
            });
        });
        // This thread has no filter, so only the medium's memory can refuse.
        assert!(!b.get(0, address, &mut [0; 4]));
        post(&mut a, 1, b"ring");
        assert_eq!(take(&mut b, 1), [Heard::Record(0, b"ring".into())]);
    }
}

#[test]
fn spinning_and_sending_make_no_system_call() {
    let [mut a, mut b] = connected();
    let spin = move || {
        refuse(&[libc::SYS_epoll_pwait, libc::SYS_sendto, libc::SYS_sendmsg, libc::SYS_recvfrom, libc::SYS_recvmsg]);
        for round in 0..BUSY_PATIENCE - 1 {
            post(&mut a, 1, &numbered(round.into()));
            assert_eq!(sweep(&mut b, Sweep::Busy).len(), 1);
            assert_eq!(sweep(&mut b, Sweep::Quiet), []);
        }
        assert!(b.receive(Sweep::All, &mut |_| {}).is_err(), "the filter catches nothing");
    };
    thread::spawn(spin).join().unwrap();
}

#[test]
fn a_low_limit_on_descriptors_is_raised() {
    let (mut medium, _other) = with_other(|medium| {
        let limit = Rlimit { current: Some(32), ..rustix::process::getrlimit(Resource::Nofile) };
        rustix::process::setrlimit(Resource::Nofile, limit).unwrap();
        let mut peers = Vec::new();
        for rank in 2..100 {
            peers.push(open(medium.local.key.0, rank));
            post(medium, rank, b"hello");
            take(peers.last_mut().unwrap(), 1);
        }
        post(medium, 0, b"done");
    });
    assert_eq!(take(&mut medium, 1), [Heard::Record(1, b"done".into())]);
}
