//! Proving knowledge of the job key, and talking in private, with the Noise protocol.
//!
//! In the `NNpsk0` pattern each side sends one message with a fresh public key. Only holders of the job key can write or
//! read those, and the keys for what follows depend on both, so a recording is of no use in another connection.

use std::io;
use std::marker::PhantomData;

use blake2::{Blake2s256, Digest};
use bytes::{Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use snow::{Builder, HandshakeState, TransportState};
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec};

use super::protocol::{self, MAX_FRAME};

const PATTERN: &str = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";
/// The most that Noise adds to a message: a public key and a tag.
const OVERHEAD: usize = 32 + 16;

/// The secret that admits a process to a job. The default is known to everyone, and so defeats only eavesdroppers.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct JobKey([u8; 32]);

impl JobKey {
    pub fn new(secret: &[u8]) -> Self {
        Self(Blake2s256::new().chain_update("twinrail job key").chain_update(secret).finalize().into())
    }

    fn builder(&self) -> Result<Builder<'_>, snow::Error> {
        Builder::new(PATTERN.parse()?).psk(0, &self.0)
    }

    /// Begins a handshake, and returns the challenge to send.
    pub fn challenge(&self) -> io::Result<(Challenger, Vec<u8>)> {
        let mut state = self.builder().and_then(Builder::build_initiator).map_err(io::Error::other)?;
        let challenge = filled(OVERHEAD, |out| state.write_message(&[], out))?;
        Ok((Challenger(state), challenge))
    }

    /// Checks a challenge, and returns the response, which carries `secret` to the challenger.
    pub fn respond(&self, challenge: &[u8], secret: &[u8]) -> io::Result<(TransportState, Vec<u8>)> {
        let mut state = self.builder().and_then(Builder::build_responder).map_err(io::Error::other)?;
        filled(challenge.len(), |out| state.read_message(challenge, out))?;
        let response = filled(secret.len() + OVERHEAD, |out| state.write_message(secret, out))?;
        Ok((state.into_transport_mode().map_err(io::Error::other)?, response))
    }
}

/// A handshake that waits for its response.
pub(super) struct Challenger(HandshakeState);

impl Challenger {
    /// Checks the response, and returns the secret that it carried.
    pub fn conclude(mut self, response: &[u8]) -> io::Result<(TransportState, Vec<u8>)> {
        let secret = filled(response.len(), |out| self.0.read_message(response, out))?;
        Ok((self.0.into_transport_mode().map_err(io::Error::other)?, secret))
    }
}

/// Like [`protocol::Codec`], with every frame encrypted.
pub(super) struct SealedCodec<In> {
    frames: LengthDelimitedCodec,
    cipher: TransportState,
    incoming: PhantomData<fn() -> In>,
}

impl<In> SealedCodec<In> {
    pub fn new(cipher: TransportState) -> Self {
        Self { frames: protocol::frames(MAX_FRAME), cipher, incoming: PhantomData }
    }
}

impl<In: DeserializeOwned> Decoder for SealedCodec<In> {
    type Item = In;
    type Error = io::Error;

    fn decode(&mut self, source: &mut BytesMut) -> io::Result<Option<In>> {
        let Some(sealed) = self.frames.decode(source)? else { return Ok(None) };
        protocol::decode(&filled(sealed.len(), |out| self.cipher.read_message(&sealed, out))?).map(Some)
    }
}

impl<In, Out: Serialize> Encoder<Out> for SealedCodec<In> {
    type Error = io::Error;

    fn encode(&mut self, message: Out, destination: &mut BytesMut) -> io::Result<()> {
        let plain = protocol::encode(&message)?;
        let sealed = filled(plain.len() + OVERHEAD, |out| self.cipher.write_message(&plain, out))?;
        self.frames.encode(Bytes::from(sealed), destination)
    }
}

/// What `write` puts in a buffer of `capacity` bytes.
fn filled(capacity: usize, write: impl FnOnce(&mut [u8]) -> Result<usize, snow::Error>) -> io::Result<Vec<u8>> {
    let mut buffer = vec![0; capacity];
    let length = write(&mut buffer).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
    buffer.truncate(length);
    Ok(buffer)
}
