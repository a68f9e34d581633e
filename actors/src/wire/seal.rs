//! The end of every packet: a CRC32C of all before it, or the tag of its authenticated encryption.

use aegis::aegis128x2::Aegis128X2;

use super::Header;

const CRC_LEN: usize = 4;
const TAG_LEN: usize = 16;

/// From this length on, folding with carry-less multiplication beats the CRC instruction.
const FOLD_FROM: usize = 256;

/// Seals and opens one job's packets.
#[derive(Clone)]
pub struct Seal {
    key: [u8; 16],
    checksums: bool,
}

impl Seal {
    /// `key` must differ from run to run: within a run, a packet's ranks, lane and number are its nonce.
    pub fn new(key: [u8; 16], checksums: bool) -> Self {
        Self { key, checksums }
    }

    /// The bytes that a seal takes.
    pub const fn len(encrypted: bool) -> usize {
        if encrypted { TAG_LEN } else { CRC_LEN }
    }

    /// Fills the last bytes of `packet`, which starts with `header`.
    #[inline]
    pub fn close(&self, header: &Header, packet: &mut [u8]) {
        let (contents, seal) = packet.split_at_mut(packet.len() - Self::len(header.encrypted));
        if header.encrypted {
            let (clear, secret) = contents.split_at_mut(Header::LEN);
            seal.copy_from_slice(&self.cipher(header).encrypt_in_place(secret, clear));
        } else {
            seal.copy_from_slice(&self.checksum(contents));
        }
    }

    /// Whether `packet`, which starts with `header`, is as it was sent. Decrypts it in place.
    #[inline]
    pub fn open(&self, header: &Header, packet: &mut [u8]) -> bool {
        if header.encrypted {
            let Some((clear, rest)) = packet.split_at_mut_checked(Header::LEN) else { return false };
            let Some((secret, tag)) = rest.split_last_chunk_mut() else { return false };
            self.cipher(header).decrypt_in_place(secret, tag, clear).is_ok()
        } else {
            packet.split_last_chunk().is_some_and(|(contents, crc)| self.checksum(contents) == *crc)
        }
    }

    #[inline]
    fn checksum(&self, bytes: &[u8]) -> [u8; CRC_LEN] {
        let crc = match bytes.len() {
            _ if !self.checksums => 0,
            ..FOLD_FROM => crc32c::crc32c(bytes),
            _ => crc_fast::crc32_iscsi(bytes),
        };
        crc.to_le_bytes()
    }

    fn cipher(&self, header: &Header) -> Aegis128X2<TAG_LEN> {
        // Each run has its own key, so the nonce needs no job. A job has at most 2^24 ranks.
        let ranks = u64::from(header.source) << 24 | u64::from(header.destination);
        let place = ranks << 16 | u64::from(header.lane.from) << 8 | u64::from(header.lane.to);
        let nonce = u128::from(place) << 64 | u128::from(header.number << 1 | header.lane.channel as u64);
        Aegis128X2::new(&self.key, &nonce.to_le_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::super::packet::tests::HEADER;
    use super::*;

    #[test]
    fn both_checksum_routines_compute_crc32c() {
        let seal = Seal::new([0; 16], true);
        assert_eq!(seal.checksum(b"123456789"), 0xe306_9283u32.to_le_bytes());
        let long: Vec<u8> = (0..1472).map(|i| (i * 7) as u8).collect();
        assert_eq!(seal.checksum(&long), crc32c::crc32c(&long).to_le_bytes());
    }

    #[test]
    fn any_flipped_bit_is_caught_and_encryption_hides_the_contents() {
        for encrypted in [false, true] {
            let (seal, header) = (Seal::new([7; 16], true), Header { encrypted, ..HEADER });
            let mut packet = vec![b'x'; 300];
            header.write(&mut packet);
            seal.close(&header, &mut packet);
            assert_eq!(packet[100..108] != [b'x'; 8], encrypted);
            for bit in 0..8 * packet.len() {
                let mut damaged = packet.clone();
                damaged[bit / 8] ^= 1 << (bit % 8);
                assert!(Header::parse(&damaged).is_none_or(|header| !seal.open(&header, &mut damaged)), "bit {bit}");
            }
            assert_eq!(Seal::new([8; 16], true).open(&header, &mut packet.clone()), !encrypted);
            assert!(seal.open(&header, &mut packet));
            assert_eq!(packet[100..108], [b'x'; 8]);
        }
    }

    #[test]
    fn packets_that_differ_in_any_part_of_their_identity_get_different_key_streams() {
        let base = Header { encrypted: true, ..HEADER };
        let lane = base.lane;
        let headers = [
            base,
            Header { source: 4, ..base },
            Header { destination: 4, ..base },
            Header { number: 4, ..base },
            Header { lane: crate::wire::LaneId { from: 4, ..lane }, ..base },
            Header { lane: crate::wire::LaneId { to: 4, ..lane }, ..base },
            Header { lane: crate::wire::LaneId { channel: twinrail_transports::Channel::Priority, ..lane }, ..base },
        ];
        let stream = |header: &Header| {
            let mut zeros = [0; 16];
            Seal::new([7; 16], true).cipher(header).encrypt_in_place(&mut zeros, &[]);
            zeros
        };
        assert_eq!(headers.iter().map(stream).collect::<std::collections::HashSet<_>>().len(), headers.len());
    }
}
