//! A process as one rank of a job that a launcher started. Its dealings with the launcher run on the standby.

use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use std::{io, panic};

use actix_rt::System;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use twinrail_actors::{Card, Clock, ErrorKind, Failure, Identity, Node, Notice, wire};
use twinrail_transports::interfaces::Interface;

use super::{cause_of_failure, crew, live, media};
use crate::driver::{Driver, Mode, Overseer, Role, Standby};
use crate::launch::{Launcher, Session, protocol};
use crate::observe::{self, Habitat};
use crate::{Comm, Error, Result, Settings, block_on, settings};

/// How long a rank whose launcher is gone has to return its error before it is made to exit.
const ORPHAN_GRACE: Duration = Duration::from_secs(2);

/// What a rank publishes. The version stays first, so that every release can read it.
#[derive(Serialize, Deserialize)]
struct Introduction {
    version: u8,
    /// The values of [`Settings::AGREED`].
    agreed: Vec<String>,
    card: Card,
}

impl Introduction {
    fn agreed(settings: &Settings) -> Vec<String> {
        let all = settings.list();
        Settings::AGREED
            .iter()
            .flat_map(|&name| all.iter().find(|it| it.name == name))
            .map(|it| it.value.clone())
            .collect()
    }

    /// Fetches a rank's card, and checks that it can talk to this rank.
    async fn fetch(session: &Session, rank: usize, settings: &Settings) -> Result<Card, ErrorKind> {
        let bytes = session.lookup(rank).await.map_err(|error| ErrorKind::Launch(error.to_string().into()))?;
        Self::read(&bytes, session.membership().rank, rank, settings)
    }

    fn read(bytes: &[u8], us: usize, rank: usize, settings: &Settings) -> Result<Card, ErrorKind> {
        let clash = |text: String| ErrorKind::Settings(text.into());
        let Some(Self { agreed, card, .. }) = postcard::from_bytes(bytes).ok().filter(|_| bytes[0] == wire::VERSION)
        else {
            let (ours, theirs) = (wire::VERSION, bytes.first().copied().unwrap_or_default());
            return Err(clash(format!(
                "rank {us} speaks wire version {ours} and rank {rank} version {theirs}; build both with one Twinrail"
            )));
        };
        match Settings::AGREED.iter().zip(Self::agreed(settings).iter().zip(&agreed)).find(|(_, (a, b))| a != b) {
            Some((name, (ours, theirs))) => Err(clash(format!(
                "{} is `{ours}` on rank {us} and `{theirs}` on rank {rank}; all ranks must agree on it",
                settings::variable(name)
            ))),
            None => Ok(card),
        }
    }
}

pub(super) struct Member {
    session: Session,
    driver: OnceLock<Weak<Driver>>,
    /// Ends the standby's tasks for this rank.
    finished: CancellationToken,
}

/// Runs a future on the standby, whose runtime has the timers and sockets that a launcher's session needs.
async fn on_standby<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let (done, result) = oneshot::channel();
    Standby::get().runtime.spawn(future.map(|value| _ = done.send(value)));
    result.await.expect("the standby runs its tasks to the end")
}

impl Member {
    fn driver(&self) -> Option<Arc<Driver>> {
        self.driver.get()?.upgrade()
    }

    /// Runs a duty on the standby until the rank has finished. If the duty fails, so does the rank.
    fn attend(&self, duty: impl Future<Output = Result<(), ErrorKind>> + Send + 'static) {
        let (driver, finished) = (self.driver(), self.finished.clone());
        Standby::get().runtime.spawn(async move {
            if let (Some(Err(kind)), Some(driver)) = (finished.run_until_cancelled(duty).await, driver) {
                driver.enter(Role::Passive).fail(kind);
            }
        });
    }

    /// Tells the launcher why this rank fails, so that the first failure is the one that the user sees.
    async fn fail(&self, code: i32, message: String, abort: bool) {
        let session = self.session.clone();
        on_standby(async move { session.fail(code, message, abort).await }).await;
    }
}

