//! Watching over a job from its start to its exit code.

mod ending;

use std::io::{self, ErrorKind};
use std::process::ExitCode;
use std::sync::mpsc::Sender;
use std::time::Duration;

use futures::channel::mpsc::unbounded;
use futures::{FutureExt, StreamExt};
use libc::{SIGHUP, SIGKILL, SIGPIPE};
use tokio::time::Instant;
use twinrail::launch::protocol::Notice;
use twinrail::launch::{Action, Coordinator, Failure, make_room_for_files};

use super::connection::{Connection, Event};
use super::inquest::{Inquest, Stamped};
use super::plan::Plan;
use super::printer::Printer;
use super::traces::Collector;
use super::verdict::Verdict;
use super::wire::{News, Order, Report};
use super::{Options, input, signals, until};
use ending::Step;

struct Host {
    name: String,
    ranks: Vec<usize>,
    /// `None` once the agent is gone.
    connection: Option<Connection>,
    ready: bool,
}

struct Job {
    coordinator: Coordinator,
    hosts: Vec<Host>,
    /// Each rank's host.
    homes: Vec<usize>,
    /// For each rank, whether its process is still waited for.
    running: Vec<bool>,
    remaining: usize,
    /// Some rank was given up on, so its agent may never answer.
    expelled: bool,
    events: Inquest<(usize, Event)>,
    printer: Printer,
    input_taken: Option<Sender<()>>,
    verdict: Verdict,
    trace: Option<Collector>,
    grace: Duration,
    /// The one process holds all the ranks.
    tasks: bool,
    /// The signal that asked the job to end.
    interrupted: Option<i32>,
    next_step: Option<(Instant, Step)>,
}

pub async fn run(plan: Plan, options: &Options) -> anyhow::Result<ExitCode> {
    let trace = plan.trace.map(Collector::new).transpose()?;
    // Under nohup, a hang-up stays ignored.
    let nohup = signals::ignore(SIGHUP);
    let relayed: Vec<_> = signals::RELAYED.into_iter().filter(|&number| !(nohup && number == SIGHUP)).collect();
    let mut signals = signals::catch(&relayed)?;
    make_room_for_files(3 * plan.hosts.len());
    let (announce, mut events) = unbounded();
    let (mut hosts, mut homes) = (Vec::new(), vec![0; plan.size]);
    for (index, host) in plan.hosts.into_iter().enumerate() {
        let (announce, ranks) = (announce.clone(), host.assignment.ranks.clone());
        let connection = Connection::open(host.command, move |event| _ = announce.unbounded_send((index, event)))?;
        connection.send(Order::Start(host.assignment));
        ranks.iter().for_each(|&rank| homes[rank] = index);
        hosts.push(Host { name: host.name, ranks, connection: Some(connection), ready: false });
    }
    let (printer, printed) = Printer::start(plan.size, options.label);
    let mut printed = printed.map(|outcome| outcome.unwrap_or_else(|stopped| Err(io::Error::other(stopped)))).fuse();
    let mut job = Job {
        coordinator: Coordinator::new(plan.size, hosts.len() == 1, plan.keep_going),
        hosts,
        homes,
        running: vec![true; plan.size],
        remaining: plan.size,
        expelled: false,
        events: Inquest::new(),
        printer,
        input_taken: None,
        verdict: Verdict::default(),
        trace,
        grace: options.grace,
        tasks: options.tasks,
        interrupted: None,
        next_step: None,
    };
    let mut unprintable = None;
    while job.hosts.iter().any(|host| host.connection.is_some()) {
        tokio::select! {
            biased;
            Some(number) = signals.next() => job.signalled(number).await,
            Err(error) = &mut printed => {
                unprintable = Some(error);
                job.take(Step::Terminate);
            }
            () = until(job.next_step.map(|(time, _)| time)) => job.take_next_step(),
            () = until(job.events.deadline()) => job.close_inquest(),
            Some((host, event)) = events.next() => job.receive(host, event),
        }
        job.catch_up();
    }
    let code = job.conclude();
    let mut ending = signals.filter(|number| std::future::ready(signals::ENDING.contains(number)));
    let printed = match unprintable {
        Some(error) => Err(error),
        None => tokio::select! {
            printed = printed => printed,
            Some(number) = ending.next() => return Ok(ExitCode::from(128 + number as u8)),
        },
    };
    match printed {
        Ok(()) => Ok(ExitCode::from(code)),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ExitCode::from(128 + SIGPIPE as u8)),
        Err(error) => Err(anyhow::Error::new(error).context("cannot print the job's output")),
    }
}

impl Job {
    fn receive(&mut self, host: usize, event: Event) {
        let rank = if let Event::Report(Report::Rank(rank, _)) = event { Some(rank) } else { None };
        if rank.is_none_or(|rank| self.homes.get(rank) == Some(&host)) {
            self.events.push((host, event), rank);
        }
    }

