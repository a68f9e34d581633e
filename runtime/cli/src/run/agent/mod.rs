//! The agent: the process that starts one host's ranks, speaks for them, and sees to it that none outlives the job.

mod cores;
mod door;
mod library;
mod pipes;
mod processes;
mod surroundings;

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{Stream, StreamExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::{Instant, sleep_until};
use tokio_util::codec::{FramedRead, FramedWrite};
use twinrail::launch::make_room_for_files;
use twinrail::launch::protocol::Request;

use super::wire::{Assignment, GREETING, News, Order, RELEASE, Report, codec};
use super::{signals, traces};
use door::Door;
use pipes::Pipes;
use processes::Processes;
pub(super) use processes::describe;
use surroundings::Surroundings;

/// How long processes that the ranks left behind, such as a `tee`, may go on printing.
const LINGER: Duration = Duration::from_secs(1);
/// How long the command has to answer news of trouble. When a host is cut off, ssh takes many minutes to hang up.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

/// The queue of reports to the command.
#[derive(Clone)]
struct Reports(UnboundedSender<Report>);

impl Reports {
    fn send(&self, report: Report) {
        _ = self.0.unbounded_send(report);
    }

    fn news(&self, rank: usize, news: News) {
        self.send(Report::Rank(rank, news));
    }
}

pub fn main() -> anyhow::Result<ExitCode> {
    // A session of its own keeps the agent alive to clean up when the command's whole process group is killed.
    _ = rustix::process::setsid();
    let mut output = io::stdout();
    writeln!(output, "\n{GREETING}{RELEASE}")?;
    super::block_on(async {
        // sshd may provide sockets in place of pipes. They work alike.
        let [input, output] = [io::stdin().as_fd(), output.as_fd()].map(|file| {
            rustix::io::ioctl_fionbio(file, true)?;
            file.try_clone_to_owned()
        });
        let mut orders = FramedRead::new(Receiver::from_owned_fd_unchecked(input?)?, codec());
        let output = FramedWrite::new(Sender::from_owned_fd_unchecked(output?)?, codec::<()>());
        let Some(Order::Start(assignment)) = orders.next().await.transpose()? else { bail!("the agent got no job") };
        let (reports, queued) = unbounded();
        let writer = tokio::spawn(queued.map(Ok).forward(output));
        let outcome = serve(&assignment, orders, Reports(reports.clone())).await;
        reports.close_channel();
        _ = writer.await;
        outcome.map(|()| ExitCode::SUCCESS)
    })
}

async fn serve(
    assignment: &Assignment,
    mut orders: impl Stream<Item = io::Result<Order>> + Unpin,
    reports: Reports,
) -> anyhow::Result<()> {
    make_room_for_files(3 * assignment.ranks.len());
    let mut exits = signals::catch(&[libc::SIGCHLD])?;
    let mut signals = signals::catch(&signals::ENDING)?;
    let surroundings = Surroundings::prepare(assignment)?;
    let mut door = Door::open(&surroundings.socket(), assignment).context("cannot make a socket for the ranks")?;
    let (mut processes, mut pipes) = (Processes::new(), Pipes::new(reports.clone()));
    for (place, &rank) in assignment.ranks.iter().enumerate() {
        match processes.start(rank, surroundings.command(place)) {
            Ok(child) => pipes.attach(rank, child)?,
            Err(error) => reports.news(rank, surroundings.explain(&error)),
        }
    }
    let mut linger = Instant::now() + LINGER;
    let mut answer_due = None;
    while processes.any_running() || pipes.any_open() {
        let lingering = !processes.any_running() && pipes.has_credit();
        // What a rank printed is reported before its failure, and a failure before what other ranks print about it.
        tokio::select! {
            biased;
            order = orders.next() => match order {
                Some(Ok(Order::Tell(rank, notice))) => door.tell(rank, notice),
                Some(Ok(Order::Input(bytes))) => pipes.feed(bytes),
                Some(Ok(Order::Credit(bytes))) => pipes.grant(bytes),
                Some(Ok(Order::Signal(number))) => processes.signal(number, None),
                Some(Ok(Order::Expel(rank))) => processes.signal(libc::SIGKILL, Some(rank)),
                Some(Ok(Order::Heard)) => answer_due = None,
                Some(Ok(Order::Kill | Order::Start(_)) | Err(_)) | None => break,
            },
            Some(number) = signals.next() => processes.signal(number, None),
            _ = exits.next() => report_exits(processes.reap(), &mut pipes, &reports),
            (rank, news) = door.next() => {
                if matches!(news, News::Request(Request::Fail { .. }) | News::Disconnected) {
                    pipes.drain(rank);
                }
                if news.is_trouble() {
                    answer_due.get_or_insert(Instant::now() + ANSWER_TIMEOUT);
                }
                reports.news(rank, news);
            }
            () = super::until(answer_due) => break,
            () = sleep_until(linger), if lingering => break,
            () = pipes.forward() => {}
        }
        if !lingering {
            linger = Instant::now() + LINGER;
        }
    }
    report_exits(processes.kill_all(), &mut pipes, &reports);
    assignment.ranks.iter().for_each(|&rank| pipes.drain(rank));
    if assignment.traced {
        traces::send_parts(surroundings.trace_parts(), |report| reports.send(report))
            .context("cannot read the trace")?;
    }
    Ok(())
}

fn report_exits(exits: Vec<(usize, News)>, pipes: &mut Pipes, reports: &Reports) {
    for (rank, exit) in exits {
        pipes.drain(rank);
        reports.news(rank, exit);
    }
}
