//! Real processes on two hosts, with real sockets and the kernel's faults. `tests/hosts` runs these as root.

mod harness;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use harness::{Hosts, RANKS, Soak, output};

#[test]
#[ignore = "needs root"]
fn loss_and_corruption_damage_no_message() {
    let hosts = Hosts::up(1500);
    for fault in ["offload off", "loss 50", "corrupt 10"] {
        hosts.testbed(fault);
    }
    for (backend, encryption) in [("auto", "auto"), ("sockets", "auto"), ("auto", "always"), ("sockets", "always")] {
        let mut soak = hosts.soak(&[("backend", backend), ("encryption", encryption)]);
        soak.go_on(20);
        assert!(soak.resends() > 100 && soak.crc_failures() > 10);
        assert!(soak.paths().all(|path| path["encrypted"] == (encryption == "always")));
        soak.finish();
    }
}

/// Takes each rail away in turn under a running job, and sees it return.
fn lose_each_rail(settings: &[(&str, &str)], lose: impl Fn(&Hosts, &str), mend: impl Fn(&Hosts, &str)) -> String {
    let hosts = Hosts::up(1500);
    let mut soak = hosts.soak(settings);
    for rail in ["rail0", "rail1"] {
        soak.see_in_use(rail);
        let failovers = soak.count(rail, "failovers");
        lose(&hosts, rail);
        soak.until("the rail had failed", |soak| soak.count(rail, "failovers") > failovers);
        soak.go_on(50);
        mend(&hosts, rail);
        let mended = Instant::now();
        soak.see_in_use(rail);
        println!("{rail} was back in use after {:?}", mended.elapsed());
    }
    soak.finish()
}

#[test]
#[ignore = "needs root"]
fn either_rail_can_be_cut_and_healed() {
    for backend in ["auto", "sockets"] {
        let cut = |hosts: &Hosts, rail: &str| _ = hosts.testbed(&format!("cut {rail}"));
        let log = lose_each_rail(&[("backend", backend)], cut, |hosts, _| _ = hosts.testbed("heal"));
        assert!(log.contains("rail0") && log.contains("rail1"));
    }
}

#[test]
#[ignore = "needs root"]
fn either_rail_can_be_cut_in_one_direction() {
    let cut = |hosts: &Hosts, rail: &str| {
        _ = hosts.shell(1, &format!("nft add rule inet faults arriving iifname {rail} drop"))
    };
    lose_each_rail(&[("encryption", "always")], cut, |hosts, _| _ = hosts.testbed("heal"));
}

#[test]
#[ignore = "needs root"]
fn either_link_can_go_down_and_come_up() {
    for backend in ["auto", "sockets"] {
        let set = |state| move |hosts: &Hosts, rail: &str| _ = hosts.shell(0, &format!("ip link set {rail} {state}"));
        assert!(lose_each_rail(&[("backend", backend)], set("down"), set("up")).contains("link is down"));
    }
}

#[test]
#[ignore = "needs root"]
fn with_both_rails_cut_a_job_waits_until_the_timeout_and_then_names_them() {
    let hosts = Hosts::up(1500);
    let cut_both = || ["cut rail0", "cut rail1"].map(|cut| hosts.testbed(cut));
    let mut soak = hosts.soak(&[("peer_timeout", "4s")]);
    cut_both();
    thread::sleep(Duration::from_secs(1));
    hosts.testbed("heal");
    soak.until("it had waited", |soak| soak.reports[&0]["longest"].as_f64().unwrap() >= 1.0);
    soak.go_on(20);
    cut_both();
    let (status, log) = soak.end();
    let names_both = |line: &str| ["did not answer", "rail0", "rail1"].iter().all(|word| line.contains(word));
    assert!(!status.success() && log.lines().last().is_some_and(names_both), "{log}");
}

#[test]
#[ignore = "needs root"]
fn any_mtu_at_either_end_works_without_ip_fragments() {
    let hosts = Hosts::up(1500);
    for fault in ["offload off", "loss 10"] {
        hosts.testbed(fault);
    }
    for mtus in [[1280, 1280], [1500, 1500], [9000, 9000], [9000, 1500], [1280, 9000]] {
        for (host, mtu) in mtus.iter().enumerate() {
            hosts.shell(host, &format!("ip link set rail0 mtu {mtu}; ip link set rail1 mtu {mtu}"));
        }
        // All that a kernel with the usual `net.core.rmem_max` grants.
        let mut soak = hosts.soak(&[("socket_buffer", "212992")]);
        soak.go_on(20);
        assert!(soak.resends() > 0);
        soak.until("the MTU was found", |soak| {
            soak.paths().all(|path| path["max_packet"] == mtus[0].min(mtus[1]) - 28)
        });
        soak.finish();
    }
    assert_eq!(hosts.fragments(), 0);
}