    fn catch_up(&mut self) {
        self.carry_out_actions();
        while let Some(Stamped { event: (host, event), time, .. }) = self.events.pop() {
            match event {
                Event::Ready => self.ready(host),
                Event::Report(Report::Rank(rank, news)) => self.hear(rank, news, time),
                Event::Report(Report::InputTaken) => _ = self.input_taken.as_ref().map(|taken| taken.send(())),
                Event::Report(Report::TracePart(piece)) => self.collect(host, &piece),
                Event::Remark(line) => self.printer.note(format!("{}: {line}", self.hosts[host].name)),
                Event::Closed(reason) => self.lose(host, &reason),
            }
            self.carry_out_actions();
        }
        if self.remaining == 0 && self.expelled {
            self.end_without_the_expelled();
        }
    }

    fn ready(&mut self, host: usize) {
        self.hosts[host].ready = true;
        // Until now, ssh may have been reading a password from the terminal.
        if self.input_taken.is_none() && self.hosts.iter().all(|host| host.ready) {
            self.input_taken = self.hosts[0].connection.as_ref().map(|agent| input::forward(agent.orders.clone()));
        }
    }

    fn hear(&mut self, rank: usize, news: News, time: Instant) {
        if news.is_trouble() {
            self.order(rank, Order::Heard);
        }
        match news {
            News::Request(request) => self.coordinator.handle(rank, request),
            News::Disconnected if self.running[rank] && !self.coordinator.is_done_with(rank) => {
                self.events.open(rank, time);
            }
            News::Disconnected => {}
            News::Output(stream, bytes) => {
                if let Some(agent) = &self.hosts[self.homes[rank]].connection {
                    if !bytes.is_empty() {
                        self.verdict.output();
                    }
                    self.printer.output((rank, stream), bytes, agent.orders.clone());
                }
            }
            News::Exited { code, cause } => {
                self.events.close();
                self.ended(rank, code, &cause);
            }
        }
    }

    /// An agent that is sending its trace is not given up on.
    fn collect(&mut self, host: usize, piece: &[u8]) {
        self.trace.iter_mut().for_each(|trace| trace.add(host, piece));
        if let Some((time, Step::Abandon)) = &mut self.next_step {
            *time = Instant::now() + ending::BEFORE_ABANDON;
        }
    }

    fn close_inquest(&mut self) {
        if let Some(rank) = self.events.close() {
            self.coordinator.disconnected(rank);
        }
    }

    fn ended(&mut self, rank: usize, code: i32, cause: &str) {
        if std::mem::take(&mut self.running[rank]) {
            self.remaining -= 1;
            self.coordinator.exited(rank, code, cause);
        }
    }

    /// A host's agent is gone, and with it any ranks that were left there.
    fn lose(&mut self, host: usize, reason: &str) {
        let Host { connection, ready, ranks, .. } = &mut self.hosts[host];
        *connection = None;
        let cause = format!("{}: {reason}", if *ready { "was lost" } else { "could not be started" });
        let code = self.interrupted.map_or(1, |number| 128 + number);
        std::mem::take(ranks).into_iter().for_each(|rank| self.ended(rank, code, &cause));
        if !self.hosts[host].ready {
            self.ready(host);
        }
    }

    fn carry_out_actions(&mut self) {
        while let Some(action) = self.coordinator.next_action() {
            match action {
                Action::Tell(rank, notice) => {
                    if notice == Notice::Finished {
                        self.verdict.finalized();
                    }
                    self.order(rank, Order::Tell(rank, notice));
                }
                Action::Report(failure) => self.report(failure),
                Action::Expel(rank) => {
                    self.expelled = true;
                    self.order(rank, Order::Expel(rank));
                    self.ended(rank, 1, "was expelled");
                }
            }
        }
    }

    fn report(&mut self, Failure { rank, code, cause, fatal }: Failure) {
        let message = match rank {
            Some(_) if self.tasks => format!("the program {cause}"),
            Some(rank) if self.hosts.len() > 1 => {
                format!("rank {rank} on {} {cause}", self.hosts[self.homes[rank]].name)
            }
            Some(rank) => format!("rank {rank} {cause}"),
            None => cause,
        };
        // A rank that had to be killed for ignoring a signal still ended because of that signal.
        let code = self.interrupted.filter(|_| code == 128 + SIGKILL).map_or(code, |number| 128 + number);
        if self.verdict.record(code, &message, fatal || self.interrupted.is_some()) {
            self.printer.note(format!("twinrail: {message}"));
        }
        if fatal {
            self.end_after_failure();
        }
    }

    fn order(&self, rank: usize, order: Order) {
        if let Some(agent) = &self.hosts[self.homes[rank]].connection {
            agent.send(order);
        }
    }

    /// Saves the trace, prints the last line, and lets the printer finish.
    fn conclude(self) -> u8 {
        let (mut code, last_line) = self.verdict.conclude();
        if let Some(Err(error)) = self.trace.map(Collector::save) {
            self.printer.note(format!("twinrail: {error:#}"));
            code = code.max(1);
        }
        if let Some(line) = last_line {
            self.printer.note(format!("twinrail: {line}"));
        }
        code
    }
}
