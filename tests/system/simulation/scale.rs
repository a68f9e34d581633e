//! Many ranks.

use futures::future::try_join_all;
use twinrail::simulation::Fault;
use twinrail::{Any, Comm};

use super::*;

#[test]
fn sixty_three_senders_fill_one_receivers_link_without_collapse() {
    const LEN: usize = 512 * KIB;
    const RATE: u64 = 10_000_000_000;
    let job = job(64).rails(1).nics(|nic| nic.socket_buffer = 212_992 * 3 / 4).fault(Fault::rate(RATE));
    let report = succeeded(job.run(|world: Comm| async move {
        if world.rank() > 0 {
            return world.send(0, 0, contents(world.rank() as u64, LEN)).await.map(drop);
        }
        for (bytes, status) in try_join_all((1..64).map(|_| world.recv::<u8>(Any, 0))).await? {
            assert!(bytes == contents(status.source as u64, LEN));
        }
        Ok(())
    }));
    let share = (63 * 8 * LEN) as f64 / report.elapsed.as_secs_f64() / RATE as f64;
    let dropped = (report.network.overflowed + report.network.overrun) as f64 / report.network.sent as f64;
    assert!(share > 0.75 && dropped < 0.1, "{share} of the link was used, and {dropped} of the packets dropped");
    assert!(report.stats.iter().all(|stats| stats.failovers() == 0));
}

/// Simulates a halo exchange and an all-reduce in a new process. Returns the most peers of any rank, and the memory
/// for each peer.
fn halo_and_all_reduce(side: usize) -> (usize, usize) {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_ranks"));
    let output = command.args(["simulated-halo", &side.to_string()]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn among_4096_ranks_on_64_hosts_memory_follows_the_peers_that_a_rank_talks_to() {
    let ((_, few), (most_peers, many)) = (halo_and_all_reduce(16), halo_and_all_reduce(64));
    println!("bytes for each peer: {few} among 256 ranks, {many} among 4,096; at most {most_peers} peers");
    assert!(most_peers <= 32 && many < few * 5 / 4 && many < 16 * KIB);
}