#[test]
#[ignore = "needs root"]
fn an_mtu_can_shrink_under_a_running_job() {
    let hosts = Hosts::up(9000);
    let mut soak = hosts.soak(&[]);
    soak.until("jumbo packets were in use", |soak| soak.paths().all(|path| path["max_packet"] == 8972));
    hosts.shell(0, "ip link set rail0 mtu 1500; ip link set rail1 mtu 1500");
    soak.until("it was noticed", |soak| soak.paths().all(|path| path["max_packet"].as_u64().unwrap() <= 1472));
    soak.go_on(20);
    soak.finish();
    assert_eq!(hosts.fragments(), 0);
}

#[test]
#[ignore = "needs root"]
fn a_bridge_with_the_same_address_on_both_hosts_is_passed_over() {
    let hosts = Hosts::up(1500);
    hosts.shell(0, "ip link del rail0; ip link del rail1");
    let bridge = "ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0
        ip link add inside up type veth peer name outside; ip link set outside up master docker0";
    for host in [0, 1] {
        hosts.shell(host, bridge);
    }
    let mut soak = hosts.soak(&[("rails", "")]);
    soak.see_in_use("mgmt");
    assert!(soak.reports[&0]["stats"]["rails"].to_string().contains("docker0"));
    assert_eq!(soak.count("docker0", "bytes_acked"), 0);
    soak.finish();
}

#[test]
#[ignore = "needs root"]
fn rails_with_only_ipv6_addresses_work_and_a_public_one_is_encrypted() {
    let hosts = Hosts::up(1500);
    for (host, (rail, subnet)) in
        [0, 1].into_iter().flat_map(|host| [("rail0", "fd77"), ("rail1", "2001:db8")].map(|it| (host, it)))
    {
        hosts.shell(
            host,
            &format!("ip -4 address flush {rail}; ip address add {subnet}::{}/64 dev {rail} nodad", host + 1),
        );
    }
    hosts.testbed("loss 10");
    let mut soak = hosts.soak(&[]);
    soak.see_in_use("rail0");
    soak.see_in_use("rail1");
    soak.until("packets were lost", |soak| soak.resends() > 0);
    assert!(soak.paths().all(|path| path["encrypted"] == (path["rail"] == "rail1")));
    soak.finish();
    assert_eq!(hosts.fragments(), 0);
}

#[test]
#[ignore = "needs root"]
fn an_ipv6_rail_with_no_carrier_at_the_start_is_used_once_it_has_one() {
    let hosts = Hosts::up(1500);
    // A dormant link has no carrier as far as IPv6 goes, so its address stays tentative.
    for host in [0, 1] {
        hosts.shell(host, "ip -4 address flush rail1; ip link set rail1 down; ip link set rail1 mode dormant up");
    }
    for host in [0, 1] {
        let shown =
            hosts.shell(host, &format!("ip address add fd77::{}/64 dev rail1; ip address show rail1", host + 1));
        assert!(shown.contains("global tentative"), "{shown}");
    }
    let mut soak = hosts.soak(&[]);
    soak.see_in_use("rail0");
    assert_eq!(soak.count("rail1", "bytes_acked"), 0);
    for host in [0, 1] {
        hosts.shell(host, "ip link set rail1 mode default state up");
    }
    soak.see_in_use("rail1");
    soak.finish();
}

