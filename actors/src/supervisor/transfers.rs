//! The large messages that are on their way to one peer, and which of their bytes no vfrag has yet.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use twinrail_transports::memory::Data;

use crate::endpoint::PathId;
use crate::node::Flow;
use crate::ranges::Ranges;
use crate::settings::Settings;
use crate::wire::{Cut, bits};

pub(super) struct Transfer {
    pub serial: u64,
    pub flow: Flow,
    pub data: Arc<Data>,
    pub crashes: u32,
    unassigned: Ranges,
    /// Each path that carries some of it, and how many vfrags.
    paths: SmallVec<[(PathId, u32); 2]>,
}

impl Transfer {
    fn may_use(&self, path: PathId, settings: &Settings) -> bool {
        !self.unassigned.is_empty()
            && self.paths.iter().map(|(_, vfrags)| vfrags).sum::<u32>() < settings.send_pipeline_depth
            && (self.paths.len() < settings.rails_per_message as usize || self.paths.iter().any(|it| it.0 == path))
    }
}

/// In the order in which they were matched.
#[derive(Default)]
pub(super) struct Transfers {
    queue: VecDeque<Transfer>,
    serials: u64,
    /// The bytes that no vfrag has yet.
    pub unassigned: u64,
}

impl Transfers {
    pub fn add(&mut self, flow: Flow, data: Arc<Data>, range: Range<u64>) {
        self.serials += 1;
        self.unassigned += range.end - range.start;
        let mut unassigned = Ranges::default();
        unassigned.insert(range);
        self.queue.push_back(Transfer {
            serial: self.serials,
            flow,
            data,
            crashes: 0,
            unassigned,
            paths: SmallVec::new(),
        });
    }

    /// Cuts the next vfrag for a path, of up to `count` fragments of `fragment` bytes.
    pub fn assign(&mut self, path: PathId, fragment: u32, count: u32, settings: &Settings) -> Option<(&Transfer, Cut)> {
        if self.unassigned == 0 {
            return None;
        }
        let transfer = self.queue.iter_mut().find(|transfer| transfer.may_use(path, settings))?;
        let range = transfer.unassigned.take_first(u64::from(fragment * count))?;
        self.unassigned -= range.end - range.start;
        match transfer.paths.iter_mut().find(|it| it.0 == path) {
            Some((_, vfrags)) => *vfrags += 1,
            None => transfer.paths.push((path, 1)),
        }
        Some((transfer, Cut { start: range.start, len: (range.end - range.start) as u32, piece: fragment, lead: 0 }))
    }

    pub fn get(&mut self, serial: u64) -> &mut Transfer {
        let place = self.place(serial);
        &mut self.queue[place]
    }

    fn place(&self, serial: u64) -> usize {
        self.queue.partition_point(|transfer| transfer.serial < serial)
    }

    /// Takes back what an ended vfrag has not had acked. Returns the message if it is now delivered.
    pub fn release(&mut self, serial: u64, path: PathId, cut: Cut, acked: u64) -> Option<Flow> {
        let place = self.place(serial);
        let transfer = &mut self.queue[place];
        for range in bits(cut.mask() & !acked).map(|index| cut.range(index)) {
            self.unassigned += range.end - range.start;
            transfer.unassigned.insert(range);
        }
        transfer.paths.retain(|(used, vfrags)| {
            *vfrags -= u32::from(*used == path);
            *vfrags > 0
        });
        let delivered = transfer.paths.is_empty() && transfer.unassigned.is_empty();
        delivered.then(|| self.queue.remove(place)).flatten().map(|transfer| transfer.flow)
    }
}