impl Overseer for Member {
    fn notice(&self, notice: Notice) {
        match (notice, self.driver()) {
            (Notice::Silent(failure), _) => self.session.report_silent(&failure),
            (Notice::Lookup(rank), Some(driver)) => {
                let session = self.session.clone();
                self.attend(async move {
                    let card = Introduction::fetch(&session, rank as usize, &driver.settings).await?;
                    driver.enter(Role::Passive).introduce(rank, card);
                    driver.serve_unless_leased();
                    Ok(())
                });
            }
            (Notice::Lookup(_), None) => {}
        }
    }

    fn abort(&self, rank: usize, code: i32) {
        block_on(self.fail(code, ErrorKind::Aborted { rank, code }.to_string(), true));
        std::process::exit(code);
    }

    fn finish(&self) -> BoxFuture<'_, Result<(), ErrorKind>> {
        Box::pin(async {
            let session = self.session.clone();
            let finished = on_standby(async move { session.finish().await }).await;
            self.finished.cancel();
            self.driver().inspect(|driver| driver.enter(Role::Passive).fail(ErrorKind::Finalized));
            finished.map_err(|error| ErrorKind::Launch(error.to_string().into()))
        })
    }
}

fn broken(error: io::Error) -> ErrorKind {
    ErrorKind::Broken(error.to_string().into())
}

/// Joins the job, and returns once every rank has.
pub(super) async fn join(launcher: Launcher, settings: Arc<Settings>) -> Result<(Comm, Arc<Member>)> {
    static JOINED: AtomicBool = AtomicBool::new(false);
    if JOINED.swap(true, Ordering::Relaxed) {
        return Err(ErrorKind::Launch("this process has already joined its job, and can do so only once".into()).into());
    }
    observe::start_logging(&settings)?;
    on_standby(async move {
        let session = launcher.connect(settings.join_timeout).await?;
        let member = Arc::new(Member { session, driver: OnceLock::new(), finished: CancellationToken::new() });
        match start(&member, settings).await {
            Ok(world) => Ok((world, member)),
            Err(error) => {
                member.session.fail(1, error.to_string(), false).await;
                Err(error)
            }
        }
    })
    .await
}

async fn start(member: &Arc<Member>, settings: Arc<Settings>) -> Result<Comm> {
    let (session, us) = (&member.session, member.session.membership());
    let unable = |error| ErrorKind::Launch(format!("rank {} cannot open its transports: {error}", us.rank).into());
    let (media, nics) = media::open(us, &settings).map_err(unable)?;
    let (rank, size, host) = (us.rank as u32, us.size as u32, media::host().map_err(unable)?);
    let key = *us.key.first_chunk().expect("the job's secret is longer than the cipher's key");
    let identity = Identity { rank, size, job: us.token, key, host, one_host: us.one_host };
    let node = Node::new(identity, settings.clone(), Clock::Real, media);

    let ours =
        Introduction { version: wire::VERSION, agreed: Introduction::agreed(&settings), card: node.card().clone() };
    session.publish(postcard::to_stdvec(&ours).expect("a card can be encoded")).await?;
    Introduction::fetch(session, 0, &settings).await?;

    let driver = Driver::new(node, Mode::Process(polling::Poller::new().map_err(broken)?), member.clone());
    member.driver.get_or_init(|| Arc::downgrade(&driver));
    let world = Comm::world(driver.clone());
    observe::start(std::slice::from_ref(&world), Habitat::Process(us))?;
    member.attend(driver.clone().watch_descriptors().map(|result| result.map_err(broken)));
    member.attend(hear_launcher(session.clone(), driver.clone()));
    if !us.one_host {
        member.attend(watch_links(nics, driver.clone()).map(move |result| {
            if let Err(error) = result {
                twinrail_actors::log!(WARN, rank, %error, "cannot watch the links, so only probes notice one that goes down");
            }
            Ok(())
        }));
    }
    driver.enter(Role::Passive).watch_neighbour();
    Ok(world)
}