#[test]
#[ignore = "needs root"]
fn a_slow_rail_is_shared_fairly_with_a_tcp_flow() {
    let hosts = Hosts::up(1500);
    hosts.testbed("rate rail0 100mbit");
    let mut source =
        hosts.program(0, RANKS).args(["tcp-source", "10.77.0.1:5001"]).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(source.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let mut soak = hosts.soak(&[("rails", "rail0")]);
    let sent = || hosts.shell(0, "cat /sys/class/net/rail0/statistics/tx_bytes").trim().parse::<f64>().unwrap();
    let before = sent();
    let mut sink = hosts.program(1, RANKS);
    let sink = thread::spawn(move || output(sink.args(["tcp-sink", "10.77.0.1:5001", "8"])));
    soak.until("the TCP flow had ended", |_| sink.is_finished());
    let share = sink.join().unwrap().trim().parse::<f64>().unwrap() / (sent() - before);
    println!("TCP got {share:.2} of the rail");
    assert!((0.2..0.8).contains(&share));
    soak.finish();
    source.wait().unwrap();
}

#[test]
#[ignore = "needs root"]
fn a_stopped_rank_and_a_job_suspended_past_the_timeout_carry_on() {
    let hosts = Hosts::up(1500);
    let mut soak = Soak::start(hosts.launch("-n 4", &[("peer_timeout", "3s")]), "soak", 1 << 18, 4);
    for (ranks, seconds) in [(&[1][..], 1), (&[0, 1, 2, 3], 5)] {
        soak.signal("STOP", ranks);
        thread::sleep(Duration::from_secs(seconds));
        soak.signal("CONT", ranks);
        soak.until("it had waited", |soak| soak.reports[&0]["longest"].as_f64().unwrap() >= seconds as f64);
        soak.go_on(20);
    }
    assert_eq!(soak.number(0, "size"), 4);
    soak.finish();
}

#[test]
#[ignore = "needs root"]
fn survivors_keep_going_after_a_killed_rank_and_a_silent_one() {
    let hosts = Hosts::up(1500);
    let mut soak = Soak::start(hosts.launch("-n 5 --keep-going", &[("peer_timeout", "3s")]), "soak", 1 << 18, 5);
    for (signal, rank, left) in [("KILL", 1, 4), ("STOP", 2, 3)] {
        soak.signal(signal, &[rank]);
        let start = Instant::now();
        soak.until("the survivors had agreed", |soak| [0, 3, 4].iter().all(|&rank| soak.number(rank, "size") == left));
        println!("the survivors went on {:?} after SIG{signal}", start.elapsed());
        soak.go_on(20);
    }
    let (status, log) = soak.stop();
    assert!(status.success() && log.contains("rank 1") && log.contains("rank 2"), "{log}");
}

#[test]
#[ignore = "needs root"]
fn by_default_a_killed_rank_ends_the_job_on_both_hosts() {
    let hosts = Hosts::up(1500);
    let soak = Soak::start(hosts.launch("-n 4", &[]), "soak", 1 << 18, 4);
    soak.signal("KILL", &[3]);
    let (status, log) = soak.end();
    assert!(!status.success() && log.lines().next().unwrap().contains("rank 3"), "{log}");
    assert_eq!(hosts.testbed("pids h0") + &hosts.testbed("pids h1"), "");
}

#[test]
#[ignore = "needs root"]
fn a_transfer_finishes_while_both_ranks_compute_for_longer_than_the_timeout() {
    output(Hosts::up(1500).launch("-n 2", &[("peer_timeout", "3s")]).args([RANKS, "compute"]));
}

#[test]
#[ignore = "needs root"]
fn sixteen_ranks_need_neither_direct_copies_nor_room_in_dev_shm() {
    let hosts = Hosts::up(1500);
    hosts.shell(0, "mount -o remount,size=64m /dev/shm");
    let mut soak = Soak::start(hosts.launch("-n 16 --hosts h0", &[]), "soak-without-direct-copies", 1 << 20, 16);
    soak.go_on(2);
    assert_eq!(soak.paths().count(), 0, "the ranks of one host share memory");
    assert_eq!(soak.finish(), "");
}

#[test]
#[ignore = "needs root"]
fn the_jacobi_example_gives_the_serial_answer_across_hosts_under_loss() {
    let hosts = Hosts::up(1500);
    hosts.testbed("offload off");
    for host in [0, 1] {
        hosts.shell(
            host,
            "nft add rule inet faults arriving iifname '\"rail*\"' numgen random mod 20 == 0 counter drop",
        );
    }
    println!("{}", output(hosts.launch("-n 4", &[]).arg(Path::new(RANKS).with_file_name("examples/jacobi"))));
    let rules = hosts.shell(1, "nft list chain inet faults arriving");
    assert!(rules.contains("counter packets") && !rules.contains("counter packets 0 "), "{rules}");
}
