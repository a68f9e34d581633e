//! Jobs whose launcher only numbers the ranks: they meet at rank 0, which runs the coordinator.

mod host;
mod place;

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use tokio_util::codec::Framed;

use super::error::{LaunchError, launch_error};
use super::link::{Link, Patience, RankEnd};
use super::noise::{JobKey, SealedCodec};
use super::protocol::{MAX_FRAME, frames};
use super::variable::{JOB_KEY, MEET};
pub(super) use host::host;
pub(super) use place::Place;

/// How long one attempt to connect and shake hands may take.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(5);
const SLOWEST_RETRY: Duration = Duration::from_millis(500);

/// Where the ranks meet, and the key that admits them.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Meeting {
    pub place: Place,
    pub key: JobKey,
}

/// Connects `rank` to rank 0, trying again and again: rank 0 may start late, and its name may resolve late.
pub(super) async fn attend(meeting: &Meeting, rank: usize, patience: &mut Patience) -> Result<RankEnd, LaunchError> {
    let place = &meeting.place;
    let mut last_error = io::Error::from(io::ErrorKind::TimedOut);
    let attempts = async {
        let mut pause = FIRST_RETRY;
        loop {
            match Patience::new(HANDSHAKE_TIMEOUT).wait(knock(meeting)).await {
                Some(Ok(admitted)) => return admitted,
                Some(Err(error)) => last_error = error,
                None => {}
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(SLOWEST_RETRY);
        }
    };
    match patience.wait(attempts).await {
        Some(Some(link)) => Ok(link),
        Some(None) => Err(launch_error!(
            "rank {rank} and the job at {place} hold different keys; give every rank the same {JOB_KEY}, \
             and every job a {MEET} of its own"
        )),
        None => Err(launch_error!(
            "rank {rank} could not reach rank 0 at {place} within {:?}: {last_error}; \
             check that rank 0 starts and that {MEET} names its host, or raise TWINRAIL_JOIN_TIMEOUT",
            patience.total
        )),
    }
}

/// One attempt to connect. It gives `None` if the other side holds another key.
async fn knock(meeting: &Meeting) -> io::Result<Option<RankEnd>> {
    let mut framed = Framed::new(meeting.place.connect().await?, frames(MAX_FRAME));
    let (challenger, challenge) = meeting.key.challenge()?;
    framed.send(Bytes::from(challenge)).await?;
    let response = framed.next().await.ok_or(io::ErrorKind::UnexpectedEof)??;
    let admitted = challenger.conclude(&response).ok();
    Ok(admitted.map(|(cipher, _)| Link::over(framed.map_codec(|_| SealedCodec::new(cipher)))))
}
