//! What a rank and its [`Coordinator`](super::Coordinator) say to each other, and how it is framed.

use std::marker::PhantomData;
use std::time::Duration;
use std::{fmt, io};

use bytes::{Bytes, BytesMut};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec};

/// The version of this protocol. [`Request::Hello`] and [`Notice::Refused`] keep their form in every version.
pub const VERSION: u32 = 1;

/// The longest frame between a rank and its coordinator, which is also the longest that Noise can encrypt.
pub const MAX_FRAME: usize = 65_535;

/// A rank's place in its job.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    /// This rank.
    pub rank: usize,
    /// The number of ranks.
    pub size: usize,
    /// Random for each run, and the same on all ranks.
    pub token: u64,
    /// The run's secret: random for each run, and the same on all ranks.
    pub key: [u8; 32],
    /// Every rank is known to be on this host, so the job needs no network port.
    pub one_host: bool,
    /// The survivors carry on when a rank fails.
    pub keep_going: bool,
}

impl Membership {
    /// Rank 0 of a new run, with a fresh token and key.
    pub(super) fn found(size: usize, one_host: bool, keep_going: bool) -> Self {
        const NO_ENTROPY: &str = "the operating system provides random numbers";
        let mut key = [0; 32];
        getrandom::fill(&mut key).expect(NO_ENTROPY);
        Self { rank: 0, size, token: getrandom::u64().expect(NO_ENTROPY), key, one_host, keep_going }
    }
}

impl fmt::Debug for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Membership")
            .field("rank", &self.rank)
            .field("size", &self.size)
            .field("one_host", &self.one_host)
            .field("keep_going", &self.keep_going)
            .finish_non_exhaustive()
    }
}

/// From a rank to its coordinator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Opens a connection. Answered by [`Notice::Welcome`].
    Hello {
        /// The rank's [`VERSION`].
        version: u32,
        /// Who is calling.
        rank: usize,
        /// How many ranks it expects the job to have.
        size: usize,
    },
    /// The rank's card. Answered by [`Notice::Joined`] once every rank has sent one.
    Publish(Vec<u8>),
    /// The rank has waited this long for the others to join, and will wait no more.
    GiveUp(Duration),
    /// Asks for a peer's [`Notice::Card`].
    Lookup(usize),
    /// This peer has been silent past the peer timeout. The text says what was tried.
    Silent(usize, String),
    /// The rank has drained. Answered by [`Notice::Finished`] once every rank has, or is gone.
    Finish,
    /// The rank fails. Answered by [`Notice::Noted`].
    Fail {
        /// The exit code that the job should have.
        code: i32,
        /// What the user should read, unless this is an abort.
        message: String,
        /// Ends the job even if it was told to keep going.
        abort: bool,
    },
}

impl Request {
    /// The report of a silent rank. Its cause becomes the rest of a sentence that begins with that rank.
    pub(crate) fn silent(crate::Failure { rank, cause }: &crate::Failure) -> Self {
        Self::Silent(*rank, cause.strip_prefix("it ").unwrap_or(cause).into())
    }

    /// Checks the first request on a connection to a job of `job_size` ranks, and returns the caller's rank.
    ///
    /// `connected` says whether a rank has had a connection before. The error is the reason for a [`Notice::Refused`].
    pub fn admit(&self, job_size: usize, connected: impl FnOnce(usize) -> bool) -> Result<usize, String> {
        match *self {
            Self::Hello { version, rank, .. } if version != VERSION => Err(format!(
                "rank {rank} speaks version {version} of the launch protocol and its job speaks version {VERSION}; \
                 build them with the same release of Twinrail"
            )),
            Self::Hello { rank, size, .. } if size != job_size || rank >= size => {
                Err(format!("this process claims to be rank {rank} of {size}, but the job has {job_size} ranks"))
            }
            Self::Hello { rank, .. } if connected(rank) => Err(format!(
                "rank {rank} has already joined this job, and a rank joins only once; \
                 to run a second program on its own, give it TWINRAIL_LAUNCHER=none"
            )),
            Self::Hello { rank, .. } => Ok(rank),
            _ => Err("the connection did not begin with a greeting".into()),
        }
    }
}

/// From a coordinator to a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// The rank has no part in the job, or the job cannot start, for this reason.
    Refused(String),
    /// The rank is admitted.
    Welcome(Membership),
    /// Every rank has published its card.
    Joined,
    /// A rank and its card.
    Card(usize, Vec<u8>),
    /// A rank left without finishing.
    Exited {
        /// Who left.
        rank: usize,
        /// How, as the rest of a sentence that begins with the rank.
        cause: String,
    },
    /// A rank ended the whole job.
    Aborted {
        /// Who did.
        rank: usize,
        /// The job's exit code.
        code: i32,
    },
    /// Every rank has finished or is gone.
    Finished,
    /// The rank's failure is on record.
    Noted,
}

/// Frames messages on a byte stream, each as its length and its `postcard` encoding. It reads `In` and writes anything.
#[derive(Debug)]
pub struct Codec<In> {
    frames: LengthDelimitedCodec,
    incoming: PhantomData<fn() -> In>,
}

impl<In> Codec<In> {
    /// A codec that refuses frames longer than `max_frame` bytes.
    pub fn new(max_frame: usize) -> Self {
        Self { frames: frames(max_frame), incoming: PhantomData }
    }
}

impl<In: DeserializeOwned> Decoder for Codec<In> {
    type Item = In;
    type Error = io::Error;

    fn decode(&mut self, source: &mut BytesMut) -> io::Result<Option<In>> {
        self.frames.decode(source)?.map(|frame| decode(&frame)).transpose()
    }
}

impl<In, Out: Serialize> Encoder<Out> for Codec<In> {
    type Error = io::Error;

    fn encode(&mut self, message: Out, destination: &mut BytesMut) -> io::Result<()> {
        self.frames.encode(Bytes::from(encode(&message)?), destination)
    }
}

pub(super) fn frames(max_frame: usize) -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder().max_frame_length(max_frame).new_codec()
}

pub(super) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(message).map_err(io::Error::other)
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Programs and the command are built apart, so even a field that no rank reads stays until [`VERSION`] changes.
    #[test]
    fn the_welcome_keeps_the_form_of_its_version() {
        let member = Membership { rank: 2, size: 3, token: 4, key: [5; 32], one_host: false, keep_going: true };
        let expected = [&[1, 2, 3, 4][..], &[5; 32], &[0, 1]].concat();
        assert_eq!((VERSION, encode(&Notice::Welcome(member)).unwrap()), (1, expected));
    }
}