/// The failure that a launcher reports, whose `cause` is the rest of a sentence that begins with the rank.
pub(crate) fn exit_failure(rank: usize, cause: &str) -> Failure {
    Failure { rank, cause: cause.strip_prefix("failed: ").map_or_else(|| format!("it {cause}").into(), Arc::from) }
}

async fn hear_launcher(session: Session, driver: Arc<Driver>) -> Result<(), ErrorKind> {
    while let Some(news) = session.news().await {
        match news {
            protocol::Notice::Exited { rank, cause } => {
                driver.enter(Role::Passive).peer_exited(exit_failure(rank, &cause));
            }
            protocol::Notice::Aborted { rank, code } => return Err(ErrorKind::Aborted { rank, code }),
            _ => {}
        }
    }
    let kind = ErrorKind::Launch("the launcher is gone, or has put this rank out of the job".into());
    driver.enter(Role::Passive).fail(kind.clone());
    tokio::time::sleep(ORPHAN_GRACE).await;
    twinrail_actors::log!(ERROR, rank = driver.rank, "rank {} exits: {kind}", driver.rank);
    std::process::exit(1);
}

#[cfg(target_os = "linux")]
async fn watch_links(nics: Vec<Interface>, driver: Arc<Driver>) -> io::Result<()> {
    let events = twinrail_transports::interfaces::LinkEvents::open()?;
    // SAFETY: the subscription owns its one descriptor for as long as it lives.
    let mut events = unsafe { tokio::io::unix::AsyncFd::register(events) }?;
    loop {
        let mut ready = events.readable_mut().await?;
        ready.clear_ready();
        for event in ready.get_inner_mut().read()? {
            for nic in nics.iter().filter(|nic| nic.index == event.index) {
                driver.enter(Role::Passive).link_changed(&nic.name, event.up);
            }
        }
    }
}

/// Elsewhere, a path's probes are all that notices a link going down.
#[cfg(not(target_os = "linux"))]
async fn watch_links(_: Vec<Interface>, _: Arc<Driver>) -> io::Result<()> {
    Ok(())
}

/// Joins the job and runs this process's rank on the calling thread.
pub(super) fn run<F, Fut, E>(launcher: Launcher, settings: Arc<Settings>, rank: F) -> Result<(), E>
where
    F: FnOnce(Comm) -> Fut + 'static,
    Fut: Future<Output = Result<(), E>> + 'static,
    E: From<Error> + Debug + 'static,
{
    System::new().block_on(async {
        let (world, member) = join(launcher, settings).await?;
        let own = world.clone();
        let ending = crew::work(live(world.clone(), async { rank(own).await }), Duration::ZERO).await;
        if let Some(cause) = cause_of_failure(&ending) {
            member.fail(if ending.is_err() { 101 } else { 1 }, cause, false).await;
        }
        world.observe_end();
        ending.unwrap_or_else(|panic| panic::resume_unwind(panic))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_wire_version_is_named_whatever_follows_it() {
        let (settings, newer) = (Settings::default(), wire::VERSION + 1);
        let agreed = Introduction::agreed(&settings);
        let mut bytes =
            postcard::to_stdvec(&Introduction { version: wire::VERSION, agreed, card: Card::default() }).unwrap();
        assert_eq!(Introduction::read(&bytes, 1, 0, &settings), Ok(Card::default()));
        bytes[0] = newer;
        for bytes in [&bytes[..], &[newer, 0xff]] {
            let error = Introduction::read(bytes, 1, 0, &settings).unwrap_err().to_string();
            assert!(error.contains(&format!("version {} and rank 0 version {newer}", wire::VERSION)), "{error}");
        }
    }
}
