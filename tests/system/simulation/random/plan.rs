//! A random job: its shape, settings, faults and messages, all from one seed.

use std::time::Duration;

use fastrand::Rng;
use twinrail::Job;
use twinrail::settings::{Encryption, Settings};
use twinrail::simulation::{Fault, Simulation};

use super::super::{KIB, ms, seconds, us};

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub id: u64,
    pub from: usize,
    pub to: usize,
    pub tag: u32,
    pub len: usize,
}

/// No fault outlasts the peer timeout unless another rail is left, so only the victim may fail.
#[derive(Debug)]
pub struct Plan {
    pub seed: u64,
    pub ranks: usize,
    hosts: usize,
    rails: u8,
    mtus: Vec<usize>,
    socket_buffer: usize,
    settings: Vec<(&'static str, String)>,
    faults: Vec<Fault>,
    /// The rank that dies, unless the job ends first.
    pub victim: Option<usize>,
    /// The messages of each round, in the order in which they are sent.
    pub rounds: Vec<Vec<Message>>,
}

/// A number below `end`, each order of magnitude as likely as the next.
fn spread(random: &mut Rng, end: u64) -> u64 {
    (end as f64).powf(random.f64()) as u64 - 1
}

pub fn up_to(random: &mut Rng, longest: Duration) -> Duration {
    us(spread(random, longest.as_micros() as u64))
}

fn one_in(random: &mut Rng, count: u32) -> bool {
    random.u32(..count) == 0
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl Plan {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let ranks = pick(random, &[2, 2, 2, 3, 3, 4, 5, 8]);
        let hosts = if one_in(random, 4) { random.usize(1..=ranks) } else { ranks };
        let rails = pick(random, &[1, 2, 2, 2, 3]);
        let victim = one_in(random, 6).then(|| random.usize(..ranks));
        let rounds = if victim.is_some() { 1 } else { random.u64(1..=3) };
        let mut plan = Self {
            seed,
            ranks,
            hosts,
            rails,
            mtus: (0..hosts * usize::from(rails)).map(|_| pick(random, &[1280, 1500, 1500, 1500, 9000])).collect(),
            socket_buffer: pick(random, &[16 * KIB, 156 * KIB, 3072 * KIB]),
            settings: settings(random),
            faults: Vec::new(),
            victim,
            rounds: (0..rounds).map(|round| messages(random, ranks, seed << 24 | round << 16)).collect(),
        };
        plan.add_lasting_faults(random);
        (0..random.u32(..6)).for_each(|_| plan.add_passing_fault(random));
        let death = victim.map(|rank| if one_in(random, 4) { Fault::pause(rank) } else { Fault::kill(rank) });
        plan.faults.extend(death.map(|fault| fault.after(up_to(random, ms(3)))));
        plan
    }

    fn add_lasting_faults(&mut self, random: &mut Rng) {
        for fault in [Fault::loss, Fault::duplication, Fault::reordering, Fault::corruption] {
            if random.bool() {
                self.faults.push(fault(pick(random, &[0.002, 0.02, 0.1])));
            }
        }
        for rail in 0..self.rails {
            let fault = match random.u8(..12) {
                0 => Fault::delay(up_to(random, ms(30))),
                1 => Fault::rate(pick(random, &[20_000_000, 200_000_000, 2_000_000_000])),
                2 => Fault::mtu(random.usize(1280..1500)).after(up_to(random, ms(2))),
                _ => continue,
            };
            self.faults.push(fault.rail(rail));
        }
        if self.rails > 1 && one_in(random, 4) {
            let fault = self.outage(random).rail(random.u8(..self.rails)).after(up_to(random, ms(2)));
            self.faults.push(fault);
        }
    }

    /// Something that makes a rail useless, or nearly so, for some ranks or all.
    fn outage(&self, random: &mut Rng) -> Fault {
        let (rank, chance) = (random.usize(..self.ranks), pick(random, &[0.05, 0.5, 1.0]));
        match random.u8(..10) {
            0 | 1 => Fault::cut(),
            2 => Fault::cut().from(rank),
            3 => Fault::cut().to(rank),
            4 => Fault::link_down().at(rank),
            5 => Fault::transport_errors(chance).at(rank),
            6 => Fault::transport_panics(chance).at(rank),
            7 => Fault::transport_stall().at(rank),
            8 => Fault::loss(0.6),
            _ => Fault::corruption(0.6),
        }
    }

    fn add_passing_fault(&mut self, random: &mut Rng) {
        let mut fault = match random.u8(..10) {
            0 => Fault::pause(random.usize(..self.ranks)),
            1 => Fault::mtu(random.usize(1280..1500)),
            2 => Fault::delay(up_to(random, ms(100))),
            3 => Fault::replay(0.3, up_to(random, seconds(1))),
            4 => self.outage(random),
            _ => self.outage(random).rail(random.u8(..self.rails)),
        };
        let times = if one_in(random, 4) { random.u32(2..10) } else { 1 };
        let span = up_to(random, seconds(3) / times) + us(5);
        fault = fault.after(up_to(random, ms(5))).lasting(span);
        self.faults.push(fault.repeated(times, span + up_to(random, seconds(1) / times)));
    }

    pub fn simulation(&self) -> Simulation {
        let mut settings = Settings::default();
        self.settings.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
        (settings.in_place, settings.encryption) =
            (self.seed.is_multiple_of(2), [Encryption::Never, Encryption::Always][self.seed as usize / 2 % 2]);
        let (mtus, rails, socket_buffer) = (self.mtus.clone(), usize::from(self.rails), self.socket_buffer);
        let job = Job::builder().ranks(self.ranks).settings(settings).seed(self.seed);
        let job = job.hosts(self.hosts).rails(self.rails).faults(self.faults.clone()).time_limit(seconds(600));
        let job = if self.victim.is_some() { job.keep_going() } else { job };
        job.nics(move |nic| {
            (nic.mtu, nic.socket_buffer) = (mtus[nic.host as usize * rails + usize::from(nic.rail)], socket_buffer);
        })
    }
}

/// Small limits, so that small messages take the paths of large ones.
fn settings(random: &mut Rng) -> Vec<(&'static str, String)> {
    let choices: [(_, &[&str]); 11] = [
        ("eager_limit", &["0", "200", "4KiB"]),
        ("local_eager_limit", &["0", "200"]),
        ("rendezvous_head", &["0", "100"]),
        ("unexpected_budget", &["0", "8KiB", "100KiB"]),
        ("receive_window", &["16KiB"]),
        ("send_pipeline_depth", &["1", "2"]),
        ("rails_per_message", &["1"]),
        ("ack_delay", &["0s", "2ms"]),
        ("ack_timeout", &["200us", "2ms"]),
        ("watchdog_timeout", &["10ms"]),
        ("transports", &["udp"]),
    ];
    let choose = |(name, values)| one_in(random, 3).then(|| (name, pick::<&str>(random, values).to_owned()));
    choices.into_iter().filter_map(choose).collect()
}

fn messages(random: &mut Rng, ranks: usize, first_id: u64) -> Vec<Message> {
    let (count, longest) = pick(random, &[(3, 500 * KIB), (12, 150 * KIB), (12, 150 * KIB), (60, 4 * KIB)]);
    let message = |index| {
        let len = if one_in(random, 4) { random.usize(..longest) / 2 } else { spread(random, longest as u64) as usize };
        let (from, to, tag) = (random.usize(..ranks), random.usize(..ranks), random.u32(..3));
        Message { id: first_id + index, from, to, tag, len }
    };
    (0..count).map(message).collect()
}
